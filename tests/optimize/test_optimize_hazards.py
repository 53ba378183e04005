"""Code and data that a rewriter is tempted to misread, each in a few lines of assembly."""
import subprocess

import pytest

from harness import assemble, hotweld, run, seeds, symbols

# `subject` takes 0 to 3. The program prints what it returns for each.
DRIVER = r"""
    .macro begin name; func \name; .cfi_startproc; .endm
    .macro finish name; .cfi_endproc; end \name; .endm
    begin driver
        sub $40, %rsp
        .irp n, 0, 1, 2, 3
        mov $\n, %edi; call subject; mov %rax, 8 * \n(%rsp)
        .endr
        mov $1, %edi; mov %rsp, %rsi; mov $32, %edx; call output
        mov $60, %eax; xor %edi, %edi; syscall
    finish driver
    begin output; mov $1, %eax; syscall; ret; finish output
"""

DISPATCH = """
    begin subject
        {check}
        lea table(%rip), %rdx; movslq (%rdx,%rdi,4), %rax; add %rdx, %rax; jmp *%rax
    .La: {read}; ret
    .Lb: mov $100002, %eax; ret
    .Lc: mov $100003, %eax; ret
    .Ld: mov $100004, %eax; ret
    finish subject
    .section .rodata; .balign 4
    table: .long .La - table, .Lb - table, .Lc - table, .Ld - table
    .Lafter: .long .Lb - table
"""

CASES = {
    "a lookalike after a table": DISPATCH.format(check="", read="mov .Lafter(%rip), %eax"),
    "a lookalike after a table, compared with a constant": DISPATCH.format(
        check="", read="xor %eax, %eax; cmpl $-4000, .Lafter(%rip); setl %al"),
    "a lookalike past the bounds check": DISPATCH.format(
        check="cmp $3, %edi; ja .Ld", read="mov 16(%rdx), %eax"),
    "a table whose entries count from themselves": """
        begin subject
            lea table(%rip), %rdx; movslq (%rdx,%rdi,4), %rax; lea (%rdx,%rdi,4), %rdx
            add %rdx, %rax; jmp *%rax
        .La: inc %edi; inc %edi
        .Lb: inc %edi; inc %edi
        .Lc: inc %edi; inc %edi
        .Ld: lea 100000(%rdi), %eax; ret
        finish subject
        .section .rodata; .balign 4
        table: .long .La - ., .Lb - ., .Lc - ., .Ld - .
    """,
    "a jump to an address that is computed from the function's": """
        begin subject
            lea subject(%rip), %rax; lea .Lfirst - subject(%rax,%rdi,2), %rax; jmp *%rax
        .Lfirst: inc %edi; inc %edi; inc %edi; lea 100000(%rdi), %eax; ret
        finish subject
    """,
    "a way in at the second byte that nothing shows": """
        begin helper; nop; lea 7(%rdi), %eax; add $100000, %eax; ret; finish helper
        begin subject
            lea subject(%rip), %rax; lea helper + 1 - subject(%rax), %rax; jmp *%rax
        finish subject
    """,
    "a branch into the middle of another function": """
        begin helper; mov $100000, %edi
        .Lmiddle: lea 100000(%rdi), %eax; ret; finish helper
        begin subject; test $1, %edi; jnz .Lmiddle; jmp helper; finish subject
    """,
    "running on into the next function": """
        begin subject; add $100000, %edi; finish subject
        begin helper; lea 100000(%rdi), %eax; ret; finish helper
    """,
    "data among the instructions": """
        begin subject
            lea .Ldata(%rip), %rax; movzbl (%rax,%rdi), %eax; add .Ldata(%rip), %eax; ret
        .Ldata: mov $0x11223344, %eax; ret
        finish subject
    """,
    "data in front of a function": """
        .long 0x11223344
        begin helper; mov $100000, %eax; ret; finish helper
        begin subject; lea helper(%rip), %rax; add -4(%rax), %edi; mov %edi, %eax; ret
        finish subject
    """,
    "a call that takes its own address": """
        begin subject; call 1f; 1: pop %rax; lea subject(%rip), %rdx; sub %rdx, %rax; ret
        finish subject
    """,
    "a return address that a table names": """
        begin helper; mov (%rsp), %rax; sub known(%rip), %rax; ret; finish helper
        begin subject; call helper; .Lback: add %edi, %eax; ret; finish subject
        .data; .balign 8; known: .quad .Lback
    """,
    "a branch over a lock prefix": """
        begin subject
            test $1, %edi; jz 1f; lock; 1: addl $100000, counter(%rip); mov counter(%rip), %eax; ret
        finish subject
        .data; counter: .long 0
    """,
    "a branch into the middle of an instruction": """
        begin subject; xor %eax, %eax; test $1, %edi; jz 1f + 3; 1: add $0xc0ff9090, %eax; ret
        finish subject
    """,
    "a system call in the middle": """
        begin subject; mov %edi, %edx; test $1, %edi; jz 1f; mov $39, %eax; syscall
        1: lea 100000(%rdx), %eax; ret
        finish subject
    """,
    "handlers whose addresses are kept, and looked up again": """
        begin prepare; ADDRESS handlers; mov (%rax,%rdi,8), %rax; mov %rax, next(%rip); ret
        finish prepare
        begin subject; call prepare; lea next(%rip), %rdx; jmp *(%rdx)
        .La: ADDRESS .La; sub next(%rip), %rax; ret
        .Lb: ADDRESS .Lb; cmp next(%rip), %rax; sete %al; movzbl %al, %eax; ret
        .Lc: mov $100003, %eax; ret
        .Ld: mov $100004, %eax; ret
        finish subject
        .data; .balign 8; next: .quad 0; handlers: .quad .La, .Lb, .Lc, .Ld
    """,
    "an operand at the edge of its reach": """
        begin subject; lea -0x7ffffff0(%rip), %rax; lea subject(%rip), %rdx; sub %rdx, %rax; ret
        finish subject
    """,
    "a call past the end of the program": """
        begin subject; mov %edi, %eax; cmp $4, %edi; jb 1f; .byte 0xe8; .long 0x1000000; 1: ret
        finish subject
    """,
    "loop and jrcxz": """
        begin subject; mov %edi, %ecx; xor %eax, %eax; jrcxz 2f; 1: add $100000, %eax; loop 1b
        2: ret
        finish subject
    """,
    "branches at the edge of their reach": """
        begin subject; xor %eax, %eax
        .rept 12
            test $1, %edi; jz 1f; .rept 61; inc %eax; .endr; test $2, %edi; jnz 1f; inc %eax; 1:
        .endr
            ret
        finish subject
    """,
    "a function's address as a distance in data": """
        begin helper; mov $100000, %eax; ret; finish helper
        begin subject
            lea distance(%rip), %rax; movslq (%rax), %rdx; add %rdx, %rax
            lea helper(%rip), %rdx; sub %rdx, %rax; ret
        finish subject
        .section .rodata; distance: .long helper - .
    """,
    "a row of stubs that is indexed from the first": """
        .balign 16
        .irp n, 0, 1, 2, 3; begin stub\\n; mov $100000 + \\n, %eax; ret; finish stub\\n; .balign 16
        .endr
        begin subject; ADDRESS stub0; shl $4, %edi; add %rdi, %rax; jmp *%rax; finish subject
    """,
    "a return address that another function knows": """
        begin helper; ADDRESS .Lback; cmp %rax, (%rsp); sete %al; movzbl %al, %eax; ret
        finish helper
        begin subject; call helper; .Lback: add %edi, %eax; ret; finish subject
    """,
    "a return address that is held against the end of a function": """
        begin helper; ADDRESS .Lend; cmp %rax, (%rsp); setb %al; movzbl %al, %eax; ret
        finish helper
        begin subject; call helper; add %edi, %eax; ret; .Lend: finish subject; int3
    """,
    "the same with a label, where the next function starts": """
        begin helper; ADDRESS limit; cmp %rax, (%rsp); setb %al; movzbl %al, %eax; ret
        finish helper
        begin subject; call helper; add %edi, %eax; ret; finish subject; limit:
    """,
    "a gathered table of distances to return addresses": """
        begin helper
            lea __start_sites(%rip), %rdx; movslq (%rdx), %rax; add %rdx, %rax; sub (%rsp), %rax
            ret
        finish helper
        begin subject; call helper; .Lback: add %edi, %eax; ret; finish subject
        .section sites, "a"; .balign 4; .long .Lback - .
    """,
    "a split-stack check that the linker has made unconditional": """
        begin more_stack; incq (%rsp); mov $0, %eax; ret; finish more_stack
        begin subject; stc; .nops 8; jb 2f; 1: lea 100000(%rdi), %eax; ret
        2: call more_stack; ret; jmp 1b
        finish subject
    """,
    "a type hash that poses as a function": """
        func __cfi_helper; mov $0x11223344, %eax; end __cfi_helper
        begin helper; ret; finish helper
        begin subject; lea helper(%rip), %rax; add -4(%rax), %edi; mov %edi, %eax; ret
        finish subject
    """,
    "a builtin of V8": """
        begin helper
            lea subject(%rip), %rdx; mov (%rsp), %rax; sub %rdx, %rax; ret
        finish helper
        begin subject; jmp Builtins_Call; finish subject
        func Builtins_Call; call helper; ret; end Builtins_Call
    """,
}

# So that something can move, whatever a case rules out.
SPARES = """
    .text
    .irp name, spare, second, third; begin \\name; ret; finish \\name; .endr
"""


def build(source, *flags, relocations=True):
    """`ADDRESS label` puts an address in %rax, as a compiler would in such a program."""
    load = r"lea \label(%rip), %rax" if "-pie" in flags else r"mov $\label, %eax"
    source = f".macro ADDRESS label; {load}; .endm\n{source}"
    return assemble("program", DRIVER + source, "-Wl,-e,driver", *flags, relocations=relocations)


def output_of(program):
    return run(f"./{program}", text=False).stdout


@pytest.mark.parametrize("flags, relocations",
                         [([], False), ([], True), (["-pie"], True), (["-pie", "-s"], False)],
                         ids=["plain", "relocations", "pie", "stripped pie"])
@pytest.mark.parametrize("case", CASES)
def test_behaviour_survives(case, flags, relocations):
    program = build(CASES[case] + SPARES, *flags, relocations=relocations)
    expected = output_of(program)
    assert len(expected) == 32
    for seed in seeds(4):
        hotweld("optimize", program, "--shuffle", seed, "-o", "shuffled")
        assert output_of("shuffled") == expected, seed


@pytest.mark.parametrize("case, reason", [
    ("data among the instructions", "hold data"),
    ("a return address that a table names", "a label whose address is taken"),
    ("loop and jrcxz", "cannot be moved"),
    ("a gathered table of distances to return addresses", "a label whose address is taken"),
    ("a branch into the middle of an instruction", "not plainly a series of instructions"),
])
def test_says_why_it_left_a_function_alone(case, reason):
    program = build(CASES[case] + SPARES)
    at = symbols(program)
    profile = "".join(f"T X:0 {at[name]:x} {at[name]:x} 30\n" for name in ("subject", "spare"))
    said = hotweld("optimize", program, "-p", "-", "-o", "out", input=profile).stderr
    assert any(reason in line and line.endswith("such as subject")
               for line in said.splitlines()), said
    assert symbols("out")["subject"] == at["subject"] and symbols("out")["spare"] != at["spare"]


def test_a_static_probe_gets_a_site_in_the_copy():
    program = build("""
        begin subject; lea 100000(%rdi), %eax; .Lsite: nop; ret; finish subject
        .section .stapsdt.base, "a"; .Lbase: .byte 0
        .section .note.stapsdt, "", @note; .balign 4
        .long 8, 2f - 1f, 3; .asciz "stapsdt"
        1: .quad .Lsite, .Lbase, 0; .asciz "test", "here", ""; 2: .balign 4
    """)
    hotweld("optimize", program, "-p", "-", "-o", "out",
            input=f"S {symbols(program)['subject']:x} 9\n")
    said = run("gdb", "-batch", "-nx", "-ex", "break -probe test:here", "-ex", "run", "-ex",
               "info symbol $pc", "./out", stdin=subprocess.DEVNULL).stdout
    assert "subject + 6 in section .text" in said


@pytest.mark.parametrize("way, filler", [("call second", 0), ("call second", 2),
                                         ("mov $second, %eax; call *%rax", 0)])
def test_bytes_between_functions_without_symbols_or_unwind_records(way, filler):
    """Free Pascal pads with zeros. Out of step, `second` starts with 00 53 48 and a short `lea`."""
    program = assemble("program", f"""
        func main; call first; {way}; call spare; push %rax; jmp done; .balign 16, 0
        first: .fill 14, 1, 0xfc; ret; .byte {filler}
        second: push %rbx; lea -256(%rsp), %rsp; lea 256(%rsp), %rsp; pop %rbx; ret; .balign 16, 0
        spare: .fill 600, 1, 0xfc; mov $100000, %eax; ret
        done: mov $60, %eax; xor %edi, %edi; syscall""", "-s", "-Wl,-e,main", relocations=False)
    for seed in range(1, 9):
        hotweld("optimize", program, "--shuffle", seed, "-o", "shuffled")
        run("./shuffled")
