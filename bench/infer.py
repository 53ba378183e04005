#!/usr/bin/env python3
"""Counts a program's simulated instruction-cache misses after llvm-bolt has laid it out, once from
plain samples and once from what `hotweld convert --infer` makes of the same samples.

Without --profile, it records the program with `perf record -e cpu-clock`.
"""
import argparse
import re
import tempfile
from pathlib import Path

from measure import HOTWELD, cost, run

LAYOUT = ["--reorder-blocks=ext-tsp", "--reorder-functions=cdsort", "--split-functions",
          "--split-all-cold", "--split-eh"]


def misses(binary: Path, arguments: list[str], folder: Path) -> int:
    run("llvm-strip-22", "--strip-debug", binary, "-o", folder / "simulated")
    log = run("valgrind", "--tool=cachegrind", "--cache-sim=yes", "--I1=32768,8,64",
              "--cachegrind-out-file=/dev/null", folder / "simulated", *arguments)
    return int(re.findall(r"I1 +misses: +([\d,]+)", log)[-1].replace(",", ""))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--profile", type=Path, help="plain samples of the binary")
    parser.add_argument("--runs", type=int, default=40, help="how often to run it when recording")
    parser.add_argument("binary", type=Path)
    parser.add_argument("arguments", nargs=argparse.REMAINDER)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        samples = args.profile or folder / "perf.data"
        if not args.profile:
            run("perf", "record", "-e", "cpu-clock", "-o", samples, "--", "sh", "-c",
                f'for i in $(seq {args.runs}); do "$@" >/dev/null || exit; done', "sh",
                args.binary.resolve(), *args.arguments)
        before = misses(args.binary, args.arguments, folder)
        print(f"{args.binary.name}: {before} misses", flush=True)
        for label, flag in (("plain samples", "--infer=0"), ("--infer", "--infer")):
            converting = cost(HOTWELD, "convert", args.binary, "-p", samples, "--ba", flag,
                              "-o", folder / "profile")
            run("llvm-bolt-22", args.binary, "-data", folder / "profile", "-o", folder / "bolted",
                *LAYOUT)
            after = misses(folder / "bolted", args.arguments, folder)
            print(f"{label}: {after} misses, {1 - after / before:.1%} fewer; "
                  f"converting took {converting}", flush=True)


if __name__ == "__main__":
    main()
