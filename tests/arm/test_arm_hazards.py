"""What is particular to moving AArch64 code, each in a small program."""
import re
import signal
import struct
from pathlib import Path

import pytest

from arm import (GCC, MARKED_FOR_BTI, QEMU, arrivals, bare_program, listing, optimize, result,
                 shuffle, taken, trace)
from harness import hotweld, run, symbols
from inspecting import KINDS, check_what_moves

# Calls f(x0, x1) for x0 from ROUNDS down to 1, with its last result in x1.
MAIN = """
    func main
        stp x19, x30, [sp, -16]!
        adrp x19, rounds; ldr x19, [x19, :lo12:rounds]
        mov x1, 1
    1:  mov x0, x19; bl f; mov x1, x0
        subs x19, x19, 1; b.ne 1b
        ldp x19, x30, [sp], 16
        ret
    end main
    .pushsection .data; .balign 8; rounds: .quad ROUNDS; word: .quad 7; .popsection
"""
APART = "-Wl,--section-start=.ltext=0x500000,-Ttext=0x1100000"


def program_with(source, *flags, rounds=3, **options):
    return bare_program(f"ROUNDS = {rounds}\n" + MAIN + source, *flags, **options)


def check_shuffled(program, seeds=(1, 2, 3, 4)):
    for seed in seeds:
        shuffle(program, seed)
        assert result("shuffled") == result(program), seed


def original_of(name):
    """The instructions of a function, as they are in the output."""
    text = run("aarch64-linux-gnu-objdump", f"--disassemble={name}", "--no-show-raw-insn", "fast")
    return re.findall(r"^ *\w+:\t(\S+)", text.stdout, re.M)


def test_branches_to_cold_code_are_not_taken_on_the_hot_path():
    source = """
        func f
            tbnz x0, 2, 1f
        4:  sub x2, x0, 5; cbz x2, 2f
        5:  cmp x0, 6; b.eq 3f
            add x0, x0, x1; ret
        1:  add x1, x1, 100; b 4b
        2:  lsl x1, x1, 1; b 5b
        3:  neg x0, x1; ret
        end f
        .bss; .zero 4 << 20"""
    trained = program_with(source, out="trained")
    optimize(program_with(source, rounds=7), trained=trained)
    optimize(trained)
    assert len(taken(trace("fast"))) <= len(taken(trace(trained))) + 2


@pytest.mark.parametrize("branch, gap, count", [
    ("tbnz x0, 2,", 3000, 2), ("tbnz x0, 2,", 0, 2000), ("cmp x0, 4; b.hs", 60000, 4)])
def test_branches_in_a_long_function(branch, gap, count):
    source = f"""
        .macro step
            {branch} 1f; b 2f
        1:  add x1, x1, x1, lsl 1
        2:  .rept {gap}; add x1, x1, 1; .endr
            eor x1, x1, x0
        .endm
        func f; .rept {count}; step; .endr; .rept 9000; add x1, x1, 3; .endr; mov x0, x1; ret; end f
    """
    check_shuffled(program_with(source, rounds=5), seeds=(1, 2, 3))


def test_a_profile_passes_through_stubs_in_the_middle_of_a_copy():
    source = """
        func f
            .rept 4
            tbnz x0, 2, 1f; b 2f
        1:  add x1, x1, x1, lsl 1
        2:  .fill 5000, 4, 0x91000421 // add x1, x1, 1
            .endr
            mov x0, x1; ret
        end f"""
    program = program_with(source, rounds=5)
    optimize(program, trained=program_with(source, out="trained"))
    before, after = arrivals(program, ["f"]), arrivals("fast", ["f"])
    assert len(before) == 9 and {place: after[place] for place in before} == before


def test_near_operands():
    program = program_with("""
        func f
            adr x2, constants; ldr x2, [x2]
            ldr x3, constants; ldr w4, constants; ldrsw x5, constants
            add x1, x1, x2; add x1, x1, x3; add x1, x1, x4; add x1, x1, x5
            cbz x0, 1f
            ldr d0, constants; prfm pldl1keep, constants; fmov x2, d0; add x1, x1, x2
        1:  mov x0, x1; ret
        end f
        nop; .balign 8; constants: .quad 0x1234fedcba98
        .bss; .zero 4 << 20""")
    optimize(program)
    assert "f.org.0" in symbols("fast")


@pytest.mark.parametrize("flags", [[], ["-s"]], ids=["symbols", "stripped"])
@pytest.mark.parametrize("load", ["ldr x2, 1f", "adr x2, 1f; ldr x2, [x2]",
                                  "adrp x2, 1f; add x2, x2, :lo12:1f; ldr x2, [x2]"])
def test_data_that_looks_like_a_call_keeps_its_bytes(load, flags):
    program = program_with(f"""
        func g; .cfi_startproc; add x0, x0, x1; ret; .cfi_endproc; end g
        func f
            .cfi_startproc
            {load}; add x1, x1, x2; b g
            .balign 8
        1:  .word 0x94000000 | ((g - .) >> 2 & 0x3ffffff), 0x14000001
            .cfi_endproc
        end f""", *flags)
    assert re.search("hold data|not plainly", optimize(program))


@pytest.mark.parametrize("before, moves", [(".ascii \"F_OFD_GE\"", True), (".quad 0", False)])
def test_the_end_of_a_string_is_no_label(before, moves):
    program = program_with(f"""
        func f; .rept 64; add x0, x1, 1; .endr; ret; end f
        .data; .balign 8; {before}; .asciz "TLK"; .long 0""", "-Wl,-Ttext=0x4b4b80")
    assert 0 < int.from_bytes(b"TLK", "little") - symbols(program)["f"] < 256
    assert ("hold data" not in optimize(program)) == moves


def test_comparing_with_two_unknown_functions_makes_no_range():
    program = program_with("""
        one: ret
        func g; .cfi_startproc; add x0, x1, 1; ret; .cfi_endproc; end g
        func f
            .cfi_startproc
            adr x2, one; cmp x0, x2; cinc x1, x1, eq
            adr x2, other; cmp x0, x2; cinc x1, x1, ne
            b g
            .cfi_endproc
        end f
        nop; other: ret""", "-s")
    assert "by their bounds" not in optimize(program)


@pytest.mark.parametrize("use, moves", [
    ("subs x8, x3, x2; cset x8, eq; add x1, x1, x8", True),
    ("subs x8, x3, x2; b.eq 1f; add x1, x1, x8; 1:", False),
    ("cmp x0, x2; ccmp x0, x3, 2, hs; cinc x1, x1, lo", False),
    ("str x2, [sp, -16]!; str x2, [sp, 8]; ldr x4, [sp, 8]; add sp, sp, 16; ldr w1, [x4]", False),
    ("mov x0, x2; b read", False),
])
def test_code_that_is_measured_or_read_stays(use, moves):
    optimize(program_with(f"""
        func g; add x1, x1, 1; ret; end g
        func h; mov x0, x1; ret; end h
        func read; ldr w1, [x0]; b h; end read
        func f
            str x30, [sp, -16]!; bl g; ldr x30, [sp], 16
            adrp x2, g; add x2, x2, :lo12:g; adr x3, h
            {use}
            b h
        end f"""))
    assert ("g.org.0" in symbols("fast")) == moves


def test_a_switch_whose_bound_is_not_proven_keeps_its_table():
    program = program_with("""
        func f
            tbnz x0, 1, 1f
            cmp w0, 1; b.hi 9f
        1:  adrp x2, table; add x2, x2, :lo12:table
            ldrb w2, [x2, w0, uxtw]; adr x3, 2f; add x2, x3, w2, sxtb 2; br x2
        2:  add x1, x1, 1
        3:  add x1, x1, 10
        4:  lsl x1, x1, 2
        9:  mov x0, x1; ret
        end f
        .section .rodata; .type table, %object
        table: .byte 0, (3b - 2b) / 4, (4b - 2b) / 4, 0""")
    optimize(program)
    assert "ldrb" in [mnemonic for _, mnemonic, _ in listing("fast")]


def test_a_pointer_whose_page_is_shared_keeps_its_value():
    program = program_with("""
        func g; .cfi_startproc; add x0, x1, 3; ret; .cfi_endproc; end g
        func h; .cfi_startproc; add x0, x1, 4; ret; .cfi_endproc; end h
        func f
            adrp x3, pointer; ldr x4, [x3, :lo12:pointer]
            adrp x2, h
            b 2f
        1:  add x5, x2, :lo12:h
            cmp x4, x5; cinc x1, x1, eq
            br x4
        2:  b 1b
        end f
        .data; pointer: .quad h""", relocations=True)
    optimize(program)
    check_shuffled(program)


@pytest.mark.parametrize("padding", [0, 9000], ids=["short", "long"])
def test_inlined_and_promoted_calls(padding):
    source = MARKED_FOR_BTI + f"""
        .macro leaf name; func \\name; .cfi_startproc; bti c; .endm
        .macro done name; ret; .cfi_endproc; end \\name; .endm
        leaf quick
            tbnz x0, 6, 1f
            adrp x2, word; ldr x2, [x2, :lo12:word]; add x1, x1, x2; ret
        1:  str x30, [sp, -16]!; bl other; ldr x30, [sp], 16
        done quick
        leaf other; add x1, x1, x1, lsl 1; done other
        leaf stacked; str x1, [sp, -16]!; ldr x2, [sp], 16; add x1, x1, x2
            .rept 8200; nop; .endr  // a small program keeps its calls
        done stacked
        leaf curious; ldr w2, [x30, -4]; add x1, x1, x2, lsr 26; done curious
        func f
            str x30, [sp, -16]!
            bl stacked; bl curious
            adr x3, quick; adr x4, other; cmp x0, 70; csel x3, x3, x4, lo; blr x3
            .rept {padding + 400}; add x1, x1, 1; .endr
            mov x0, x1; ldr x30, [sp], 16; ret
        end f"""
    trained = program_with(source, rounds=12, out="trained")
    optimize(program_with(source, rounds=80), trained=trained)
    calls = [operands.split()[-1] for _, mnemonic, operands in listing("fast") if mnemonic == "bl"]
    assert "<stacked>" in calls and "<curious>" in calls and "<quick>" not in calls
    assert "x3, x16" in [operands for _, _, operands in listing("fast")]


def test_landing_instructions_stay():
    source = MARKED_FOR_BTI + """
        func plain; LANDING; add x0, x1, 1; ret; end plain
        func signs; paciasp; add x0, x1, 2; autiasp; ret; end signs
        func f
            str x30, [sp, -16]!
            adr x2, plain; blr x2; mov x1, x0
            adr x2, signs; blr x2
            ldr x30, [sp], 16; ret
        end f"""
    unmarked = program_with(source.replace("LANDING", ""), out="unmarked")
    run(*QEMU, unmarked, status=-signal.SIGILL)
    optimize(program_with(source.replace("LANDING", "bti c")))
    assert original_of("plain.org.0")[:2] == ["bti", "b"]
    assert original_of("signs.org.0")[:2] == ["paciasp", "b"]


def test_each_instruction_keeps_its_unwind_rules():
    """The frame is signed with the second key on one path, and saves a vector register."""
    program = program_with("""
        func f
            .cfi_startproc; .cfi_b_key_frame
            tbz x0, 0, 2f
            pacibsp; .cfi_negate_ra_state
            str d8, [sp, -16]!; .cfi_def_cfa_offset 16; .cfi_offset d8, -16
            tbz x0, 1, 1f
            .cfi_remember_state
            ldr d8, [sp], 16; .cfi_def_cfa_offset 0; .cfi_restore d8
            autibsp; .cfi_negate_ra_state
            add x0, x1, 1; ret
            .cfi_restore_state
        1:  add x1, x1, 2
            add sp, sp, 16; .cfi_def_cfa_offset 0; .cfi_restore d8
            autibsp; .cfi_negate_ra_state
        2:  add x0, x1, 3; ret
            .cfi_endproc
        end f""")

    def rules(binary, section):
        text = run("llvm-dwarfdump-22", "--eh-frame", binary).stdout
        assert set(re.findall(r'Augmentation: +"(\w+)"', text)) == {"zR", "zRB"}
        rows = {int(at, 16): rule.replace(": reg34=0", "").replace("reg34=0, ", "")
                for at, rule in re.findall(r"^  (0x\w+): (CFA.*)", text, re.M)}
        start = symbols(binary)["f"]
        return {(mnemonic, operands, rows[max(row for row in rows if row <= at)])
                for at, mnemonic, operands in listing(binary, section)
                if at in steps and at >= start and re.match(r"add\tx\d, x1, #0x[123]$|...ibsp",
                                                            f"{mnemonic}\t{operands}")}

    steps = trace(program)
    expected = rules(program, ".text")
    assert len({rule for _, _, rule in expected}) == 3
    optimize(program)
    steps = trace("fast")
    assert rules("fast", ".text") == expected


def test_exclusive_sequences_stay_whole():
    program = program_with("""
        func f
            adrp x2, word; add x2, x2, :lo12:word
        1:  ldxr x3, [x2]; add x3, x3, x0; stxr w4, x3, [x2]; cbnz w4, 1b
        2:  ldaxr x5, [x2]; cmp x5, x3; b.ne 3f
            stlxr w4, x1, [x2]; cbnz w4, 2b
        3:  add x0, x1, x5; ret
        end f""")
    optimize(program)
    moved = " ".join(mnemonic for _, mnemonic, _ in listing("fast"))
    assert "ldxr add stxr" in moved and "ldaxr" not in moved and "stlxr" not in moved
    assert "ldaxr cmp b.ne stlxr cbnz" in " ".join(original_of("f.org.0"))


@pytest.mark.parametrize("count, gap", [(1, 1000), (700, 0)])
def test_no_adrp_that_a_cortex_a53_gets_wrong(count, gap):
    functions = "".join(f"""
        func f{n}
            .rept {gap + n}; add x1, x1, 1; .endr
            .rept {count}; adrp x2, word; ldr x3, [sp]; ldr x4, [x2, :lo12:word]; .endr
            add x1, x1, x4; b f{n + 1}
        end f{n}""" for n in range(24 if gap else 2))
    program = program_with(functions + "\nfunc f; b f0; end f\n"
                           f"func f{24 if gap else 2}; mov x0, x1; ret; end f{24 if gap else 2}",
                           "-mno-fix-cortex-a53-843419")
    for seed in range(1, 9 if gap else 3):
        shuffle(program, seed)
        assert result("shuffled") == result(program)
        rows = listing("shuffled")
        assert not [row for row, after in zip(rows, rows[1:])
                    if row[1] == "adrp" and row[0] % 4096 >= 4088 and "[sp]" in after[2]]


def test_a_multiply_add_stays_apart_from_an_access():
    optimize(program_with("""
        func f
            ldr x2, [sp]; nop; madd x1, x1, x0, x0
            ldr x2, [sp]; b 1f
            brk 0
        1:  madd x0, x1, x0, x0; nop; ret
        end f"""))
    moved = " ".join(mnemonic for _, mnemonic, _ in listing("fast"))
    assert "ldr nop madd ldr nop madd ret" in moved


@pytest.mark.parametrize("far", [False, True], ids=["near", "far"])
def test_much_hot_code_asks_for_huge_pages(far):
    source = "func f; .rept 70000; add x1, x1, 1; .endr; mov x0, x1; ret; end f\n"
    if far:
        source += """.bss; .zero 106 << 20
                     .section .ltext, "ax"; func first; b begin; end first"""
    program = program_with(source, *["-Wl,-e,first", APART] * far,
                           linking=["-Wl,--no-as-needed", "-lc"])
    at = symbols(program)
    Path("p").write_text(f"T X:0 {at['f']:x} {at['f'] + 280004:x} 100\n")
    hotweld("optimize", program, "-p", "p", "-o", "fast")
    done = run(*QEMU, "-strace", "fast", text=False)
    assert struct.unpack("<q", done.stdout)[0] == result(program)
    asked = [int(start, 16) for start in re.findall(r"madvise\((0x\w+),2097152,", str(done.stderr))]
    is_filtered = "Seccomp:\t0" not in Path("/proc/self/status").read_text()
    assert asked == ([] if is_filtered else [symbols("fast")["f"]])


@pytest.mark.parametrize("kind", ["a table of ranges", "a list", "the stack", "dlsym"])
def test_code_that_is_read_through_memory_stays(kind):
    check_what_moves(KINDS[kind], GCC, "-O2", "-fPIC", "-shared")
