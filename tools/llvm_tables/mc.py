"""Asks llvm-mc what it makes of many instructions at once."""
import re
import subprocess
import tempfile
from dataclasses import dataclass
from typing import Iterator, Sequence

from model import Instruction, Value

BATCH = 50_000
REJECTION = re.compile(r"^<stdin>:(\d+):(\d+): warning: invalid", re.M)
LISTING = re.compile(r"^\t(.*?) *(?:#|//) <MCInst #\d+ (\w+)((?:\n.*<MCOperand .*)*)", re.M)
OPERAND = re.compile(r"<MCOperand (Reg|Imm):([^>]*)>")


@dataclass(frozen=True)
class Target:
    """One CPU in one release of LLVM."""
    version: int
    triple: str
    flags: tuple[str, ...]
    directive: str  # of the assembler, for `unit` bytes of code
    unit: int
    jump: bytes  # to the next instruction
    nop: bytes
    ret: bytes

    def tool(self, name: str) -> str:
        return f"{name}-{self.version}"


def parse_operands(listing: str) -> tuple[Value, ...]:
    return tuple(int(value) if kind == "Imm" else value for kind, value in OPERAND.findall(listing))


def disassemble_batch(target: Target, codes: Sequence[bytes]) -> Iterator[Instruction | None]:
    # Within brackets llvm-mc stops at the first bytes that it rejects, and gives their column.
    source = "".join(f"[0x{code.hex(' ').replace(' ', ' 0x')}]\n" for code in codes)
    with tempfile.TemporaryFile("w+") as warnings:  # far quicker than a pipe: it is not buffered
        command = [target.tool("llvm-mc"), "--disassemble", "--show-inst", "-triple", target.triple]
        listing = subprocess.run([*command, *target.flags], input=source, text=True,
                                 stdout=subprocess.PIPE, stderr=warnings).stdout
        warnings.seek(0)
        sizes = {int(line): int(column) // len("0x00 ")
                 for line, column in REJECTION.findall(warnings.read())}
    accepted = [code[:sizes.get(line)] for line, code in enumerate(codes, 1)]
    decoded = LISTING.findall(listing)
    if len(decoded) != sum(map(bool, accepted)):
        raise RuntimeError("llvm-mc did not find one instruction in each query")
    answers = iter(decoded)
    for code in accepted:
        if code:
            text, name, operands = next(answers)
            yield Instruction(code, name, text, parse_operands(operands))
        else:
            yield None


def disassemble(target: Target, codes: Sequence[bytes]) -> Iterator[Instruction | None]:
    """Decodes the start of each code. Whatever follows that instruction must be invalid."""
    for start in range(0, len(codes), BATCH):
        yield from disassemble_batch(target, codes[start:start + BATCH])
