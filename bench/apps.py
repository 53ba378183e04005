#!/usr/bin/env python3
"""Records applications as Debian ships them, optimizes all of each, and times it on other work.

    bench/apps.py /var/tmp/apps               # on an idle machine
    bench/apps.py /var/tmp/apps clang python

An application is a script in bench/apps that takes `setup`, `train` or `test`. The folder keeps
its data, its recording and its optimized files. Under root, PostgreSQL runs as the user
postgres, who must be able to enter it.
"""
import contextlib
import os
import re
import statistics
import subprocess
import sys
from pathlib import Path

from measure import HOTWELD, ROOT, Cost, Speedup, argument_parser, cost, run, speedup

APPS = ROOT / "bench" / "apps"


def prepare(script: Path) -> None:
    packages = re.findall(r"# needs: (.*)", script.read_text())[0].split()
    if subprocess.run(["dpkg", "-s", *packages], capture_output=True).returncode:
        sys.exit(f"{script.name} needs: apt-get install {' '.join(packages)}")
    if not Path("ready").exists():
        run(script, "setup")
        Path("ready").touch()


def measure(name: str, folder: Path, compare_flags: list[str]) -> tuple[Cost, Speedup]:
    """What optimizing an application takes, and what it gives."""
    script = APPS / name
    (folder / name).mkdir(parents=True, exist_ok=True)
    with contextlib.chdir(folder / name):
        prepare(script)
        run(HOTWELD, "record", "-o", "train.data", "--", script, "train")
        return (cost(HOTWELD, "optimize", "--all", "-p", "train.data", "-o", "fast"),
                speedup(*compare_flags, "fast", "--", script, "test"))


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("folder", type=lambda name: Path(name).resolve())
    parser.add_argument("names", nargs="*", default=sorted(os.listdir(APPS)), metavar="APP")
    parser.add_argument("--max-time", default="90", help="seconds of timing for each")
    parser.add_argument("--precision", default="1.5", help="in percent; it ends the timing early")
    options = parser.parse_args()

    flags = [f"--max-time={options.max_time}", f"--precision={options.precision}"]
    speedups = []
    for name in options.names:
        optimizing, gain = measure(name, options.folder, flags)
        print(f"{name}: optimized in {optimizing}; {gain} times as fast", flush=True)
        speedups.append(gain.ratio)
    print(f"geometric mean: {statistics.geometric_mean(speedups):.3f} times as fast")


if __name__ == "__main__":
    main()
