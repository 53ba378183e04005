#!/usr/bin/env python3
"""Times `hotweld remap` beside llvm-bolt's stale matching, from one old YAML profile.

Given the new binary's own YAML profile too, it says how near each comes to that.
"""
import re
import tempfile
from collections import Counter
from pathlib import Path

from measure import HOTWELD, argument_parser, compare, cost

Edge = tuple[str, str, str]


def edges(profile: Path) -> Counter[Edge]:
    counts: Counter[Edge] = Counter()
    for function in profile.read_text(errors="replace").split("\n  - name:")[1:]:
        head, *blocks = function.split("\n      - bid:")
        name = re.sub(r"\(\*\d+\)", "", head.split()[0].strip("'"))
        for block in blocks:
            for target, count in re.findall(r"bid: (\d+),\s+cnt: (\d+)", block):
                counts[name, block.split()[0], target] += int(count)
    return counts


def overlap(first: Counter[Edge], second: Counter[Edge]) -> float:
    """The sum over CFG edges of the smaller share: 1 for the same distribution."""
    first_total, second_total = first.total(), second.total() or 1
    return sum(min(count / first_total, second[edge] / second_total)
               for edge, count in first.items())


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("new_binary", type=Path)
    parser.add_argument("old_yaml", type=Path)
    parser.add_argument("true_yaml", type=Path, nargs="?")
    parser.add_argument("--peer", default="llvm-bolt-22")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        ours, theirs = Path(folder, "ours.yaml"), Path(folder, "theirs.yaml")
        compare(f"{args.old_yaml.name} to {args.new_binary.name}",
                cost(HOTWELD, "remap", args.new_binary, "-p", args.old_yaml, "-w", ours, runs=5),
                cost(args.peer, args.new_binary, "-data", args.old_yaml, "-o", "/dev/null",
                     "-w", theirs, "--infer-stale-profile", "--stale-matching-with-pseudo-probes"),
                args.peer)
        if args.true_yaml:
            truth = edges(args.true_yaml)
            print(f"edge overlap: hotweld {overlap(truth, edges(ours)):.4f}; "
                  f"{args.peer} {overlap(truth, edges(theirs)):.4f}")


if __name__ == "__main__":
    main()
