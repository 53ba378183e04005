#!/usr/bin/env python3
"""What `hotweld record` costs a command, and how much it records.

usage: bench/record.py [--pairs N] [--exact PROFILE] [--rate N] BINARY [-- COMMAND...]

The command, by default BINARY itself, runs alone and recorded in turns. perf2bolt-22 reads the last
recording. With the exact counts of the same run as an fdata file, their overlap is given too.
"""
import re
import statistics
import sys
import tempfile
from pathlib import Path

from measure import HOTWELD, argument_parser, cost, run


def figure(pattern: str, text: str) -> int:
    found = re.search(pattern, text)
    if not found:
        sys.exit(f"perf2bolt-22 did not report '{pattern}':\n{text[-2000:]}")
    return int(found[1])


def shares(fdata: Path) -> dict[str, float]:
    """Each branch's part of all the counts."""
    rows = [line.rsplit(" ", 2) for line in fdata.read_text(errors="replace").splitlines()
            if line[:1].isdigit()]
    total = sum(int(count) for _, _, count in rows)
    return {branch: int(count) / total for branch, _, count in rows}


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("command", nargs="*")
    parser.add_argument("--pairs", type=int, default=7)
    parser.add_argument("--exact", type=Path)
    parser.add_argument("--rate", type=int)
    args = parser.parse_args()
    command = args.command or [args.binary.resolve()]
    with tempfile.TemporaryDirectory() as folder:
        data, fdata = Path(folder, "perf.data"), Path(folder, "fdata")
        recorded = [HOTWELD, "record", "--method=emulate", "-o", data,
                    *[f"--rate={args.rate}"] * bool(args.rate), "--", *command]
        pairs = [(cost(*command).seconds, cost(*recorded).seconds) for _ in range(args.pairs)]
        log = run("perf2bolt-22", args.binary, "-p", data, "-o", fdata, "--strict=0",
                  "--allow-stripped")
        branches = figure(r"samples and (\d+) brstack", log)
        mismatches = figure(r"function contents: (\d+)", log)
        slowdown = statistics.median(after / before for before, after in pairs) - 1
        print(f"record {args.binary.name}: {slowdown:.1%} slower; "
              f"{branches / pairs[-1][1]:,.0f} branches a second; "
              f"{mismatches / branches:.3%} of them mismatch the binary")
        if args.exact:
            exact, sampled = shares(args.exact), shares(fdata)
            overlap = sum(min(share, sampled.get(branch, 0)) for branch, share in exact.items())
            print(f"record {args.binary.name}: overlap with exact counts {overlap:.3f}")


if __name__ == "__main__":
    main()
