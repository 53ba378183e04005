"""Recovers from BOLT's block hashes what llvm-mc does not print: mnemonics and register numbers.

Each instruction gets a block of its own in a made-up program. The answer is the one candidate
whose hash agrees with BOLT's.
"""
import ctypes
import re
import subprocess
import tempfile
from pathlib import Path
from typing import Iterable, Iterator, NamedTuple, Sequence

from mc import Target, disassemble
from model import Instruction, Value

BASE, STRIDE = 0x1000000, 32
MAX_REGISTER = 1500
SYMBOL = "<symbol>"  # stands for an operand that BOLT replaces with a label

libxxhash = ctypes.CDLL("libxxhash.so.0")
libxxhash.XXH3_64bits.restype = ctypes.c_uint64


def xxh3(data: bytes) -> int:
    return int(libxxhash.XXH3_64bits(data, ctypes.c_size_t(len(data))))


def fold(neighbour: int) -> int:
    """What a block's hash keeps of the loose hash of its only successor."""
    value = 0
    for _ in range(2):
        value = (value ^ neighbour) * 0x9ddfea08eb382d69 % 2**64
        value ^= value >> 47
    return value * 0x9ddfea08eb382d69 % 2**8


class Evidence(NamedTuple):
    loose: int
    folded: int
    full: int


def program(target: Target, codes: Sequence[bytes]) -> Iterator[str]:
    for number, code in enumerate(codes):
        body = target.jump + code + target.jump + target.ret
        units = (int.from_bytes(body[at:at + target.unit], "little")
                 for at in range(0, len(body), target.unit))
        yield (f".balign {STRIDE}; .globl f{number}; .type f{number}, %function; f{number}:\n"
               f"{target.directive} {','.join(map(str, units))}; .size f{number}, {len(body)}\n")


def block_hashes(target: Target, codes: Sequence[bytes]) -> list[Evidence | None]:
    """How BOLT hashes a block of each code; None if it refuses that."""
    with tempfile.TemporaryDirectory() as folder:
        def run(tool: str, *arguments: str) -> None:
            subprocess.run([target.tool(tool), *arguments], cwd=folder, check=True,
                           stdout=subprocess.DEVNULL)

        Path(folder, "a.s").write_text("".join(program(target, codes)))
        Path(folder, "a.preagg").write_text("".join(
            f"B {start:x} {start + len(target.jump):x} 1 0\n"
            for start in range(BASE, BASE + STRIDE * len(codes), STRIDE)))
        run("llvm-mc", "-triple", target.triple, "-filetype=obj", "a.s", "-o", "a.o")
        run("ld.lld", "a.o", f"-Ttext={BASE:#x}", "-e", "f0", "-o", "a")
        run("llvm-bolt", "a", "--aggregate-only", "--pa", "-p", "a.preagg", "--profile-format=yaml",
            "-o", "a.yaml")
        functions = Path(folder, "a.yaml").read_text().split("- name:")[1:]
    evidence: list[Evidence | None] = [None] * len(codes)
    for function in functions:
        hashes = [int(digits, 16) for digits in re.findall(r"hash: +0x(\w+)", function)]
        if len(hashes) >= 3:
            _, before, block, *_ = hashes
            evidence[int(function.split()[0][1:])] = Evidence(block >> 16 & 0xffff, before >> 56,
                                                              block >> 32 & 0xffff)
    return evidence


def words_of(sample: Instruction) -> list[str]:
    """The printed text, without a marker such as {vex}."""
    return re.sub(r"^\{\w+\}", "", sample.text).split()


def mnemonic_candidates(sample: Instruction) -> Iterator[str]:
    yield "JMP"  # any conditional branch
    for whole in "".join(words_of(sample)), sample.name.lower():  # the text may be an alias
        yield from (whole[:size] for size in range(len(whole) + 1))
    if len(sample.code) == 4:
        yield f"hint#{int.from_bytes(sample.code, 'little') >> 5 & 127}"


def mnemonic(sample: Instruction, seen: Evidence | None) -> str:
    if seen is None:  # BOLT hashes no function with this instruction
        return words_of(sample)[0]
    for candidate in mnemonic_candidates(sample):
        loose = xxh3(candidate.encode())
        if (loose & 0xffff, fold(loose)) == (seen.loose, seen.folded):
            return candidate
    raise RuntimeError(f"no mnemonic fits {sample}")


def learn_mnemonics(target: Target, samples: Sequence[Instruction]) -> dict[str, str]:
    """The mnemonic of each sample's opcode. It is empty for nops and direct jumps."""
    evidence = block_hashes(target, [sample.code for sample in samples])
    return {sample.name: mnemonic(sample, seen) for sample, seen in zip(samples, evidence)}


def full_hash(block: Sequence[Instruction], numbers: dict[str, int]) -> int:
    def operand(value: Value) -> bytes:
        if value == SYMBOL:
            return b""
        number = numbers[value] if isinstance(value, str) else value
        return (number % 2**64).to_bytes(8, "little").rstrip(b"\0") or b"\0"

    return xxh3(b"".join(sample.name.encode() + b"".join(map(operand, sample.operands))
                         for sample in block)) & 0xffff


def registers_of(sample: Instruction) -> set[str]:
    return {value for value in sample.operands if isinstance(value, str)} - {"", SYMBOL}


def plan(samples: Iterable[Instruction]) -> dict[str, Instruction]:
    """Gives each register a sample whose other registers all come before it."""
    chosen: dict[str, Instruction] = {}
    waiting = [(registers_of(sample), sample) for sample in samples]
    while waiting:
        count = len(chosen)
        for registers, sample in waiting:
            unknown = [register for register in registers if register not in chosen]
            if len(unknown) == 1:
                chosen[unknown[0]] = sample
        waiting = [item for item in waiting if not item[0] <= chosen.keys()]
        if waiting and len(chosen) == count:
            raise RuntimeError(f"no sample isolates the registers of {waiting[0][1]}")
    return chosen


def learn_registers(target: Target, samples: Iterable[Instruction]) -> dict[str, int]:
    """LLVM's number for each register in `samples`, none of which may branch."""
    chosen = plan(samples)
    # One hash has only 16 bits, so a second block, with a nop in front, confirms it.
    nop, = disassemble(target, [target.nop])
    assert nop
    evidence = block_hashes(target, [prefix + sample.code for sample in chosen.values()
                                     for prefix in (b"", nop.code)])
    numbers = {"": 0}
    for (register, sample), alone, behind in zip(chosen.items(), evidence[::2], evidence[1::2]):
        for numbers[register] in range(1, MAX_REGISTER):
            if (alone and alone.full == full_hash([sample], numbers)
                    and behind and behind.full == full_hash([nop, sample], numbers)):
                break
        else:
            raise RuntimeError(f"no number for {register} fits {sample}")
    return numbers
