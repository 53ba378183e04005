"""Finds the fields of an x86-64 instruction that each of LLVM's operands comes from."""
import re
from typing import Iterator, Sequence

import x86_encoding as x86
from model import Field, Instruction, Operand, Value, constant

Observation = tuple[x86.Sample, Instruction]


def numbered(prefix: str, count: int) -> list[str]:
    return [f"{prefix}{number}" for number in range(count)]


def cycled(names: Sequence[str], size: int) -> tuple[str, ...]:
    """A table in which the bits that a class of registers has no use for make no difference."""
    return tuple(names[index % len(names)] for index in range(size))


WORDS = "AX CX DX BX SP BP SI DI".split()
HIGH = numbered("R", 16)[8:]
GPR64 = [f"R{name}" for name in WORDS] + HIGH
GPR32 = [f"E{name}" for name in WORDS] + [f"{name}D" for name in HIGH]
GPR16 = WORDS + [f"{name}W" for name in HIGH]
GPR8 = ("AL CL DL BL AH CH DH BH".split() * 4
        + ("AL CL DL BL SPL BPL SIL DIL".split() + [f"{name}B" for name in HIGH]) * 2)
SEGMENTS = "ES CS SS DS FS GS".split()
VECTORS = [numbered(f"{size}MM", 32) for size in "XYZ"]
CLASSES = [cycled(names, 64) for names in (
    GPR64, GPR32, GPR16, GPR8, *VECTORS, SEGMENTS + ["", ""], numbered("CR", 16),
    numbered("DR", 16), *(numbered(prefix, 8) for prefix in ("K", "MM", "ST", "TMM")),
    [f"K{number & 6}_K{number | 1}" for number in range(8)])]


def lookup(field: Field, table: Sequence[Value]) -> Operand:
    return Operand(((field, 1),), table=tuple(table))


SEGMENT = lookup(x86.SEGMENT, ["", *SEGMENTS, ""])
IS4 = Field(x86.IMMEDIATE_WORD, 4, 4)
REGISTER_SOURCES = [
    *(lookup(field, names) for field in (x86.REG_REGISTER, x86.RM_REGISTER, x86.VVVV, x86.MASK,
                                         x86.OPCODE_REGISTER, IS4) for names in CLASSES),
    *(lookup(x86.ADDRESS32, [f"R{name}", f"E{name}"]) for name in ("SI", "DI")), SEGMENT]


def memory_operand(index: Value, scale: Value) -> list[Operand]:
    """The five operands of an address, given what LLVM made of %rdi and a displacement of 1."""
    assert isinstance(scale, int)
    bases = [*GPR64, *cycled(["", "RIP"], 16), *GPR32, *cycled(["", "EIP"], 16)]
    indices = [name for names, zero in ((GPR64, "RIZ"), (GPR32, "EIZ"))
               for name in (names[:4] + [zero] + names[5:]) * 2 + [""] * 32]
    vector = next((cycled(names, 128) for names in VECTORS if index in names), None)
    return [lookup(x86.BASE, bases), lookup(x86.SCALE, [1, 2, 4, 8]),
            lookup(x86.INDEX, vector or indices),
            Operand(((x86.DISPLACEMENT, 1), (x86.SHORT_DISPLACEMENT, scale)), role="DISPLACEMENT"),
            SEGMENT]


def is_relative(name: str) -> bool:
    return bool(re.fullmatch(r"(JCC|JMP|XBEGIN)_\d|CALL.*pcrel\d+|LOOP.*|J.?CXZ", name))


def number_sources(name: str, size: int) -> Iterator[Operand]:
    """Where a number may come from, in an instruction with `size` bytes of immediates."""
    width = 8 * size
    if size:
        role = "TARGET" if is_relative(name) else "IMMEDIATE"
        for signed in False, True:
            yield Operand(((Field(x86.IMMEDIATE_WORD, 0, width, signed), 1),), role=role)
            for shift, part in (0, 4), (0, 8), (0, 16), (width - 8, 8):
                yield Operand(((Field(x86.IMMEDIATE_WORD, shift, part, signed), 1),))
    yield Operand(((x86.LENGTH, 1),))  # the rounding mode
    yield Operand(((x86.OPCODE._replace(width=4), 1),))  # the condition


def immediate_size(observation: Observation) -> int:
    sample, instruction = observation
    return len(instruction.code) - len(sample.head())


def explain_operand(observations: Sequence[Observation], words: Sequence[Sequence[int]],
                    position: int) -> Operand:
    first = observations[0][1]
    values = [instruction.operands[position] for _, instruction in observations]
    if len(set(values)) == 1:
        return constant(values[0])
    sources = (REGISTER_SOURCES if isinstance(values[0], str)
               else number_sources(first.name, immediate_size(observations[0])))
    for source in sources:
        if all(source.read(sample) == value for sample, value in zip(words, values)):
            return source
    raise RuntimeError(f"nothing explains operand {position} of {first}: {values}")


def explain(observations: Sequence[Observation]) -> tuple[Operand, ...]:
    """The operands of one opcode, from samples in which each of its fields has several values."""
    sample, instruction = observations[0]
    values = instruction.operands
    words = [sample.words() for sample, _ in observations]
    operands: list[Operand] = []
    while (at := len(operands)) < len(values):
        if x86.get(sample.key, x86.MOD) == x86.MEMORY and values[at:at + 2] in (("RSI", 4),
                                                                                ("ESI", 4)):
            operands += memory_operand(values[at + 2], values[at + 3])
        else:
            operands.append(explain_operand(observations, words, at))
    return tuple(operands)
