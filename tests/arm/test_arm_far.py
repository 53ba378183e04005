"""Programs in which a jump does not reach from the input's code to the new code."""
import re
from pathlib import Path

import pytest

from arm import (COMPILERS, FAR, GCC, GXX, MARKED_FOR_BTI, MARKED_FOR_GCS, PROTECTED, QEMU,
                 arrivals, bare_program, listing, machine, optimize, profile, result, shuffle,
                 trace)
from counting import edges, instrument
from harness import PROGRAMS, compile_program, refusal, run, symbols

MARKS = pytest.mark.parametrize("marks", ["", MARKED_FOR_BTI, MARKED_FOR_GCS],
                                ids=["plain", "bti", "gcs"])

# Every temporary is in use across the loop, its calls and its rare paths, which lead to a block
# with a free register, to one with none, to a call, and to a tail call.
BUSY = """
    func rare; add x16, x16, x17; add x17, x17, 1; ret; end rare
    func last; mov x9, 3; madd x0, x1, x9, x16; ret; end last
    func step; add x17, x17, x16; eor x16, x16, x0; ret; end step
    func main
        stp x19, x30, [sp, -16]!
        adrp x0, rounds; ldr x0, [x0, :lo12:rounds]
        mov x1, 1
        .irp n, 2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17; mov x\\n, \\n; .endr
    1:  cmp x0, 5; b.eq 5f
    2:  cmp x0, 6; b.eq 6f
    3:  cmp x0, 7; b.eq 7f
    4:  bl step
        subs x0, x0, 1; b.ne 1b
        .irp n, 2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17; add x1, x\\n, x1, lsl 1; .endr
        ldp x19, x30, [sp], 16
        cmp x16, 0; b.ne 8f
        ret
    5:  add x9, x16, x17; add x1, x1, x9; b 2b
    6:  .rept 4
        .irp n, 2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17; add x\\n, x\\n, x1; .endr
        .endr
        b 3b
    7:  bl rare; b 4b
    8:  b last
    end main
    .data; .balign 8; rounds: .quad ROUNDS
"""


def steps_in_copies(binary):
    """The share of the instructions that run."""
    start, steps = listing(binary)[0][0], trace(binary)
    return sum(step >= start for step in steps) / len(steps)


@MARKS
def test_far_jumps_keep_every_register_that_is_in_use(marks):
    trained, program = (bare_program(f"ROUNDS = {rounds}\n" + marks + BUSY + FAR, out=name)
                        for name, rounds in (("trained", 3), ("program", 9)))
    said = optimize(program, "--skip-funcs=last", trained=trained)
    mnemonics = {row[1:] for row in listing("fast")}
    if marks == MARKED_FOR_GCS:  # nothing in the original is a landing, and `ret` is checked too
        assert "no way back" in said and "main.org.0" not in symbols("fast")
    else:
        assert "main.org.0" in symbols("fast") and steps_in_copies("fast") > 0.5
        assert ("ret" if marks else "br", "x9") in mnemonics
        assert (("blr", "x30") in mnemonics) == (not marks)
    for seed in 1, 2:
        shuffle(program, seed)
        assert result("shuffled") == result(program)


@pytest.mark.parametrize("compiler, marks", zip(COMPILERS, ["", MARKED_FOR_BTI]), ids=COMPILERS)
def test_compiled_code_moves_and_its_profile_describes_the_input(compiler, marks):
    program = machine(compiler, *[PROTECTED] * bool(marks), extra=marks + FAR)
    rounds = [count.to_bytes(8, "little") for count in (60, 5)]
    run("cp", program, "short")
    Path("short").write_bytes(program.read_bytes().replace(*rounds, 1))
    optimize(program, trained="short")
    assert steps_in_copies("fast") > 0.95
    before, after = (arrivals(binary, ["narrow", "wide", "main"]) for binary in (program, "fast"))
    assert len(before) > 26 and {place: after[place] for place in before} == before


def test_counts_are_those_of_a_small_program():
    counts = []
    for extra in "", FAR:
        program = machine(GCC, PROTECTED, extra=MARKED_FOR_BTI + extra)
        assert result(instrument(program)) == result(program)
        counts.append({edge: count for edge, count in edges("counts").items()
                       if edge[0] in ("narrow", "wide")})
        Path("counts").unlink()
    assert len(counts[0]) > 26 and counts[0] == counts[1]


@pytest.mark.parametrize("linker", ["bfd", "lld"])
def test_calls_bypass_the_veneers_of_linkers(linker):
    Path("far.s").write_text("""
        .section .ltext, "ax"; .globl low; .type low, %function
        low: add x1, x1, x0; mov x9, 3; mul x1, x1, x9; ret; .size low, . - low""")
    bare_program("""
        func main
            str x30, [sp, -16]!
            mov x0, 20; mov x1, 1
        1:  bl low; subs x0, x0, 1; b.ne 1b
            mov x0, x1; ldr x30, [sp], 16; ret
        end main""", "far.s", "-Wl,--section-start=.ltext=0x500000,-Ttext=0x9000000",
                 f"-fuse-ld={linker}", compiler="clang-22")
    veneer, = (at for name, at in symbols("program").items() if re.search("veneer|Thunk", name))
    optimize("program")
    assert trace("program").count(veneer) == 20 and veneer not in trace("fast")
    assert steps_in_copies("fast") > 0.9


@pytest.mark.parametrize("start, has_detour", [
    ("nop; mov x2, 1; add x0, x2, 1; add x0, x0, 1", True),
    ("mov x0, 1; mov x2, 1; 1: add x0, x0, 1; tbz x0, 2, 1b", False),
    ("mov x2, 1; str x2, [sp, -16]!; .cfi_adjust_cfa_offset 16; ldr x0, [sp], 16", False),
    ("nop; ldxr x2, [sp]; nop; mov x0, 1; add x2, x2, 0; stxr w3, x2, [sp]", False),
], ids=["straight", "label", "unwinding", "exclusive"])
def test_a_detour_covers_only_what_may_be_one_piece(start, has_detour):
    program = bare_program(f"func main; .cfi_startproc; {start}; ret; .cfi_endproc; end main" + FAR)
    shuffle(program, 1)
    at = symbols(program)["main"]
    assert result("shuffled") == result(program)
    assert has_detour == any(mnemonic == "br" and at <= address < at + 32
                             for address, mnemonic, _ in listing("shuffled", ".hotweld.org.text"))


def test_a_jump_that_is_written_as_a_number_may_lead_into_a_block():
    program = bare_program("""
        func f; .cfi_startproc; mov x2, 1; 1: mov x3, 2; mov x0, x3; ret; .cfi_endproc; end f
        func main; .cfi_startproc; b 2f; .cfi_endproc; end main
        2: .word 0x14000000 | ((1b - .) >> 2 & 0x3ffffff)""" + FAR)
    shuffle(program, 1)
    assert "f.org.0" in symbols("shuffled") and result("shuffled") == 2


def test_exceptions_land_in_the_originals():
    Path("far.s").write_text(FAR)
    program = compile_program("program", PROGRAMS / "exceptions.cpp", "far.s", "-std=c++14", "-w",
                              PROTECTED, compiler=GXX)
    assert shuffle(program, 1) > 8
    assert ("br", "x16") in [row[1:] for row in listing("shuffled", ".hotweld.landing_pads")]
    assert run(*QEMU, "shuffled").stdout == run(*QEMU, program).stdout


def test_a_program_that_could_not_leave_its_copies_is_refused():
    program = bare_program(MARKED_FOR_GCS + """
        func main; mov x0, 40; 1: subs x0, x0, 1; b.ne 1b; b last; end main
        func last; ret; end last""" + FAR)
    said = refusal("optimize", program, "-p", profile(program), "-o", "fast", "--skip-funcs=last")
    assert "no way back" in said and "--function-order" in said
