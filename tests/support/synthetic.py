"""Profiles made up from a disassembly, which reach every instruction of a program."""
import collections
import random
import re
from pathlib import Path

from harness import PROGRAMS, compile_program, run

Insn = collections.namedtuple("Insn", "address mnemonic target")
LINE = re.compile(r"\s+([0-9a-f]+):\s+(?:(?:notrack|bnd|rep)\s+)?(\S+)"
                  r"(?:\s[^#/]*?0x([0-9a-f]+) <)?")
DIRECT = re.compile(r"j\w+|callq|b|bl|b\.\w+|cb\w+|tbn?z")
RETURN = re.compile(r"retq?")


def shapes(out, *flags, compiler="g++", relocations=True):
    return compile_program(out, PROGRAMS / "shapes.cpp", *flags, compiler=compiler,
                           relocations=relocations)


def disassemble(binary, *flags):
    """The instructions of each symbol in the code. `flags` are llvm-objdump's."""
    functions = []
    listing = run("llvm-objdump-22", "-d", "--no-show-raw-insn", *flags, binary).stdout
    for line in listing.splitlines():
        if line.endswith(">:"):
            functions.append([])
        elif found := LINE.match(line):
            direct = found[3] and DIRECT.fullmatch(found[2])
            functions[-1].append(Insn(int(found[1], 16), found[2], direct and int(found[3], 16)))
    return [insns for insns in functions if insns]


def exhaustive_profile(binary, path="all.preagg"):
    """One step over each instruction, each direct branch taken, and a return to after each call."""
    records = []
    for insns in disassemble(binary):
        records.append(f"T X:0 {insns[0].address:x} {insns[0].address:x} 3")
        for insn, following in zip(insns, insns[1:]):
            records.append(f"F {insn.address:x} {following.address:x} 1")
            if insn.mnemonic in ("callq", "bl", "blr"):
                records.append(f"f {following.address:x} {following.address:x} 100")
        records += [f"B {insn.address:x} {insn.target:x} 10 2" for insn in insns if insn.target]
    Path(path).write_text("\n".join(records) + "\n")
    return path


def random_profile(binary, seed, path="random.preagg", count=3000):
    """Traces that start with a real branch; a fifth end backwards or in another function."""
    rng = random.Random(seed)
    functions = disassemble(binary)
    addresses = [insn.address for insns in functions for insn in insns]
    index = {address: i for i, address in enumerate(addresses)}
    branches = [insn for insns in functions for insn in insns
                if insn.target in index or RETURN.fullmatch(insn.mnemonic)]
    indirect = [insn.address for insns in functions for insn in insns if insn.mnemonic == "jmpq"]
    records = []
    for insn in rng.choices(branches, k=count):
        start = insn.target or rng.choice(addresses)
        length = rng.randrange(12) if rng.random() < 0.8 else rng.randrange(-20, 200)
        end = addresses[min(max(index[start] + length, 0), len(addresses) - 1)]
        end = next((at for at in indirect if start <= at < end), end)  # a CPU records those
        records.append(f"T {insn.address:x} {start:x} {end:x} {rng.randint(1, 99)}")
    Path(path).write_text("\n".join(records) + "\n")
    return path


def traces_of_all_code(binary):
    """Pre-aggregated text for all of .text, in which no two steps or branches count the same."""
    insns = [insn for function in disassemble(binary, "-j", ".text") for insn in function]
    text = ""
    for count, (insn, following) in enumerate(zip(insns, insns[1:]), 1):
        text += f"F {insn.address:x} {following.address:x} {count}\n"
        if insn.target:
            text += f"B {insn.address:x} {insn.target:x} {count} {count // 3}\n"
    return text
