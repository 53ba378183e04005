"""Debuggers, symbolizers and profilers say of an output what they say of its input."""
import re
from pathlib import Path

import pytest

from debuggers import (C, CRASH, CXX, core_in_gdb, count, crash_in_gdb, crash_in_lldb, debuggee,
                       every_line, frames, gdb, hits, hits_in_lldb, marked_lines, stacks, weld)
from elffile import Elf
from harness import compile_program, hotweld, run, symbols

FUNCTIONS = {C: ["weigh", "step", "by_tail_call", "with_array", "scaled", "main"],
             CXX: ["shop::Item::cost", "shop::Cart<long>::add"]}


def test_a_core_shows_the_same_frames_lines_and_values():
    expected = core_in_gdb(debuggee())
    assert re.search(r"#0 +weigh \(factor=13,.*#1 +step .*round=13.*#2 +by_tail_call "
                     r".*points = {{x = 1, y = 13}", expected, re.S)
    assert core_in_gdb(weld("before")) == expected


@pytest.mark.parametrize("compiler, flags, seed", [
    ("gcc", [], None), ("gcc", [], 1), ("gcc", ["-O0", "-gdwarf64"], None), ("clang-22", [], None),
    ("g++", [], None),
], ids=str)
def test_every_breakpoint_is_hit_as_often(compiler, flags, seed):
    source = CXX if "++" in compiler else C
    places = every_line(source) + FUNCTIONS[source]
    expected = hits(debuggee(*flags, compiler=compiler), places)
    assert all(expected[name] for name in FUNCTIONS[source])
    assert hits(weld("before", seed=seed), places) == expected


def test_a_line_whose_jump_was_dropped_keeps_its_breakpoint():
    source = Path("lone.c")
    source.write_text("""volatile int sink;
        int main(void) {
            for (int i = 0; i < 50; i++) {
                if (i > 0) {
                    sink = i;
                    continue; // dropped
                }
                sink = 0;
            }
        }""")
    places = every_line(source)
    expected = hits(compile_program("before", source, "-g", "-O0"), places)
    assert expected[marked_lines(source, "dropped")[0]] == 49
    assert hits(weld("before"), places) == expected


def test_a_label_that_stays_behind_is_no_variable():
    Path("label.c").write_text("""int puts(const char *);
        static inline int get(int *cell, int round) {
            if (round == 7) goto rare;
            return *cell;
        rare:
            return puts("rare");
        }
        int *volatile cell = &(int){0};
        __attribute__((noipa)) int work(int round) { return get(cell, round) + 1; }
        int main(int argc, char **argv) {
            for (int round = 0; round < 20; round++) {
                cell = argc > 1 && round == 13 ? 0 : cell;
                work(round);
            }
        }""")
    expected = crash_in_gdb(compile_program("before", "label.c", "-g"))
    assert "get (round=13" in expected and crash_in_gdb(weld("before")) == expected


def test_a_call_site_that_gcc_has_left_in_an_abstract_function():
    source = Path("sites.c")
    source.write_text("""volatile int sink;
        __attribute__((noinline)) int leaf(int n) { return sink += n; }
        int retry(int n) {
            for (;;) {
                int status = leaf(n);
                if (status % 3 == 0) return status;
                n = status % 7 + 1;
            }
        }
        int main(void) { for (int i = 0; i < 50; i++) retry(i); }""")
    entries = run("readelf", "-wi", compile_program("before", source, "-g")).stdout
    assert re.search(r"DW_AT_inline(.*\n(?! <1>))*.*DW_TAG_call_site", entries)
    assert hits(weld("before"), ["leaf", "retry"]) == hits("before", ["leaf", "retry"])


def test_lldb():
    places = marked_lines(C, "in_inlined", "cold_line") + ["step", "scaled"]
    program = debuggee()
    expected = crash_in_lldb(program), hits_in_lldb(program, places)
    assert "weigh" in expected[0] and expected[1]["scaled"] == 20
    assert (crash_in_lldb(weld(program)), hits_in_lldb("welded", places)) == expected


def test_a_function_can_be_called_in_gdb_whose_entry_is_a_detour():
    weld(debuggee())
    assert "jmp" in gdb("welded", f"x/i {symbols('welded')['scaled.org.0']}")
    assert "= 126" in gdb("welded", "break main", "run", "print scaled(3)")


@pytest.mark.parametrize("compiler", ["gcc", "clang-22"])
def test_symbolizers(compiler):
    # In clang's output, addr2line reads no DWARF 5, and eu-addr2line needs .debug_aranges.
    program = debuggee(*["-gdwarf-4", "-gdwarf-aranges"] * ("clang" in compiler), compiler=compiler)
    weld(program)
    for tool in ("addr2line", "eu-addr2line", "llvm-symbolizer-22"):
        before, after = (stacks(file, tool, ["step", "scaled"]) for file in (program, "welded"))
        assert set(after) <= set(before), tool
        assert any("weigh" in stack for stack in after), tool


def test_aarch64():
    program = debuggee(compiler="aarch64-linux-gnu-gcc")
    before, after = (stacks(file, "llvm-symbolizer-22", ["step", "scaled"], "aarch64-linux-gnu-")
                     for file in (program, weld(program, seed=2)))
    assert set(after) <= set(before) and any("weigh" in stack for stack in after)


def test_perf_shows_the_lines_of_a_copy():
    Path("spin.c").write_text("""int main(int argc, char **argv) {
        volatile long cell = 0, n = argc > 1 ? 100000000 : 3;
        do cell += n; while (--n);
    }""")
    compile_program("before", "spin.c", "-g")
    hotweld("optimize", "before", "-p", count("before"), "-o", "welded")
    run("perf", "record", "-N", "-e", "cpu-clock:u", "-F200", "-o", "data", "./welded", "long")
    report = run("perf", "report", "-i", "data", "--stdio", "-q", "--dsos=welded",
                 "--sort=sym,srcline").stdout
    assert report.split()[2:4] == ["main", "spin.c:3"]


def test_valgrind_shows_inlined_frames_from_a_debug_file():
    run("strip", debuggee(), "-o", "bare")
    hotweld("optimize", "bare", "--debug-file", "before", "-p", count("before"), "-o", "welded")
    said = run("valgrind", "-q", "./welded", CRASH, status=None).stderr
    assert re.findall(r"0x\w+: (.*)", said)[:2] == ["weigh (debuggee.c:21)", "step (debuggee.c:29)"]


def test_mini_debug_info_keeps_the_name_of_its_section():
    Path("mini").write_bytes(b"\0")
    run("objcopy", "--add-section", ".gnu_debugdata=mini", debuggee())
    assert Elf(weld("before")).sections[".text"].address == Elf("before").sections[".text"].address


def test_a_program_that_counts():
    places = every_line(C) + FUNCTIONS[C]
    expected = hits(debuggee("-O0"), places), crash_in_gdb("before")
    hotweld("instrument", "before", "-o", "counts", "--counts", Path("fdata").absolute())
    assert (hits("counts", places), crash_in_gdb("counts")) == expected


@pytest.mark.parametrize("compiler, flags", [("gcc", ["-O0"]), ("clang-22", ["-Oz"])], ids=str)
def test_a_body_that_begins_with_a_loop_whose_head_has_moved(compiler, flags):
    source = Path("machine.c")
    source.write_text("""volatile int sink;
        __attribute__((noipa, noinline)) void note(int n) { sink = n; }
        __attribute__((noipa, noinline)) int run(volatile int *left) {
        again:
            if (--*left % 8 == 0) {
                if (*left <= 0) return sink;
                note(1);
            }
            note(2);
            note(3);
            goto again;
        }
        int main(void) { for (int i = 0; i < 3; i++) run(&(int){40}); }""")
    places = every_line(source)[5:10]
    program = compile_program("before", source, "-g", "-w", *flags, compiler=compiler)
    expected = hits(program, places)
    assert expected["machine.c:9"] == 117
    assert hits(weld(program, seed=4), places) == expected
    assert "= 40" in gdb("welded", "break run", "run", "print *left")


def test_values_from_the_caller_in_a_cold_part():
    """`middle` has a hot tail call and a cold crash. `leaf` loses its last parameter."""
    Path("cold.c").write_text("""volatile long sink;
        long *volatile nowhere;
        __attribute__((noipa)) void clobber(long a, long b) { sink += a + b; }
        static __attribute__((noinline)) void leaf(long n, long unused) { clobber(n, 1); sink++; }
        __attribute__((noipa)) void middle(long round, long crashes) {
            clobber(round, 2);
            if (crashes) sink = *nowhere;
            clobber(3, 4);
        }
        __attribute__((noipa)) void outer(long round, long crashes) { middle(round, crashes); }
        int main(int argc, char **argv) {
            for (long round = 0; round < 20; round++) {
                leaf(round, round + 50);
                outer(round, (argc > 1) & (round == 13));
            }
        }""")
    compile_program("before", "cold.c", "-g")
    commands = ["tbreak leaf", "run", "bt", "continue", "bt", "info symbol $pc"]
    before, after = (gdb(name, *commands, arguments=["1"]) for name in ("before", weld("before")))
    assert re.search(r"unused=50.*middle \(round=round@entry=13.*outer", before, re.S), before
    assert "in section .hotweld.org.text" in after
    assert frames(after) == frames(before)


def test_a_block_that_has_no_line_keeps_the_line_before_it():
    Path("zero.c").write_text("""volatile int sink, *volatile nowhere;
        __attribute__((noinline)) void crash(volatile int n) { *nowhere = n; }
        int main(int argc, char **argv) {
            if (argc > 1) {
                sink = 1;
                crash(1);
            } else {
                sink = sink + 2;
                crash(2);
            }
            return sink;
        }""")
    compile_program("before", "zero.c", "-g", "-Os", compiler="clang-22")
    expected = frames(gdb("before", "run", "bt"))
    assert expected[1].endswith("zero.c:8")
    assert frames(gdb(weld("before", seed=1), "run", "bt")) == expected
