"""Cuts AArch64 assembly text into columns, each of which depends on only a few bits."""
import itertools
import re
from typing import Iterator

from aarch64_fields import Column
from aarch64_survey import Samples
from model import Instruction

BOUNDARY = re.compile(r"(?=, |(?<!\s)\[|[\t\]])(?![^{]*\})")  # but not within a register list
EXTENSIONS = [f"{sign}xt{size}" for sign in "us" for size in "bhwx"]
NUMBER = re.compile(r"(, |\t)#(-?\d{1,9}|0x[0-9a-f]{1,7})")


def numbers_apart(column: dict[int, str]) -> Iterator[Column]:
    """A piece that is always a number, or left out for 0, becomes its punctuation and that."""
    matches = {word: NUMBER.fullmatch(piece) for word, piece in column.items() if piece}
    numbers = {word: match for word, match in matches.items() if match}
    if len(numbers) < len(matches):
        yield {word: piece.replace("\t", " ") for word, piece in column.items()}
        return
    yield dict.fromkeys(column, next(iter(numbers.values()))[1].replace("\t", " ") + "#")
    yield {word: int(numbers[word][2], 16 if "x" in numbers[word][2] else 10) if piece else 0
           for word, piece in column.items()}


def columns(texts: dict[int, str]) -> list[Column]:
    """The mnemonic comes first. Pieces may be missing at the end, or before the last bracket."""
    found: list[Column] = []
    cuts = {word: text.rfind("]") if "]" in text else len(text) for word, text in texts.items()}
    for half in ([texts[word][:cut] for word, cut in cuts.items()],
                 [texts[word][cut:] for word, cut in cuts.items()]):
        rows = [list(filter(None, BOUNDARY.split(text))) for text in half]
        for pieces in itertools.zip_longest(*rows, fillvalue=""):
            found += numbers_apart(dict(zip(texts, pieces)))
    return found


def regular_text(sample: Instruction) -> str:
    """Undoes the quirks of llvm-mc's text without aliases."""
    if sample.text.startswith("hint") and not sample.operands:  # nop, paciasp and the like
        return sample.name.lower()
    if re.search(r"ro[WX]$", sample.name) and not sample.operands[-1]:  # unscaled, yet shown scaled
        return re.sub(r", lsl #\d", "", sample.text)
    if re.fullmatch(r"(ADD|SUB)S?[WX]rx(64)?", sample.name):  # shown differently beside sp
        kind, amount = divmod(int(sample.operands[-1]), 8)
        return ", ".join([*sample.text.split(", ")[:3], f"{EXTENSIONS[kind]} #{amount}"])
    return sample.text


def as_printed(samples: Samples) -> list[Column]:
    return columns({word: regular_text(sample) for word, sample in samples.items()})


def plain_text(sample: Instruction) -> str:
    pieces = [value.lower() if isinstance(value, str) else f"#{value}" for value in sample.operands]
    if re.fullmatch("MOV[ZN][WX]i", sample.name):
        pieces[-1] = "lsl " + pieces[-1]
    if re.fullmatch(r"BFM[WX]ri|(AND|ORR|EOR)_ZI", sample.name):
        del pieces[0]  # it is both read and written, and so listed twice
    return "-\t" + ", ".join(pieces)


def as_listed(samples: Samples) -> list[Column]:
    """LLVM's own operands, for the opcodes that it prints in too many ways. Without a mnemonic."""
    return columns({word: plain_text(sample) for word, sample in samples.items()})[1:]
