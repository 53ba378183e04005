#!/usr/bin/env python3
"""Records applications as Debian ships them, optimizes all of each, and times it on other work.

    bench/apps.py /var/tmp/apps               # as root, on an idle machine
    bench/apps.py /var/tmp/apps clang python

An application is a script in bench/apps that takes `setup`, `train` or `test`. The folder keeps
its data, its recording and its optimized files. All users must be able to enter it.
"""
import json
import os
import re
import statistics
import subprocess
import sys
from pathlib import Path

from measure import HOTWELD, ROOT, argument_parser, cost, run

APPS = ROOT / "bench" / "apps"


def prepare(script: Path) -> None:
    packages = re.findall(r"# needs: (.*)", script.read_text())[0].split()
    if subprocess.run(["dpkg", "-s", *packages], capture_output=True).returncode:
        sys.exit(f"{script.name} needs: apt-get install {' '.join(packages)}")
    if not Path("ready").exists():
        run(script, "setup")
        Path("ready").touch()


def measure(script: Path, compare_flags: list[str]) -> float:
    prepare(script)
    run(HOTWELD, "record", "-o", "train.data", "--", script, "train")
    optimizing = cost(HOTWELD, "optimize", "--all", "-p", "train.data", "-o", "fast")
    files = run(HOTWELD, "run", "--check", "fast").splitlines()
    result = json.loads(subprocess.check_output(
        [HOTWELD, "compare", "-q", "--json", *compare_flags, "fast", "--", script, "test"]))
    print(f"{script.name}: {len(files)} files, optimized in {optimizing}; a run of "
          f"{result['commands'][0]['median']:.2f} s is {result['speedup']:.3f} times as fast "
          f"({result['low']:.3f} to {result['high']:.3f})", flush=True)
    return float(result["speedup"])


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("folder", type=lambda name: Path(name).resolve())
    parser.add_argument("names", nargs="*", default=sorted(os.listdir(APPS)), metavar="APP")
    parser.add_argument("--max-time", default="90", help="seconds of timing for each")
    parser.add_argument("--precision", default="1.5", help="in percent; it ends the timing early")
    options = parser.parse_args()

    speedups = []
    for name in options.names:
        (options.folder / name).mkdir(parents=True, exist_ok=True)
        os.chdir(options.folder / name)
        speedups.append(measure(APPS / name, [f"--max-time={options.max_time}",
                                              f"--precision={options.precision}"]))
    print(f"geometric mean: {statistics.geometric_mean(speedups):.3f} times as fast")


if __name__ == "__main__":
    main()
