"""Finds how values follow from the bits of an AArch64 instruction.

Pairs of samples that differ in one bit show which bits a value depends on. Most numbers are a
weighted sum of those. Names and the other numbers get a table.
"""
import random
from typing import Iterable, NamedTuple, Sequence

from model import Field, Operand, Value, bits_of, constant, hull, point, subsets

Column = dict[int, Value]  # one value of one opcode, for each sampled word
MAX_TABLE_BITS = 10


class Formula(NamedTuple):
    """The bits that a column depends on, and the operand that gives it if it needs no table."""
    bits: int
    as_sum: Operand | None

    def is_usable(self) -> bool:
        return self.as_sum is not None or self.bits.bit_count() <= MAX_TABLE_BITS


def twins(words: Iterable[int]) -> dict[int, list[int]]:
    """For each bit that an opcode leaves free, the words without it that have a twin with it."""
    known = set(words)
    return {bit: sorted(word for word in known if not word >> bit & 1 and word | 1 << bit in known)
            for bit in bits_of(~hull(map(point, known)).mask)}


def weighted_fields(weights: dict[int, int]) -> tuple[tuple[Field, int], ...]:
    """Joins neighbouring bits whose weights double. A negated last one is a sign bit."""
    terms: list[tuple[Field, int]] = []
    for bit, weight in sorted(weights.items()):
        if terms:
            field, low = terms[-1]
            if (not field.signed and field.shift + field.width == bit
                    and abs(weight) == abs(low) << field.width):
                terms[-1] = Field(0, field.shift, field.width + 1, weight * low < 0), low
                continue
        terms.append((Field(0, bit, 1), weight))
    return tuple(terms)


def fits(operand: Operand, column: Column) -> bool:
    return all(operand.read((word,)) == value for word, value in column.items())


def as_sum(column: Column, steps: dict[int, tuple[Value, Value]]) -> Operand | None:
    word, value = next(iter(column.items()))
    if isinstance(value, str):
        return constant(value) if len(set(column.values())) == 1 else None
    terms = weighted_fields({bit: int(new) - int(old) for bit, (old, new) in steps.items()})
    operand = Operand(terms, value - int(Operand(terms).read((word,))))
    return operand if fits(operand, column) else None


def find_formula(column: Column, pairs: dict[int, list[int]]) -> Formula:
    steps = {bit: (column[word], column[word | 1 << bit]) for bit, words in pairs.items()
             for word in words if column[word] != column[word | 1 << bit]}
    return Formula(sum(1 << bit for bit, words in pairs.items() if bit in steps or not words),
                   as_sum(column, steps))


def missing_entries(words: Sequence[int], formulas: Iterable[Formula],
                    shuffler: random.Random) -> list[int]:
    """Words that fill the gaps in the tables of all columns at once."""
    gaps = {bits: sorted(set(subsets(bits)) - {word & bits for word in words})
            for bits, operand in formulas if operand is None}
    # Spare words keep an entry that is never valid from spoiling the same other one each time.
    base = shuffler.choice(words)
    wanted = [base] * (max(map(len, gaps.values()), default=0) + 4)
    for bits, missing in gaps.items():
        for index, value in zip(shuffler.sample(range(len(wanted)), len(missing)), missing):
            wanted[index] = wanted[index] & ~bits | value
    return [word for word in wanted if word != base]


def as_operand(column: Column, formula: Formula) -> Operand | None:
    """None if the formula does not explain all of the column."""
    operand = formula.as_sum
    if operand is None:
        values = {word & formula.bits: value for word, value in column.items()}
        filler = type(next(iter(values.values())))()  # for invalid encodings
        weights = {bit: 1 << rank for rank, bit in enumerate(bits_of(formula.bits))}
        operand = Operand(weighted_fields(weights),
                          table=tuple(values.get(value, filler) for value in subsets(formula.bits)))
    return operand if fits(operand, column) else None
