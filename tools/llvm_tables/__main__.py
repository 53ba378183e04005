"""Writes src/arch/generated/ by asking llvm-mc and llvm-bolt about every encoding."""
import argparse
from pathlib import Path

import aarch64
import x86
from emit import c_source

LEARNERS = {"x86": x86.learn, "aarch64": aarch64.learn}
GENERATED = Path(__file__).resolve().parents[2] / "src" / "arch" / "generated"


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/llvm_tables", description=__doc__)
    parser.add_argument("version", type=int,
                        help="the N of llvm-mc-N, llvm-bolt-N and ld.lld-N, which must be in PATH")
    parser.add_argument("cpu", choices=LEARNERS)
    arguments = parser.parse_args()
    source = c_source(LEARNERS[arguments.cpu](arguments.version), arguments.version)
    (GENERATED / f"{arguments.cpu}_llvm_tables.c").write_text(source)


main()
