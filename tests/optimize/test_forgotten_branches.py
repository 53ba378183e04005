"""The forms that branches get in a program with more of them than the CPU remembers."""
import re

import pytest

from harness import assemble, hotweld, run, symbols

# The side cannot fall through to the join, because the likelier way does.
SUBJECT = """
    func {0}; test %edi, %edi
        {0}_fork: jz {0}_side
        inc %eax
        {0}_join: call shared@PLT
        {0}_alone: call {0}_own@PLT
        ret
        {0}_side: test %esi, %esi
        {0}_back: jz {0}_join
        ud2
    end {0}
"""


def optimize(crowd):
    """A library with a function that runs seldom, one that runs often, and `crowd` in between."""
    library = assemble("input.so", SUBJECT.format("seldom") + SUBJECT.format("often") + "".join(
        f"local f{i}; mov $1, %eax; ret; end f{i}\n" for i in range(crowd)), "-shared")
    at = symbols(library)
    entries = dict((name, int(address, 16)) for address, name in re.findall(
        r"(\w+) <(\w+)@plt>:", run("objdump", "-d", "-j", ".plt", library).stdout))
    lines = [f"B X:0 {at[f'f{i}']:x} 100 0" for i in range(crowd)]
    for name, count in ("seldom", 10), ("often", 100000):
        fork, side, back, join, alone = (at[f"{name}_{label}"]
                                         for label in ("fork", "side", "back", "join", "alone"))
        lines += [f"T X:0 {at[name]:x} {alone:x} {2 * count}",
                  f"T X:0 {at[name]:x} {fork:x} {count}",
                  f"T {fork:x} {side:x} {back:x} {count}",
                  f"T {back:x} {join:x} {alone:x} {count}",
                  f"B {join:x} {entries['shared']:x} {3 * count} 0",
                  f"B {alone:x} {entries[name + '_own']:x} {3 * count} 0"]
    hotweld("optimize", library, "-p", "-", "-o", "fast.so", input="\n".join(lines))


def transfers(function):
    text = run("objdump", "--no-show-raw-insn", f"--disassemble={function}", "fast.so").stdout
    return [name + "*" * (target[0] == "*")
            for name, target in re.findall(r"\t(j\w+|call) +(\S+)", text)]


@pytest.mark.parametrize("crowd, seldom", [
    (100, ["je", "call*", "call*", "je", "jmp"]),
    (9000, ["je", "call", "call*", "jne", "jmp"]),
])
def test_what_is_forgotten_is_neither_a_taken_branch_nor_an_indirect_call(crowd, seldom):
    optimize(crowd)
    assert transfers("seldom") == seldom
    assert transfers("often") == ["je", "call*", "call*", "je", "jmp"]
