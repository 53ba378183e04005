"""What is reported as moved has to run in its copy, and what is hot has to move."""
import re
from pathlib import Path

import pytest

from harness import assemble, compile_program, hotweld, run, symbols

# No instruction of `spin` has room for a jump. It returns the address that it calls `where` from.
SPIN = """
    .macro begin name; func \\name; .cfi_startproc; .endm
    .macro finish name; .cfi_endproc; end \\name; .endm
    begin where; mov (%rsp), %rax; ret; finish where
    begin spin; 1: dec %edi; jne 1b; call *%rsi; ret; finish spin
    begin spare; mov $100000, %eax; ret; finish spare
    begin driver
        mov $9, %edi; lea where(%rip), %rsi; {call}
        lea _end(%rip), %rdx; xor %edi, %edi; cmp %rdx, %rax; seta %dil; mov $60, %eax; syscall
    finish driver
    .data; .balign 8; pointer: .quad spin
"""


def optimize(program, profile):
    return hotweld("optimize", program, "-p", "-", "-o", "fast", input=profile).stderr


def moved(name):
    return f"{name}.org.0" in symbols("fast")


@pytest.mark.parametrize("call, flags, moves", [
    ("call spin", [], True),
    ("call *pointer(%rip)", ["-pie"], True),
    ("call *pointer(%rip)", [], False),
], ids=["from cold code", "by a relocated pointer", "by a plain word"])
def test_a_loop_of_short_instructions(call, flags, moves):
    program = assemble("program", SPIN.format(call=call), "-Wl,-e,driver", *flags,
                       relocations=False)
    spin, spare = symbols(program)["spin"], symbols(program)["spare"]
    said = optimize(program, f"T X:0 {spin:x} {spin + 2:x} 5\n"
                    f"T {spin + 2:x} {spin:x} {spin + 2:x} 90\n"
                    f"T {spin + 2:x} {spin:x} {spin + 4:x} 5\nT X:0 {spare:x} {spare + 5:x} 5")
    ran_in_copy = run("./fast", status=None).returncode == 1
    assert moved("spin") == ran_in_copy == moves
    assert ("no room for a jump" in said) != moves


@pytest.mark.parametrize("body", [
    "cmpl $0, %fs:0x18; je 1f; lock; 1: cmpxchg %rsi, (%rdi); ret",
    "cmp $100000, %edi; jne 1f; syscall; 1: ret",
    "mov %rdi, %rdx; jmp *(%rdx); 1: inc %eax; jmp *8(%rdx); 2: ret; 3: ret; 4: ret; "
    ".pushsection .data; .balign 8; .quad 1b, 2b, 3b, 4b; .popsection",
], ids=["a skipped lock prefix", "a system call", "a direct-threaded interpreter"])
def test_idioms_that_move(body):
    program = assemble("program", f"func subject; {body}; end subject", relocations=False)
    optimize(program, f"S {symbols(program)['subject']:x} 9")
    assert moved("subject")


def test_the_large_code_model():
    Path("main.c").write_text("""
        #include <stdio.h>
        __attribute__((noinline)) int hot(int n) { return printf("%d\\n", n) + 100000; }
        int main(int argc, char **argv) { return hot(argc) != 100002; }""")
    program = compile_program("program", "main.c", "-mcmodel=large", compiler="clang-22")
    assert re.search(r"\.ltext\s.* hot$", run("objdump", "-t", program).stdout, re.M)
    optimize(program, f"S {symbols(program)['hot']:x} 9")
    assert moved("hot") and run("./fast").stdout == "1\n"
