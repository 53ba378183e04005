"""What the generator learns about a CPU. src/arch/llvm.h describes the same things in C."""
from dataclasses import dataclass
from typing import Iterable, NamedTuple, Sequence

Value = int | str  # an immediate, or the name of a register: "" for none


class Instruction(NamedTuple):
    """An instruction as llvm-mc decodes it."""
    code: bytes
    name: str
    text: str
    operands: tuple[Value, ...]


def bits_of(mask: int) -> list[int]:
    return [bit for bit in range(32) if mask >> bit & 1]


def subsets(mask: int) -> list[int]:
    """Every value of the bits of `mask`, in rising order."""
    values = [0]
    for bit in bits_of(mask):
        values += [value | 1 << bit for value in values]
    return values


class Cube(NamedTuple):
    """The 32-bit keys that have `value` in the bits of `mask`."""
    mask: int
    value: int

    def meets(self, other: "Cube") -> bool:
        return not (self.value ^ other.value) & self.mask & other.mask

    def without(self, bits: int) -> "Cube":
        return Cube(self.mask & ~bits, self.value & ~bits)


def point(key: int) -> Cube:
    return Cube(0xffffffff, key)


def hull(cubes: Iterable[Cube]) -> Cube:
    """The smallest cube that holds all of `cubes`."""
    (mask, value), *others = cubes
    for other in others:
        mask &= other.mask & ~(value ^ other.value)
    return Cube(mask, value & mask)


class Field(NamedTuple):
    """A run of bits in one of the words that an instruction is taken apart into."""
    word: int
    shift: int
    width: int
    signed: bool = False

    @property
    def bits(self) -> int:
        return (1 << self.width) - 1 << self.shift

    def read(self, words: Sequence[int]) -> int:
        value = (words[self.word] & self.bits) >> self.shift
        return value - (value >> self.width - 1 << self.width) if self.signed else value


class Operand(NamedTuple):
    """`bias` plus a weighted sum of fields: the value itself, or its index in `table`."""
    terms: tuple[tuple[Field, int], ...] = ()
    bias: int = 0
    table: tuple[Value, ...] = ()
    role: str = "PLAIN"  # enum hw_llvm_role

    def read(self, words: Sequence[int]) -> Value:
        total = self.bias + sum(field.read(words) * weight for field, weight in self.terms)
        return self.table[total] if self.table else total


def constant(value: Value) -> Operand:
    return Operand(table=(value,)) if isinstance(value, str) else Operand(bias=value)


class Opcode(NamedTuple):
    name: str
    operands: tuple[Operand, ...]
    extra: int = 0  # a number for the CPU's decoder
    syntax: tuple[Operand, ...] = ()  # the pieces of its assembly text


@dataclass
class Tables:
    cpu: str
    bucket_bits: int
    keys: dict[Opcode, list[Cube]]
    mnemonics: dict[str, str]  # by opcode name
    registers: dict[str, int]
