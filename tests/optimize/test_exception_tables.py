"""Exception tables that only their own personality routine or the dynamic linker understands."""
from pathlib import Path

import pytest

from elffile import Elf
from harness import PROGRAMS, compile_program, hotweld, run, symbols

CLEANUP = r"""
    #include <setjmp.h>
    #include <stdio.h>
    void tiny_raise(jmp_buf handler);
    static jmp_buf handler;
    static void release(int *amount) { printf("released %d\n", *amount); }
    __attribute__((noipa)) void step(int round) { if (round == 2) tiny_raise(handler); }
    __attribute__((noipa)) void guarded(int round) {
        int amount __attribute__((cleanup(release))) = round;
        step(round);
    }
    int main(void) { if (!setjmp(handler)) for (int round = 0;; round++) guarded(round); }
"""

CATCH = r"""
    #include <cstdio>
    #include <stdexcept>
    __attribute__((noipa)) void step(int n) {
        if (n) throw std::out_of_range("range"); else throw std::invalid_argument("argument");
    }
    extern "C" __attribute__((noipa)) int guarded(int n) {
        try { step(n); }
        catch (const std::out_of_range &) { return 1; }
        catch (const std::invalid_argument &) { return 2; }
        return 0;
    }
    int main() { std::printf("%d %d\n", guarded(0), guarded(1)); }
"""


def move_entry_of_guarded(program):
    """The landing pads stay in the original."""
    Path("p.fdata").write_text("0 [unknown] 0 1 guarded 0 0 100\n0 [unknown] 0 1 main 0 0 1\n")
    hotweld("optimize", program, "-p", "p.fdata", "-o", "fast")
    assert run("./fast").stdout == run(f"./{program}").stdout
    return "guarded.org.0" in symbols("fast")


def test_a_personality_that_knows_one_encoding():
    Path("main.c").write_text(CLEANUP)
    run("gcc", "-O2", "-fexceptions", "-fno-reorder-blocks-and-partition", "-S", "main.c")
    text = Path("main.s").read_text()
    Path("main.s").write_text(text.replace("__gcc_personality_v0", "tiny_personality"))
    assert move_entry_of_guarded(compile_program("app", "main.s", PROGRAMS / "own_personality.c"))
    assert "released 2" in run("./fast").stdout
    assert ".hotweld.landing_pads" in Elf("fast").sections


@pytest.mark.parametrize("flags, moves", [
    ([], True),
    (["-fno-pic", "-no-pie"], True),
    (["-fno-pic", "-no-pie", "-mcmodel=large"], True),
    (["-fno-pic", "-no-pie", "-mcmodel=large", "-Wl,-z,nocopyreloc"], False),
])
def test_types_keep_their_encoding_and_their_relocations(flags, moves):
    Path("main.cpp").write_text(CATCH)
    program = compile_program("app", "main.cpp", "-fno-reorder-blocks-and-partition", *flags,
                              compiler="g++", relocations=False)
    assert move_entry_of_guarded(program) == moves
    assert run("./fast").stdout == "2 1\n"
    if moves:
        old, new = Elf(program), Elf("fast")
        assert new.contents(".hotweld.except_table")[:2] in old.contents(".gcc_except_table")
