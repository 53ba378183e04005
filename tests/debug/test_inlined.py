"""A call that the optimizer has inlined or promoted still shows, and stops, as a call."""
import re
from pathlib import Path

import pytest

from debuggers import core_in_gdb, count, crash_in_lldb, every_line, frames, gdb, hits, stacks
from harness import PROGRAMS, compile_program, hotweld, run

CALLERS, CALLEES = PROGRAMS / "callers.c", PROGRAMS / "callees.c"


def build(compiler, *flags):
    compile_program("before", CALLERS, CALLEES, "-g", *flags, compiler=compiler, relocations=False)
    said = hotweld("optimize", "before", "-p", count("before"), "-o", "welded").stderr
    assert "DWARF" not in said and re.search(r"inlined [5-9] calls, and made 1", said), said


def crash(program):
    """gdb adds the value on entry to an argument only in a real frame."""
    return re.sub(r"(?<==)\w+@entry=|, \w+@entry=\w+|/\S*/", "", core_in_gdb(program))


@pytest.mark.parametrize("compiler, flags", [
    ("gcc", []), ("gcc", ["-gsplit-dwarf"]), ("clang-22", []),
], ids=str)
def test_breakpoints_and_a_crash(compiler, flags):
    build(compiler, *flags)
    places = every_line(CALLERS) + every_line(CALLEES)
    places += ["twice", "fetch", "guarded", "on_stack", "usual", "unusual", "tick"]
    assert hits("welded", places) == hits("before", places)
    assert re.search(r"fetch \(cell=0x0, factor=13\).*work \(round=13\)", crash("before"), re.S)
    assert crash("welded") == crash("before")
    assert re.search(r"(?m)^work \+", gdb("welded", "run", "info symbol $pc", arguments=["1"]))


def test_lldb_and_symbolizers():
    build("gcc")
    before, after = (re.findall(r"frame #\d: +(\w+)\(.* at (\S+)", crash_in_lldb(name))[:4]
                     for name in ("before", "welded"))
    assert after == before and len(before) == 4
    for tool in ("addr2line", "eu-addr2line", "llvm-symbolizer-22"):
        assert any(re.match(r"twice\b.*callees.c:8.*fetch.*callees.c:13.*work.*callers.c:12",
                            stack, re.S) for stack in stacks("welded", tool, ["work"])), tool


def test_the_ways_out_of_inlined_code():
    build("gcc")
    commands = ["break puts", "break printf", "break unusual", "run", "bt", "continue", "bt"]
    before, after = (frames(gdb(name, *commands)) for name in ("before", "welded"))
    assert after == before != []


@pytest.mark.parametrize("compiler, flags", [
    ("gcc", []), ("clang-22", ["-gdwarf-4"]),
], ids=str)
def test_arguments_that_were_overwritten_or_are_on_the_stack(compiler, flags):
    Path("spend.c").write_text("""
        __attribute__((noinline)) long spend(long spent, volatile long *cell, long c, long d,
                                             long e, long f, long stacked) {
            __asm__ volatile("inc %0" : "=D"(c) : "0"(spent + c + d + e + f));
            return *cell + c;
        }""")
    Path("main.c").write_text("""long spend(long, volatile long *, long, long, long, long, long);
        long *volatile cell = &(long){0};
        int main(int argc, char **argv) {
            __asm__ volatile(".fill 5000, 8, 0x841f0f");
            for (long round = 0; round < 40; round++) {
                cell = (long *[]){cell, 0}[(argc > 1) & (round == 13)];
                spend(round + 100, cell, 3, 4, 5, 6, round * 7);
            }
        }""")
    compile_program("before", "main.c", "spend.c", "-g", *flags, compiler=compiler)
    assert "inlined 1 call" in hotweld("optimize", "before", "-p", count("before"),
                                       "-o", "welded").stderr
    expected = crash("before")
    assert re.search(r"spend \(spent=113, .*stacked=91\)", expected), expected
    assert crash("welded") == expected


def test_a_separate_debug_file_has_them():
    build("gcc")
    run("strip", "before", "-o", "bare")
    hotweld("optimize", "bare", "--debug-file", "before", "-p", "counts", "-o", "welded")
    assert hits("welded", ["fetch", "tick"]) == {"fetch": 40, "tick": 40}
    assert "inlined into frame" in gdb("welded", "break fetch", "run", "info frame")


def inline_all(main, callees, *flags, compiler="gcc"):
    """Builds and optimizes two files, and returns all their lines."""
    Path("main.c").write_text(main.replace("LARGE", '__asm__ volatile(".fill 5000, 8, 0x841f0f")'))
    Path("leaves.c").write_text(callees)
    compile_program("before", "main.c", "leaves.c", "-g", *flags, compiler=compiler)
    said = hotweld("optimize", "before", "-p", count("before"), "-o", "welded").stderr
    assert re.search("inlined [1-9]", said), said
    return every_line(Path("main.c")) + every_line(Path("leaves.c"))


@pytest.mark.parametrize("compiler", ["gcc", "clang-22"])
def test_lines_that_have_no_instruction_left(compiler):
    places = inline_all("""void tick(void), tock(int), pass_on(int);
        __attribute__((noinline)) int work(int round) {
            tock(round);
            tick();
            tick();
            pass_on(round);
            return round;
        }
        int (*volatile worker)(int) = work;
        int main(void) {
            LARGE;
            for (int round = 0; round < 40; round++) worker(round);
        }
        """, """volatile int sink;
        void tick(void) { sink++; }
        __attribute__((noinline)) void tock(int n) {
            if (n > 99)
                sink = n;
        }
        void pass_on(int n) {
            if (n > 99)
                sink--;
            tock(n);
        }
        """, compiler=compiler)
    expected = hits("before", places)
    assert [expected[f"main.c:{line}"] for line in (3, 4, 5, 6)] == [40] * 4
    assert hits("welded", places) == expected


def test_an_argument_that_was_passed_on_has_its_value_on_entry():
    inline_all("""long look(long passed, long changed, long *cell);
        long *volatile cell = &(long){0};
        __attribute__((noinline)) long work(long first, long second) {
            return look(second, first + 1, cell) + 1;
        }
        int main(int argc, char **argv) {
            LARGE;
            for (long round = 0; round < 40; round++) {
                cell = (long *[]){cell, 0}[(argc > 1) & (round == 13)];
                __asm__ volatile(".fill 64, 1, 0xf8");
                work(round, 7);
            }
        }""", """long look(long passed, long changed, long *cell) {
            return *(volatile long *)cell + passed * changed;
        }""", "-fno-ipa-cp")
    before, after = (re.search(r"#0 +look \((.*), cell", core_in_gdb(name))[1]
                     for name in ("before", "welded"))
    assert before == "passed=passed@entry=7, changed=changed@entry=14"
    assert after == "passed=passed@entry=7, changed=14"
