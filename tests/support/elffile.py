"""The headers of an ELF file, for tests that look at them or bend them."""
import struct
from collections import namedtuple
from pathlib import Path

PT_LOAD, PT_DYNAMIC, PT_NOTE, PT_PHDR = 1, 2, 4, 6
SHF_ALLOC, SHT_NOBITS = 2, 8
STT_SECTION, STT_FILE = 3, 4

Segment = namedtuple("Segment", "type flags offset address physical file_size size alignment")
Section = namedtuple("Section", "name type flags address offset size link info alignment entry")


class Elf:
    def __init__(self, path):
        self.path = Path(path)
        self.bytes = bytearray(self.path.read_bytes())
        self.phoff, shoff = struct.unpack_from("<QQ", self.bytes, 32)
        phnum, _, shnum, names = struct.unpack_from("<4H", self.bytes, 56)
        self.segments = [Segment(*struct.unpack_from("<2I6Q", self.bytes, self.phoff + 56 * i))
                         for i in range(phnum)]
        self.loads = [segment for segment in self.segments if segment.type == PT_LOAD]
        raw = [Section(*struct.unpack_from("<2I4Q2I2Q", self.bytes, shoff + 64 * i))
               for i in range(shnum)]
        strings = self.contents(raw[names])
        self.sections = {strings[section.name:].split(b"\0", 1)[0].decode(): section
                         for section in raw[1:]}

    def contents(self, section):
        section = self.sections[section] if isinstance(section, str) else section
        return bytes(self.bytes[section.offset:section.offset + section.size])

    def save(self):
        self.path.write_bytes(self.bytes)
