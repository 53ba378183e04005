#!/usr/bin/env python3
"""Hold the expected gain that `hotweld report` gives against simulated instruction-cache misses.

Records a short, repeatable command at several lengths, each four times the last. The gain of a
length is the misses that it saves, as a share of what the best saves.
"""
import argparse
import json
import tempfile
from pathlib import Path

from measure import HOTWELD, argument_parser, instruction_misses, run

LENGTHS = [(3, 50), (4, 150), (6, 400), (12, 800), (24, 1600)]  # runs, and bursts a second
REPEAT = 'for _ in $(seq "$0"); do "$@" >/dev/null; done'


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("arguments", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    program, arguments = options.program.resolve(), options.arguments
    before = instruction_misses(program, arguments)
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        data, fast = Path(folder, "recording"), Path(folder, "fast")
        for runs, rate in LENGTHS:
            run(HOTWELD, "record", "--method=emulate", f"--rate={rate}", "--burst=32000",
                "-o", data, "--", "sh", "-c", REPEAT, str(runs), program, *arguments)
            run(HOTWELD, "optimize", program, "-p", data, "-o", fast)
            report = json.loads(run(HOTWELD, "report", program, "-p", data, "--json"))
            rows.append((runs * rate, report["profile"]["expected_gain"],
                         before - instruction_misses(fast, arguments)))
    best = max(1, *(saved for _, _, saved in rows))
    print("length  expected  simulated")
    for length, expected, saved in rows:
        print(f"{length / rows[0][0]:5.0f}x  {expected:8.0%}  {saved / best:9.0%}")


if __name__ == "__main__":
    main()
