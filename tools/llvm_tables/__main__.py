"""Writes src/arch/generated/ by asking llvm-mc and llvm-bolt about every encoding.

Opcode names and register numbers change between LLVM's releases, and BOLT's hashes with them. A
build of hotweld holds the tables of one release. To follow another, run this for both CPUs, which
takes a few minutes each and always gives the same bytes. Then name the new tools in tests/, and run
tests/bolt/test_hashes.py to see whether BOLT's own rules have changed as well.

The tables lack x86-64's APX, 3DNow! and VEX maps 5 and 7, and AArch64's unallocated system
instructions. llvm-bolt takes a function with one of those for stale.
"""
import argparse
from pathlib import Path

import aarch64
import x86
from emit import c_source

LEARNERS = {"x86": x86.learn, "aarch64": aarch64.learn}
GENERATED = Path(__file__).resolve().parents[2] / "src" / "arch" / "generated"


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/llvm_tables", description=__doc__,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("version", type=int,
                        help="the N of llvm-mc-N, llvm-bolt-N and ld.lld-N, which must be in PATH")
    parser.add_argument("cpu", choices=LEARNERS)
    arguments = parser.parse_args()
    source = c_source(LEARNERS[arguments.cpu](arguments.version), arguments.version)
    (GENERATED / f"{arguments.cpu}_llvm_tables.c").write_text(source)


main()
