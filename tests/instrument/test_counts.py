"""The counts are those of the CPU itself, and every reader of fdata takes them."""
import collections
import re
from pathlib import Path

import pytest

from counting import edges, entries, instrument
from harness import PROGRAMS, assemble, compile_program, hotweld, lines, run, symbols

FIXED = ["-fno-pie", "-no-pie"]


def build(*flags, compiler="g++", relocations=False):
    return compile_program("program", PROGRAMS / "stepped.cpp", "-w", "-Wl,-z,now", *flags,
                           compiler=compiler, relocations=relocations).absolute()


def instructions(program):
    """Maps the address of each instruction to its function, its offset there, and its kind."""
    found = {}
    listing = run("objdump", "-d", "--no-show-raw-insn", program).stdout
    for start, name, body in re.findall(r"^(\w+) <(subject_\S+)>:\n(.*?)\n\n", listing,
                                        re.M | re.S):
        for address, kind in re.findall(r"^ *(\w+):\t(?:notrack |bnd |addr32 )?(\w+)", body, re.M):
            found[int(address, 16)] = (name, int(address, 16) - int(start, 16), kind)
    return found


def stepped_edges(program):
    """The taken transfers, and all that may be a fall-through. Any other code is one place."""
    code, base = instructions(program), symbols(program)["sink"]
    before = dict(zip(sorted(code)[1:], sorted(code)))
    taken, fallen = collections.Counter(), collections.Counter()
    for line in run(program, "step").stdout.splitlines():
        source, target, count = map(int, line.split())
        source, target = source + base, target + base
        here, there = (code.get(address, (None, 0, "")) for address in (source, target))
        if before.get(target) == source and here[2] != "jmp":
            fallen[here[:2] + there[:2]] += count
        elif here[2] == "call" or here[2].startswith("j") or there[0] and there[1] == 0:
            taken[here[:2] + there[:2]] += count
        elif there[0]:  # a return, or the arrival of an exception
            fallen[code[before[target]][:2] + there[:2]] += count
            fallen[(None, 0) + there[:2]] += count
    return taken, fallen


def counted_edges(path, name_of=lambda name: name):
    counts = collections.Counter()
    for (source, start, target, end), count in edges(path).items():
        places = [(name, offset) if str(name).startswith("subject_") else (None, 0)
                  for name, offset in ((name_of(source), start), (name_of(target), end))]
        counts[places[0] + places[1]] += count
    del counts[None, 0, None, 0]
    return counts


@pytest.mark.parametrize("compiler, flags", [
    ("g++", ["-O2", "-fcf-protection", "-fno-plt"]),
    ("g++", ["-O0", "-static"]),
    ("clang++-22", ["-O2", *FIXED, "-fuse-ld=lld"]),
], ids=lambda value: value if isinstance(value, str) else " ".join(value))
def test_each_edge_has_the_count_that_stepping_finds(compiler, flags):
    program = build(*flags, compiler=compiler)
    taken, fallen = stepped_edges(program)
    assert len(taken) > 50
    run(instrument(program))
    counted = counted_edges("counts")
    assert {edge: counted[edge] for edge in taken} == taken
    rest = {edge: count for edge, count in counted.items() if edge not in taken}
    assert len(rest) > 10 and rest == {edge: fallen[edge] for edge in rest}
    assert any(source is None and offset for source, _, _, offset in rest)  # the landing pad

    Path("counts").unlink()
    run("strip", program, "-o", "bare")
    run(instrument("bare"))
    names = {f"__BOLT_FDE_FUNCat{address:x}": name for name, address in symbols(program).items()}
    stripped = counted_edges("counts", names.get)
    assert {edge: stripped[edge] for edge in taken} == taken


def test_bolt_and_hotweld_take_the_counts():
    program = build(relocations=True)
    run(instrument(program))
    Path("merged").write_text(run("merge-fdata-22", "counts", "counts").stdout)
    assert entries("merged")["subject_round"] == 24
    for profile in ("counts", "merged"):
        said = run("llvm-bolt-22", program, "-data", profile, "-o", "bolted", "-print-cfg",
                   "-print-only=subject_round")
        assert "invalid" not in said.stdout + said.stderr
    assert re.search(r"Exec Count *: 24\b", said.stdout)
    assert "remapped" not in hotweld("optimize", program, "-p", "counts", "-o", "fast").stderr
    run("./fast")


def test_names_that_fdata_has_to_escape():
    program = assemble("program", r"""
        .type "a b", @function; "a b": ret; .size "a b", 1
        func driver; call "a b"; xor %edi, %edi; mov $60, %eax; syscall; end driver
    """, "-Wl,-e,driver")
    for _ in range(2):
        run(instrument(program))
    assert r"1 driver 0 1 a\ b/1 0 0 2" in lines("counts")


def test_an_interpreter_with_every_pair_of_instructions():
    cases = range(96)
    Path("main.c").write_text("""
        volatile int sink;
        int main(void) {
            static void *const labels[] = {%s &&stop};
            static unsigned char code[2 * 96 * 96 + 1] = {[2 * 96 * 96] = 96};
            for (int i = 0; i < 96 * 96; i++) code[2 * i] = i / 96, code[2 * i + 1] = i %% 96;
            unsigned char *next = code;
            goto *labels[*next++];
            %s
            stop: return 0;
        }""" % ("".join(f"&&l{n}, " for n in cases),
                "".join(f"l{n}: sink += {n}; goto *labels[*next++];\n" for n in cases)))
    program = compile_program("program", "main.c", "-fno-crossjumping", "-fno-gcse")
    assert run(instrument(program)).stderr == ""
    main = symbols(program)["main"]
    jumps = {int(address, 16) - main for address in re.findall(
        r"(\w+):\tjmp +\*%", run("objdump", "-d", "--no-show-raw-insn", program).stdout)}
    counts = [count for (name, offset, _, _), count in edges("counts").items()
              if name == "main" and offset in jumps]
    assert len(counts) > 96 * 96 and sum(counts) == 2 * 96 * 96 + 1
