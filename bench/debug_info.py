#!/usr/bin/env python3
"""Optimizes a program that has DWARF with hotweld and with llvm-bolt --update-debug-sections.

    hotweld record -o python.data -- python3.11-dbg work.py
    bench/debug_info.py /usr/bin/python3.11d python.data
"""
import tempfile
from pathlib import Path

from measure import BOLT_LAYOUT, HOTWELD, Word, argument_parser, compare, cost, run


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("binary", type=Path, help="with its DWARF in it, as llvm-bolt needs")
    parser.add_argument("profile", type=Path, help="a recording or pre-aggregated traces")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        fdata, welded, bolted = (Path(folder, name) for name in ("fdata", "welded", "bolted"))
        run(HOTWELD, "convert", options.binary, "-p", options.profile, "-o", fdata)
        has_relocations = ".rela.text" in run("readelf", "-SW", options.binary)
        layout = [flag for flag in BOLT_LAYOUT
                  if has_relocations or "reorder-functions" not in flag]
        ours: list[Word] = [HOTWELD, "optimize", options.binary, "-p", fdata, "-o", welded]
        peer = cost("llvm-bolt-22", options.binary, "-data", fdata, "-o", bolted, *layout,
                    "--update-debug-sections", runs=3, removing=bolted)
        compare("to a new file", cost(*ours, runs=9, removing=welded), peer, "llvm-bolt")
        compare("over a file, which waits for the disk", cost(*ours, runs=9), peer, "llvm-bolt")
        for name, output in (("hotweld", welded), ("llvm-bolt", bolted)):
            growth = output.stat().st_size / options.binary.stat().st_size - 1
            print(f"growth, {name}: {growth:.1%}")


if __name__ == "__main__":
    main()
