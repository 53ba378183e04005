"""Builds an x86-64 instruction from its key and its operands: the inverse of x86_llvm.c."""
from typing import NamedTuple

from model import Field

# The opcode maps, in the order of their numbers in the key.
MAPS = ([("legacy", number) for number in range(4)] + [("vex", number) for number in (1, 2, 3)]
        + [("xop", number) for number in (8, 9, 10)]
        + [("evex", number) for number in (1, 2, 3, 5, 6)])

# The key: all that can decide an opcode's name.
MAP, OPCODE = Field(0, 28, 4), Field(0, 20, 8)
TAIL_CALL, OPERAND16, PP, W = Field(0, 19, 1), Field(0, 18, 1), Field(0, 16, 2), Field(0, 15, 1)
ADDRESS32, LENGTH, BROADCAST = Field(0, 14, 1), Field(0, 12, 2), Field(0, 11, 1)
ZEROING, MASKED, B = Field(0, 10, 1), Field(0, 9, 1), Field(0, 8, 1)
MOD, REG, RM = Field(0, 6, 2), Field(0, 3, 3), Field(0, 0, 3)
MEMORY, REGISTER = 1, 3  # values of MOD

# The rest of that word. A register field has the register's number, and on top whether there is a
# REX prefix. The next two words are the displacement and the immediate.
REG_REGISTER, RM_REGISTER, OPCODE_REGISTER = Field(0, 32, 6), Field(0, 38, 6), Field(0, 44, 6)
VVVV, MASK, SEGMENT = Field(0, 50, 5), Field(0, 55, 3), Field(0, 58, 3)
DISPLACEMENT, SHORT_DISPLACEMENT = Field(1, 0, 32, signed=True), Field(1, 32, 8, signed=True)
BASE, INDEX, SCALE = Field(1, 40, 6), Field(1, 46, 7), Field(1, 53, 2)
IMMEDIATE_WORD = 2

# Every memory operand of a sample is 1(%rsi,%rdi,4).
SIB_AND_DISPLACEMENT = bytes([0xbe, 0x01])

# No instruction starts with one of these bytes, so llvm-mc shows where an immediate ends.
NEGATIVE = bytes.fromhex("d4 d6 ce ea 82 9a d4 d6 ce")
POSITIVE = bytes.fromhex("27 3f 1e 06 37 0e 16 2f 07")

PREFIXES_AND_ESCAPES = [{0x0f, 0x26, 0x2e, 0x36, 0x3e, *range(0x40, 0x50), 0x62, *range(0x64, 0x68),
                         0xc4, 0xc5, 0xd5, 0xf0, 0xf2, 0xf3}, {0x0f, 0x38, 0x3a}, set(), set()]
ONE_BYTE_WITH_MODRM = {*(opcode for opcode in range(0x40) if not opcode & 4), 0x63, 0x69, 0x6b,
                       *range(0x80, 0x90), 0xc0, 0xc1, 0xc6, 0xc7, *range(0xd0, 0xd4),
                       *range(0xd8, 0xe0), 0xf6, 0xf7, 0xfe, 0xff}
TWO_BYTE_WITHOUT_MODRM = {*range(0x04, 0x0d), 0x0e, *range(0x30, 0x38), 0x77, *range(0x80, 0x90),
                          *range(0xa0, 0xa3), *range(0xa8, 0xab), *range(0xc8, 0xd0)}


def get(key: int, field: Field) -> int:
    return key >> field.shift & (1 << field.width) - 1


def put(key: int, field: Field, value: int) -> int:
    return key & ~field.bits | value << field.shift


def has_modrm(key: int) -> bool:
    opcode_map, opcode = MAPS[get(key, MAP)], get(key, OPCODE)
    if opcode_map == ("legacy", 0):
        return opcode in ONE_BYTE_WITH_MODRM
    if opcode_map == ("legacy", 1):
        return opcode not in TWO_BYTE_WITHOUT_MODRM
    return (opcode_map, opcode) != (("vex", 1), 0x77)


class Sample(NamedTuple):
    key: int
    vvvv: int = 0
    mask: int = 5  # if the key says that there is one
    in_fs: bool = False
    tail: bytes = NEGATIVE

    def escape(self) -> bytes:
        """What lies between the legacy prefixes and the opcode."""
        key = self.key
        scheme, number = MAPS[get(key, MAP)]
        w, b, pp, length = get(key, W), get(key, B), get(key, PP), get(key, LENGTH)
        if scheme == "legacy":  # always with REX, which keeps f2 and f3 from standing alone
            return (b"\x66" * get(key, OPERAND16) + (b"", b"", b"\xf3", b"\xf2")[pp]
                    + bytes([0x40 | w << 3 | b])
                    + (b"", b"\x0f", b"\x0f\x38", b"\x0f\x3a")[number])
        first, second = 0xe0 ^ b << 5 | number, w << 7 | (15 - self.vvvv) << 3 | pp
        if scheme != "evex":
            return bytes([0xc4 if scheme == "vex" else 0x8f, first, second | length << 2])
        return bytes([0x62, first | 0x10, second | 4, get(key, ZEROING) << 7 | length << 5
                      | get(key, BROADCAST) << 4 | 8 | self.mask * get(key, MASKED)])

    def prefixes(self) -> bytes:
        return b"\x64" * self.in_fs + b"\x67" * get(self.key, ADDRESS32) + self.escape()

    def head(self) -> bytes:
        """The instruction up to its immediate."""
        key = self.key
        code = self.prefixes() + bytes([get(key, OPCODE)])
        if get(key, MOD) == MEMORY:
            return code + bytes([key & 0xf8 | 4]) + SIB_AND_DISPLACEMENT
        return code + bytes([key & 0xff]) * has_modrm(key)

    def code(self) -> bytes:
        return self.head() + self.tail

    def words(self) -> tuple[int, int, int]:
        """What x86_llvm.c makes of the sample, apart from its memory operand."""
        key, rex, b = self.key, 32, get(self.key, B) << 3
        modrm = self.code()[len(self.prefixes()) + 1]  # read even if the opcode has none
        for field, value in ((REG_REGISTER, rex | modrm >> 3 & 7),
                             (RM_REGISTER, rex | b | modrm & 7),
                             (OPCODE_REGISTER, rex | b | get(key, OPCODE) & 7), (VVVV, self.vvvv),
                             (MASK, self.mask * get(key, MASKED)), (SEGMENT, 5 * self.in_fs)):
            key = put(key, field, value)
        return key, 0, int.from_bytes(self.tail[:8], "little")
