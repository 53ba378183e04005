"""Enumerates the AArch64 opcodes.

A sweep tries every value of the bits that select groups of instructions. Each opcode that turns up
is then tried with each bit flipped, which shows the bits that it fixes and leads to its neighbours.
Those without a neighbour are found by trying all that is left of the top 22 bits.
"""
import itertools
import random
from collections import defaultdict
from typing import Callable, Iterable, Iterator

from aarch64_fields import Column, as_operand, find_formula, missing_entries, twins
from mc import Target, disassemble
from model import Cube, Instruction, Operand, hull, point, subsets

Samples = dict[int, Instruction]  # of one opcode, by their words
View = Callable[[Samples], list[Column]]

RD, RN, RM = 0x1f, 0x1f << 5, 0x1f << 16
SYSTEM = 0xd5000000  # hints, barriers and the like: many opcodes without a free bit
RETRIES = 12  # a flipped bit or a table's entry may be invalid by the chance of the other bits


def encoded(word: int) -> bytes:
    return word.to_bytes(4, "little")


def is_unallocated(answer: Instruction) -> bool:
    """LLVM reads the gaps among hints and barriers as moves of system registers with op0 = 0."""
    return "S0_" in answer.text


class Survey:
    def __init__(self, target: Target) -> None:
        self.target = target
        self.random = random.Random(0)
        self.samples: dict[str, Samples] = defaultdict(dict)
        self.asked: set[int] = set()

    def ask(self, words: Iterable[int]) -> None:
        new = sorted(set(words) - self.asked)
        self.asked.update(new)
        for word, answer in zip(new, disassemble(self.target, list(map(encoded, new)))):
            if answer and not is_unallocated(answer):
                self.samples[answer.name][word] = answer

    def noise(self, bits: int) -> int:
        return self.random.getrandbits(32) & bits

    def any_word(self, name: str) -> int:
        return self.random.choice(list(self.samples[name]))

    def pattern(self, name: str) -> Cube:
        return hull(map(point, self.samples[name]))

    def sweep(self) -> Iterator[int]:
        for group in range(0, 1 << 32, 1 << 21):
            for value in range(64):
                yield group | value << 10 | self.noise(RM | RN | RD)
            for value in range(32):
                yield group | value << 16 | self.noise(0xffff)
                yield group | value << 16 | self.noise(RN | RD)
            for unused in itertools.product((0, RM), (0, RN), (0, RD), (0, 2 << 10)):
                yield group | sum(unused)
        yield from (SYSTEM | value << 5 | RD for value in range(1 << 14))

    def flip_every_bit(self) -> None:
        """Also for the opcodes that this brings to light."""
        done: set[str] = set()
        while names := sorted(self.samples.keys() - done):
            done.update(names)
            self.ask(word ^ 1 << bit for word in map(self.any_word, names) for bit in range(32))

    def scatter(self) -> None:
        """Varies all the free bits of each opcode at once."""
        self.ask(value | self.noise(~mask) for mask, value in map(self.pattern, self.samples)
                 for _ in range(4))

    def unclaimed(self) -> Iterator[int]:
        """Every word with Rn = Rd = 0 that no opcode so far accounts for."""
        claimed = {value | free for mask, value in map(self.pattern, self.samples)
                   if not value & (RN | RD) for free in subsets(~mask & ~(RN | RD))}
        return (word for word in range(0, 1 << 32, 1 << 10) if word not in claimed)

    def flip_bits_without_twins(self) -> None:
        names = list(self.samples)
        for _ in range(RETRIES):
            lonely = [(name, bit) for name in names
                      for bit, words in twins(self.samples[name]).items() if not words]
            self.ask(self.any_word(name) ^ 1 << bit for name, bit in lonely)
            names = sorted({name for name, _ in lonely})

    def find_opcodes(self) -> None:
        self.ask(self.sweep())
        self.flip_every_bit()
        self.scatter()
        self.ask(self.unclaimed())
        self.flip_every_bit()
        self.scatter()
        self.flip_bits_without_twins()

    def explain(self, names: Iterable[str], view: View) -> dict[str, list[Operand]]:
        """How to compute the columns of each opcode, for those where all of them can be."""
        formulas = {}
        for name in names:
            pairs = twins(self.samples[name])
            found = [find_formula(column, pairs) for column in view(self.samples[name])]
            if all(formula.is_usable() for formula in found):
                formulas[name] = found
        waiting = list(formulas)
        for _ in range(RETRIES):
            wanted = {name: missing_entries(list(self.samples[name]), formulas[name], self.random)
                      for name in waiting}
            self.ask(itertools.chain(*wanted.values()))
            waiting = [name for name in waiting if wanted[name]]
        explained = {}
        for name, found in formulas.items():
            columns = view(self.samples[name])
            operands = list(filter(None, map(as_operand, columns, found)))
            if len(operands) == len(columns):
                explained[name] = operands
        return explained

    def check_patterns(self) -> None:
        """Where the patterns of two opcodes overlap, the one with more fixed bits must be right."""
        patterns = {name: self.pattern(name) for name in self.samples}
        by_mask: dict[int, dict[int, list[str]]] = defaultdict(lambda: defaultdict(list))
        for name, (mask, value) in patterns.items():
            by_mask[mask][value].append(name)
        for name, pattern in patterns.items():
            for mask, names in by_mask.items():
                if mask.bit_count() < pattern.mask.bit_count():
                    continue
                for value in {word & mask for word in self.samples[name]} & names.keys():
                    if names[value] != [name]:
                        raise RuntimeError(f"the pattern of {names[value]} catches some of {name}")
