#!/usr/bin/env python3
"""Writes a sample profile for Clang with hotweld and with llvm-profgen, and compares the two.

    hotweld record -o python.data -- python3.11-dbg work.py
    bench/profgen.py /usr/bin/python3.11d python.data
"""
import re
import tempfile
from pathlib import Path

from measure import HOTWELD, argument_parser, compare, cost, run


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("binary", type=Path, help="with its DWARF in it, as llvm-profgen needs")
    parser.add_argument("recording", type=Path)
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        our_profile, their_profile = Path(folder, "ours"), Path(folder, "theirs")
        ours = cost(HOTWELD, "convert", options.binary, "-p", options.recording, "-o", our_profile,
                    "--profile-format=llvm", runs=5)
        peer = cost("llvm-profgen-22", "--binary", options.binary, "--perfdata", options.recording,
                    "--format=text", "--output", their_profile)
        compare("a profile by lines", ours, peer, "llvm-profgen")
        overlap = run("llvm-profdata-22", "overlap", "--sample", their_profile, our_profile)
        print("similarity:", re.findall(r"Whole program profile similarity: (\S+)", overlap)[0])


if __name__ == "__main__":
    main()
