"""Instrumented AArch64 files."""
import re
from collections import Counter
from pathlib import Path

import pytest

from arm import (COMPILERS, GCC, GXX, MARKED_FOR_BTI, PROTECTED, QEMU, bare_program, machine,
                 result, taken, trace)
from counting import edges, entries, instrument
from harness import PROGRAMS, compile_program, hotweld, run, symbols


@pytest.mark.parametrize("compiler", COMPILERS)
def test_each_taken_branch_is_counted_exactly(compiler):
    program = machine(compiler, PROTECTED)
    said = hotweld("instrument", program, "-o", "counting", "--counts", "counts").stderr
    assert result("counting") == result(program) and "may lose" not in said
    at = symbols(program)
    counted = {(at[source] + here, at[target] + there): count
               for (source, here, target, there), count in edges("counts").items()
               if source and target}
    returns = set(re.findall(r"(\w+):\tret", run("aarch64-linux-gnu-objdump", "-d",
                                                 "--no-show-raw-insn", program).stdout))
    expected = Counter(edge for edge in taken(trace(program)) if f"{edge[0]:x}" not in returns)
    assert len(expected) > 30
    assert {edge: count for edge, count in counted.items() if edge[1] != edge[0] + 4} == expected


def test_probes_keep_registers_flags_and_landings():
    program = bare_program(MARKED_FOR_BTI + """
        func leaf
            paciasp
            .irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,17,18; mov x\\n, \\n + 100; .endr
            cmp x0, x1
            b.eq 1f
            adr x16, sum; br x16
        1:  brk 0
        end leaf
        func sum
            bti c
            cinc x0, x0, lt
            .irp n, 1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,17,18; add x0, x\\n, x0, lsl 1; .endr
            autiasp; ret
        end sum
        func main; str x30, [sp, -16]!; adr x2, leaf; blr x2; ldr x30, [sp], 16; ret; end main""")
    assert result(instrument(program)) == result(program)
    assert (entries("counts")["leaf"], entries("counts")["sum"]) == (1, 1)


def test_threads_in_a_library():
    Path("library.c").write_text("int step(int x) { return x + 1; }")
    Path("main.c").write_text("""
        #include <pthread.h>
        int step(int);
        void *work(void *unused) { for (int i = 0; i < 50000;) i = step(i); return unused; }
        int main(void) {
            pthread_t threads[4];
            for (int i = 0; i < 4; i++) pthread_create(threads + i, 0, work, 0);
            for (int i = 0; i < 4; i++) pthread_join(threads[i], 0);
        }""")
    instrument(compile_program("input.so", "library.c", "-shared", "-fPIC", compiler=GCC),
               out="libstep.so")
    compile_program("program", "main.c", "-L.", "-lstep", "-Wl,-rpath,$ORIGIN", compiler=GCC)
    run(*QEMU, "program")
    assert entries("counts")["step"] == 200000


def test_exceptions_and_the_way_to_an_optimized_program():
    program = compile_program("program", PROGRAMS / "exceptions.cpp", "-std=c++14", "-w", PROTECTED,
                              compiler=GXX)
    expected = run(*QEMU, program).stdout
    assert run(*QEMU, instrument(program)).stdout == expected
    assert entries("counts")["main"] == 1
    hotweld("optimize", program, "-p", "counts", "-o", "fast")
    assert run(*QEMU, "fast").stdout == expected
