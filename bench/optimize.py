#!/usr/bin/env python3
"""Optimizes a program with hotweld and with llvm-bolt, and compares the tools and their outputs.

    bench/optimize.py ./lua lua.data --trained 'work.lua 10' --untrained 'other.lua'
"""
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measure import BOLT_LAYOUT, HOTWELD, argument_parser, compare, cost, instruction_misses, run


def run_times(programs: dict[str, Path], arguments: list[str], rounds: int) -> dict[str, float]:
    """Medians of interleaved runs, each round in another order. All must print the same."""
    seconds: dict[str, list[float]] = {name: [] for name in programs}
    outputs = set()
    names = list(programs)
    for turn in range(rounds):
        for name in names[turn % len(names):] + names[:turn % len(names)]:
            start = time.perf_counter()
            outputs.add(subprocess.check_output([programs[name], *arguments]))
            seconds[name].append(time.perf_counter() - start)
    if len(outputs) > 1:
        sys.exit("the programs' outputs differ")
    return {name: statistics.median(times) for name, times in seconds.items()}


def report_growth(stripped: Path, optimized: Path) -> None:
    sizes = {"as written": optimized.stat().st_size}
    for strip in ("strip", "llvm-strip-22"):
        run(strip, optimized, "-o", optimized.with_name("bare"))
        sizes[f"after {strip}"] = optimized.with_name("bare").stat().st_size
    for how, size in sizes.items():
        print(f"growth of the stripped file, {how}: {size / stripped.stat().st_size - 1:.1%}")


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("binary", type=Path, help="with symbols, and linked with -q")
    parser.add_argument("profile", type=Path, help="a recording or pre-aggregated traces")
    parser.add_argument("--trained", type=shlex.split, default=[], help="the profiled arguments")
    parser.add_argument("--untrained", type=shlex.split, help="other arguments, for the run times")
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--bolt-flag", action="append", default=[], help="one more for llvm-bolt")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        programs = {name: Path(folder, str(i)) for i, name in enumerate(
            ["original", "identical copy", "llvm-bolt", "hotweld", "hotweld, stripped input"])}
        fdata, stripped = Path(folder, "fdata"), Path(folder, "stripped")
        shutil.copy(options.binary, programs["original"])
        shutil.copy(options.binary, programs["identical copy"])
        run(HOTWELD, "convert", options.binary, "-p", options.profile, "-o", fdata)
        # llvm-strip leaves wrong section numbers in .dynsym when it drops link-time relocations.
        run("strip", options.binary, "-o", stripped)

        ours = cost(HOTWELD, "optimize", options.binary, "-p", options.profile, "-o",
                    programs["hotweld"], runs=3)
        peer = cost("llvm-bolt-22", options.binary, "-data", fdata, "-o", programs["llvm-bolt"],
                    *BOLT_LAYOUT, *options.bolt_flag)
        compare("optimize", ours, peer, "llvm-bolt")
        run(HOTWELD, "optimize", stripped, "-p", options.profile, "-o",
            programs["hotweld, stripped input"])
        report_growth(stripped, programs["hotweld, stripped input"])

        misses = {name: instruction_misses(program, options.trained)
                  for name, program in programs.items() if name != "identical copy"}
        for name, count in misses.items():
            print(f"instruction misses, {name}: {count:,}; {count / misses['original']:.3f} of the "
                  f"original's, {count / misses['llvm-bolt']:.3f} of llvm-bolt's", flush=True)
        seconds = run_times(programs, options.untrained or options.trained, options.rounds)
        for name, median in seconds.items():
            print(f"run time, {name}: {median:.3f} s; "
                  f"{median / seconds['original']:.3f} of the original's")


if __name__ == "__main__":
    main()
