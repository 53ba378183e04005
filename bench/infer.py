#!/usr/bin/env python3
"""Counts a program's simulated instruction-cache misses after llvm-bolt has laid it out, once from
plain samples and once from what `hotweld convert --infer` makes of the same samples.

Without --profile, it records the program with `perf record -e cpu-clock`.
"""
import argparse
import tempfile
from pathlib import Path

from measure import BOLT_LAYOUT, HOTWELD, argument_parser, cost, instruction_misses, run


def main() -> None:
    parser = argument_parser(__doc__)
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
        before = instruction_misses(args.binary, args.arguments)
        print(f"{args.binary.name}: {before} misses", flush=True)
        for label, flag in (("plain samples", "--infer=0"), ("--infer", "--infer")):
            converting = cost(HOTWELD, "convert", args.binary, "-p", samples, "--ba", flag,
                              "-o", folder / "profile")
            run("llvm-bolt-22", args.binary, "-data", folder / "profile", "-o", folder / "bolted",
                *BOLT_LAYOUT)
            after = instruction_misses(folder / "bolted", args.arguments)
            print(f"{label}: {after} misses, {after / before:.3f} of the original's; "
                  f"converting took {converting}", flush=True)


if __name__ == "__main__":
    main()
