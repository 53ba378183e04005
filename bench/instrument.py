#!/usr/bin/env python3
"""Instruments a program with hotweld and with llvm-bolt, and compares the tools and their outputs.

usage: bench/instrument.py [--exact PROFILE] [--cpu-time] BINARY [-- ARGUMENTS...]

PROFILE has the exact counts of the same run, as from an emulator. Edges within a function and calls
are compared with it. A program that hashes addresses takes slightly different paths in each run.
"""
import json
import shlex
import tempfile
from collections import Counter
from pathlib import Path

from measure import HOTWELD, argument_parser, compare, cost, run

Edges = Counter[tuple[str, ...]]


def edges(binary: Path, profile: Path, fdata: Path) -> Edges:
    """The branches and calls that have both ends in the binary, and start outside its PLT."""
    run(HOTWELD, "convert", binary, "-p", profile, "-o", fdata)
    counts: Edges = Counter()
    for words in map(str.split, fdata.read_text(errors="replace").splitlines()):
        is_inside = words[0] == words[3] == "1" and not words[1].endswith("@PLT")
        if is_inside and (words[1] == words[4] or words[5] == "0"):
            counts[tuple(words[:6])] += int(words[7])
    return +counts


def say_agreement(label: str, expected: Edges, counted: Edges) -> None:
    equal = sum(counted[edge] == count for edge, count in expected.items())
    print(f"against {label}: {equal} of {len(expected)} edges are equal, and "
          f"{(expected & counted).total() / expected.total():.3%} of all counts")


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("binary", type=Path, help="with symbols, and linked with -q")
    parser.add_argument("arguments", nargs="*")
    parser.add_argument("--exact", type=Path)
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine")
    args = parser.parse_intermixed_args()
    with tempfile.TemporaryDirectory() as name:
        ours, peers, counts, fdata = (Path(name, n) for n in ("ours", "peers", "counts", "fdata"))
        compare("instrumenting",
                cost(HOTWELD, "instrument", args.binary, "-o", ours, "--counts", counts),
                cost("llvm-bolt-22", args.binary, "-instrument", "-o", peers,
                     f"--instrumentation-file={fdata}"), "llvm-bolt")
        if args.exact:
            runs = []
            for _ in range(2):
                counts.unlink(missing_ok=True)
                run(ours, *args.arguments)
                runs.append(edges(args.binary, counts, fdata))
            say_agreement("the exact profile", edges(args.binary, args.exact, fdata), runs[0])
            say_agreement("another run", runs[1], runs[0])
        commands = [shlex.join([str(program), *args.arguments]) for program in (peers, ours)]
        raced = json.loads(run(HOTWELD, "compare", "--quiet", "--json", "--max-time=20",
                               *["--cpu-time"] * args.cpu_time, "--prepare", f"rm -f {counts}",
                               *commands))
        print(f"hotweld's output runs {raced['speedup']:.2f} times as fast as llvm-bolt's "
              f"({raced['low']:.2f} to {raced['high']:.2f})")


if __name__ == "__main__":
    main()
