"""Enumerates the x86-64 opcodes.

A sweep tries every opcode byte of every map with every mandatory prefix and ModRM byte. What is
valid is then tried with every other combination of sizes, vector lengths and masking.
"""
import itertools
from collections import defaultdict
from typing import Iterable, Iterator, Sequence

import bolt
import x86_encoding as x86
from mc import Target, disassemble
from model import Cube, Field, Instruction, Opcode, Tables, hull, point
from x86_encoding import Sample, get, put
from x86_operands import Observation, explain, immediate_size, is_relative

HAS_MODRM = 0x10  # in Opcode.extra, beside the size of the immediates
MODRM = x86.REG.bits | x86.RM.bits

# Prefixes that are instructions to LLVM, each with a byte before which it stands alone.
LONE_PREFIXES = [b"\xf0\x06", b"\xf2\x86", b"\xf3\x86"]

# BOLT hashes every conditional jump as a short one, and a jump that is a tail call as a near one.
RENAMED = {"JCC_2": "JCC_1", "JCC_4": "JCC_1", "JMP_1": "JMP_4", "JMP_2": "JMP_4"}
AS_TAIL_CALL = {"JMP64r": "JMP32r", "JMP64m": "JMP32m"}
TAIL_CALL_MNEMONICS = {"JMP_4": "jmp", "JMP32r": "jmpl*", "JMP32m": "jmpl*"}


def combinations(key: int, *fields: Field) -> Iterator[int]:
    """`key` with every value of each of `fields`."""
    for values in itertools.product(*(range(1 << field.width) for field in fields)):
        variant = key
        for field, value in zip(fields, values):
            variant = put(variant, field, value)
        yield variant


def scheme_of(key: int) -> str:
    return x86.MAPS[get(key, x86.MAP)][0]


def prefixed_opcodes() -> Iterator[int]:
    for index, (scheme, number) in enumerate(x86.MAPS):
        for key in combinations(put(0, x86.MAP, index), x86.OPCODE):
            if scheme == "legacy":
                if get(key, x86.OPCODE) not in x86.PREFIXES_AND_ESCAPES[number]:
                    yield from (key, put(key, x86.OPERAND16, 1), put(key, x86.PP, 2),
                                put(key, x86.PP, 3))
            elif scheme == "evex":  # each is valid either short and plain, or long and masked
                for variant in combinations(key, x86.PP, x86.W):
                    yield from (variant, put(put(variant, x86.LENGTH, 2), x86.MASKED, 1))
            else:
                fields = [x86.W, x86.LENGTH._replace(width=1)] + [x86.PP] * (scheme == "vex")
                yield from combinations(key, *fields)


def with_modrm(key: int) -> Iterator[int]:
    if not x86.has_modrm(key):
        yield key
        return
    is_pop = key >> x86.OPCODE.shift == 0x8f  # where a reg field other than 0 is the XOP escape
    for variant in [key] if is_pop else combinations(key, x86.REG):
        yield put(variant, x86.MOD, x86.MEMORY)
        fields = [x86.RM] * (scheme_of(key) == "legacy")
        yield from combinations(put(variant, x86.MOD, x86.REGISTER), *fields)


def ask(target: Target, samples: Sequence[Sample]) -> Iterator[Instruction | None]:
    return disassemble(target, [sample.code() for sample in samples])


def merge(names: dict[int, str], fields: Sequence[int]) -> Iterator[tuple[Cube, int]]:
    """Joins keys across the bits of `fields[0]` where they have one name, else tries the next."""
    groups: dict[int, dict[int, str]] = defaultdict(dict)
    for key, name in names.items():
        groups[key & ~fields[0]][key] = name
    for group in groups.values():
        if len(set(group.values())) == 1:
            yield hull(map(point, group)), min(group)
        else:
            yield from merge(group, fields[1:])


def sweep(target: Target) -> Iterator[tuple[Cube, int]]:
    """Cubes of ModRM bytes that have the same name, each with a key from it."""
    keys = [key for opcode in prefixed_opcodes() for key in with_modrm(opcode)]
    answers = ask(target, [Sample(key) for key in keys])
    names = {key: answer.name for key, answer in zip(keys, answers) if answer}
    for cube, key in merge(names, [MODRM, x86.RM.bits, 0]):
        if not x86.has_modrm(key):
            cube = cube.without(0xff)
        elif scheme_of(key) != "legacy":
            cube = cube.without(x86.RM.bits)
        yield cube, key


def refinements(cube: Cube, key: int) -> Iterator[tuple[Cube, int]]:
    """Splits a cube on the fields that the sweep has left alone."""
    free = x86.TAIL_CALL.bits
    if scheme_of(key) == "legacy":
        fields = [x86.W, x86.ADDRESS32, x86.B] + [x86.OPERAND16] * bool(get(key, x86.PP))
    elif scheme_of(key) == "evex":
        fields = [x86.LENGTH, x86.BROADCAST, x86.ZEROING, x86.MASKED]
        free |= x86.ADDRESS32.bits | x86.B.bits
    else:
        fields = [x86.ADDRESS32]
        free |= x86.B.bits
    for variant in combinations(key, *fields):
        yield Cube(cube.mask, variant & cube.mask).without(free), variant


def prefix_count(key: int) -> int:
    return get(key, x86.OPERAND16) + bool(get(key, x86.PP))


def variations(cubes: dict[Cube, int]) -> Iterator[Sample]:
    """Samples that tell the fields of an opcode apart. Some are invalid, or have another name."""
    # Stray prefixes can give a register a size that the opcode's name does not have.
    fewest = min(map(prefix_count, cubes.values()))
    keys = [key for key in cubes.values() if prefix_count(key) == fewest]
    key = keys[0]
    yield from (Sample(key), Sample(keys[-1]), Sample(keys[len(keys) // 2]))
    yield Sample(key, mask=2, in_fs=True, tail=x86.POSITIVE)
    if x86.has_modrm(key):
        yield Sample(key ^ 5 << x86.REG.shift if key >> x86.OPCODE.shift != 0x8f else key)
    if get(key, x86.MOD) == x86.REGISTER:
        yield Sample(key ^ 6 << x86.RM.shift)
    if scheme_of(key) != "legacy":
        yield Sample(key, vvvv=3)


def observe(target: Target) -> Iterator[tuple[list[Cube], list[Observation]]]:
    """For each name, opcode byte and size: its keys, and samples of it."""
    cubes = dict(refined for coarse in sweep(target) for refined in refinements(*coarse))
    samples = [Sample(key) for key in cubes.values()]
    groups: dict[tuple[str, int, int, int], dict[Cube, int]] = defaultdict(dict)
    for cube, sample, answer in zip(cubes, samples, ask(target, samples)):
        if answer:
            groups[answer.name, sample.key >> x86.OPCODE.shift, get(sample.key, x86.MOD),
                   immediate_size((sample, answer))][cube] = sample.key
    varied = [list(dict.fromkeys(variations(group))) for group in groups.values()]
    answers = ask(target, list(itertools.chain(*varied)))
    for ((name, *_), group), samples in zip(groups.items(), varied):
        yield list(group), [(sample, answer) for sample, answer in zip(samples, answers)
                            if answer and answer.name == name]


def register_samples(target: Target) -> Iterator[Instruction]:
    """Instructions that between them have every register."""
    codes = [bytes.fromhex(code) for code in (
        "88c0 88e4 88ed 88f6 88ff 0f1f0420 670f1f0420 670f1f0500000000".split())]
    for number in range(32):
        low, high = number & 7, number >> 3
        modrm, rex = bytes([0xc0 | low << 3 | low]), 0x40 | high % 2 * 5
        codes += [prefix + bytes([rex | w]) + opcode + modrm for prefix, w, opcode in (
            (b"", 0, b"\x88"), (b"\x66", 0, b"\x89"), (b"", 0, b"\x89"), (b"", 8, b"\x89"),
            (b"", 0, b"\x8c"), (b"", 0, b"\x0f\x20"), (b"", 0, b"\x0f\x21"), (b"", 0, b"\x0f\x6f"))]
        codes += [bytes([0x62, 0xf1 ^ high % 2 * 0xa0 ^ high // 2 * 0x50, 0x7c, 8 | length << 5,
                         0x28]) + modrm for length in range(3)]  # vmovaps
        codes += [bytes([0xd9, 0xc0 | low]), b"\xc5\xf8\x90" + modrm,  # fld, kmovw
                  bytes([0xc4, 0xe2, 0x7b, 0x49, 0xc0 | low << 3]),  # tilezero
                  bytes([0x62, 0xf2, 0x7f, 0x48, 0x68, 0xc0 | (low & 6) << 3])]  # vp2intersectd
    yield from filter(None, disassemble(target, codes))
    yield Instruction(bytes.fromhex("488d0500000000"), "LEA64r", "",
                      ("RAX", "RIP", 1, "", bolt.SYMBOL, ""))


def harmless(observation: Observation) -> Instruction:
    """The sample, which if it jumps then jumps to the next instruction."""
    sample, instruction = observation
    if not is_relative(instruction.name):
        return instruction
    return instruction._replace(code=sample.head() + bytes(immediate_size(observation)))


def with_tail_call(cubes: Iterable[Cube], value: int) -> list[Cube]:
    return [Cube(cube.mask | x86.TAIL_CALL.bits, put(cube.value, x86.TAIL_CALL, value))
            for cube in cubes]


def learn(version: int) -> Tables:
    target = Target(version, "x86_64", (), ".byte", 1, jump=b"\xeb\x00", nop=b"\x90", ret=b"\xc3")
    keys: dict[Opcode, list[Cube]] = defaultdict(list)
    examples: dict[str, Instruction] = {}
    for cubes, observations in observe(target):
        sample, instruction = observations[0]
        opcode = Opcode(RENAMED.get(instruction.name, instruction.name), explain(observations),
                        immediate_size(observations[0]) | HAS_MODRM * x86.has_modrm(sample.key))
        if opcode.name in AS_TAIL_CALL:
            keys[opcode._replace(name=AS_TAIL_CALL[opcode.name])] += with_tail_call(cubes, 1)
            cubes = with_tail_call(cubes, 0)
        keys[opcode] += cubes
        examples.setdefault(instruction.name, harmless(observations[0]))

    mnemonics = bolt.learn_mnemonics(target, list(examples.values())) | TAIL_CALL_MNEMONICS
    for prefix in disassemble(target, LONE_PREFIXES):
        assert prefix
        keys[Opcode(prefix.name, ())] = [Cube(x86.MAP.bits | x86.OPCODE.bits,
                                              put(0, x86.OPCODE, prefix.code[0]))]
        mnemonics[prefix.name] = prefix.text
    return Tables("x86", x86.MAP.width + x86.OPCODE.width, keys, mnemonics,
                  bolt.learn_registers(target, register_samples(target)))
