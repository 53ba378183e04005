"""Functions, their names and their CFGs, held against the oracle over every instruction."""
from pathlib import Path

import pytest
from harness import assemble, hotweld, lines, perf2bolt, run, symbols
from profiles import outlines
from synthetic import exhaustive_profile, shapes

ARM_GCC = "aarch64-linux-gnu-g++"
CLANG = ["-fuse-ld=lld"]
BUILDS = {
    "gcc-pie": ("g++", True, []),
    "gcc-fixed": ("g++", True, ["-fno-pie", "-no-pie"]),
    "gcc-no-relocations": ("g++", False, ["-fno-pie", "-no-pie"]),
    "gcc-stripped": ("g++", False, ["-s"]),
    "gcc-shared-ibt": ("g++", True, ["-shared", "-fPIC", "-fcf-protection", "-Wl,-z,ibtplt"]),
    "clang-pie": ("clang++-22", True, CLANG),
    "clang-O0-fixed": ("clang++-22", False, [*CLANG, "-O0", "-fno-pie", "-no-pie"]),
    "arm-pie": (ARM_GCC, True, []),
    "arm-no-relocations": (ARM_GCC, False, ["-fno-pie", "-no-pie"]),
    "arm-clang": ("clang++-22", True, [*CLANG, "--target=aarch64-linux-gnu"]),
}

ODDITIES = r"""
.file "odd.s"
func locked
    test %edi, %edi
    je 1f
    lock
1:  incl (%rsi)
    jne 2f
    jmp 3f
2:  ud2
    jmp 3f
3:  rep ret
end locked

local alias
.weak weak_alias
weak_alias:
func global_alias
    je 1f
    nop
1:  ret
end global_alias

func counting
    je 1f
    nop
1:  jrcxz 1b
    ret
end counting

func undecodable
    je 1f
    nop
1:  ret
    .byte 0x06
end undecodable

func entered
    nop
.Linside:
    nop
local inner
    nop
label_only:
    ret
end entered

func far_caller
    .fill 200, 1, 0x90
    jmp .Linside
end far_caller

func runs_off
    je .Lend
    nop
    call locked
.Lend:
end runs_off
    nop

func loops_to_start
1:  dec %edi
    jne 1b
    ret
end loops_to_start

func padded
    je 1f
    nop
1:  ret
end padded
    int3
    nop

func badly_padded
    je 1f
    nop
1:  ret
end badly_padded
    nop
    int3

func absolute_table
    jmp *.Ltable(, %rdi, 8)
1:  nop
2:  nop
3:  ret
end absolute_table
.section .rodata
.Ltable: .quad 2b, 1b, 3b, 2b
.Lslot: .quad 4f
.text

func through_slot
    jmp *.Lslot(%rip)
    nop
4:  ret
end through_slot

func takes_own_address
    lea 1f(%rip), %rax
    nop
1:  pop %rbx
    jmp *%rax
end takes_own_address

func split
    jne split.cold
.Lback:
    ret
end split
local split.cold
    nop
    jmp .Lback
end split.cold

    .cfi_startproc
    je 1f
    nop
1:  ret
    .cfi_endproc

.globl "a b\\c"
.type "a b\\c", @function
"a b\\c":
    je 1f
    nop
1:  ret
"""


def assert_like_oracle(binary, profile):
    hotweld("convert", binary, "-p", profile, "-o", "ours", "-w", "ours.yaml")
    perf2bolt(binary, profile, "theirs", "-w", "theirs.yaml")
    assert lines("ours") == lines("theirs")
    assert outlines("ours.yaml", hashes=False) == outlines("theirs.yaml", hashes=False)


@pytest.mark.parametrize("build", BUILDS)
def test_compiled_program(build):
    compiler, relocations, flags = BUILDS[build]
    binary = shapes("program", *flags, compiler=compiler, relocations=relocations)
    assert_like_oracle(binary, exhaustive_profile(binary))
    assert len(lines("ours")) > 150


@pytest.mark.parametrize("relocations", [True, False])
def test_odd_assembly(relocations):
    binary = assemble("program", ODDITIES, relocations=relocations)
    assert_like_oracle(binary, exhaustive_profile(binary))
    named = {line.split(" ")[1] for line in lines("ours")}
    assert {"alias/1", "a\\", "split.cold/1"} <= named and "global_alias" not in named


def test_branch_from_code_without_samples_makes_an_entry():
    binary = assemble("program", ODDITIES)
    start = symbols(binary)["entered"]
    Path("in").write_text(f"T 0 {start:x} {start + 1:x} 5\n")
    assert_like_oracle(binary, "in")
    assert "1 entered 0 1 entered 1 0 5" in lines("ours")


def test_local_namesakes_are_numbered_by_address():
    Path("other.s").write_text('.section .note.GNU-stack\n.text\n.type s, @function\ns: ret\n')
    binary = assemble("program", "local s; ret; end s", "other.s")
    assert_like_oracle(binary, exhaustive_profile(binary))
    assert {"s/1", "s/2"} <= set(outlines("ours.yaml"))


def test_data_among_aarch64_code():
    binary = assemble("program", """
        func f
            ldr x0, 2f
            tbz w0, 1, 1f
            b 3f
        1:  ret
        2:  .quad 0x1400000114000001
        3:  cbz x0, 1b
            adr x1, 1b
            br x1
        end f
    """, compiler=ARM_GCC)
    assert_like_oracle(binary, exhaustive_profile(binary))


def test_constant_index_into_a_table_on_which_the_oracle_crashes():
    binary = assemble("program", """
        func f
            movslq .Ltable+4(%rip), %rax
            lea .Ltable(%rip), %rdx
            add %rdx, %rax
            jmp *%rax
        1:  nop
        2:  ret
        end f
        .section .rodata
        .Ltable: .long 1b - .Ltable, 2b - .Ltable
    """)
    start = symbols(binary)["f"]
    Path("in").write_text(f"T {start + 0x11:x} {start + 0x13:x} {start + 0x14:x} 5\n")
    hotweld("convert", binary, "-p", "in", "-o", "ours")
    assert lines("ours") == ["1 f 11 1 f 13 0 5", "1 f 13 1 f 14 0 5"]


def test_symbols_from_a_separate_debug_file():
    binary = shapes("program", relocations=False)
    profile = exhaustive_profile(binary)
    run("objcopy", "--only-keep-debug", binary, "program.debug")
    run("strip", binary, "-o", "stripped")
    hotweld("convert", binary, "-p", profile, "-o", "whole")
    hotweld("convert", "stripped", "--debug-file", "program.debug", "-p", profile, "-o", "split")
    assert lines("split") == lines("whole")
