"""An instrumented program does what it did before."""
from pathlib import Path

import pytest

from counting import edges, entries, instrument
from harness import BAD_USAGE, PROGRAMS, assemble, compile_program, hotweld, refusal, run

C = PROGRAMS / "c_features.c"


@pytest.mark.parametrize("compiler, source, flags", [
    ("gcc", C, ["-fcf-protection", "-Wl,-z,ibtplt", "-fexceptions", "-rdynamic"]),
    ("gcc", C, ["-Os", "-fno-pie", "-no-pie", "-s"]),
    ("clang-22", C, ["-static-pie", "-fuse-ld=lld"]),
    ("g++", PROGRAMS / "exceptions.cpp", ["-std=c++14", "-w"]),
], ids=["c", "small and stripped", "static", "c++"])
def test_programs_with_signals_backtraces_and_exceptions(compiler, source, flags):
    program = compile_program("program", source, *flags, compiler=compiler, relocations=False)
    expected = run(program.absolute()).stdout
    counting = instrument(program)
    assert run(counting).stdout == expected
    assert len(edges("counts")) > 100
    assert run("strip", counting).stderr == ""
    assert run(counting).stdout == expected


REGISTERS = "rax rbx rcx rdx rsi rdi rbp r8 r9 r10 r11 r12 r13 r14 r15".split()


@pytest.mark.parametrize("transfer", [
    "jne check", "je 1f; jmp check; 1: ud2", "jmp *slot(%rip)", "jmp *-120(%rsp)",
    "notrack jmp *(%rsp)", "lea -128(%rsp), %rsp; call leaf; lea 128(%rsp), %rsp; jmp check",
])
def test_registers_flags_and_the_red_zone_survive(transfer):
    """All six flags are set but ZF."""
    program = assemble("program", f"""
        func leaf; mov %rax, %rax; jc 1f; ud2; 1: ret; end leaf
        func check
            pushf; andl $0x8d5, (%rsp); cmpl $0x895, (%rsp); jne 1f
            cmpq $77, -120(%rsp); jne 1f
            {"; ".join(f"cmp ${n}, %{name}; jne 1f" for n, name in enumerate(REGISTERS))}
            xor %edi, %edi; mov $231, %eax; syscall
            1: ud2
        end check
        func driver
            push $check; push $0x895; popf; movq $check, -120(%rsp); movq $77, -128(%rsp)
            {"; ".join(f"mov ${n}, %{name}" for n, name in enumerate(REGISTERS))}
            {transfer}
        end driver
        .data; slot: .quad check
    """, "-Wl,-e,driver", relocations=False)
    run(program.absolute())
    run(instrument(program))
    assert entries("counts")["driver"] == entries("counts")["check"] == 1


def test_a_start_that_is_jumped_into_keeps_its_bytes():
    program = assemble("program", """
        func first; xor %edi, %edi; second: inc %edi; dec %edi; ret; end first
        func other; jmp second; loop .; end other
        func driver
            mov $5, %edi; call *pointers(%rip); call *pointers + 8(%rip); mov $60, %eax; syscall
        end driver
        .data; .balign 8; pointers: .quad first, other
    """, "-Wl,-e,driver", relocations=False)
    said = hotweld("instrument", program, "-o", "counting", "--counts", "counts",
                   "--skip-funcs", "other").stderr
    assert "1 that have no room at their start" in said and "1 that were excluded" in said
    run("./counting")
    assert entries("counts")["first"] == entries("counts")["other"] == 1


def test_any_thread_count_gives_the_same_file():
    program = compile_program("program", C)
    one, four = (instrument(program, "-j", n, out=f"out{n}").read_bytes() for n in (1, 4))
    assert one == four


def test_refusals():
    Path("main.c").write_text("int main(void) { return 0; }")
    program = compile_program("program", "main.c")
    counting = instrument(program)
    assert "is instrumented" in refusal("instrument", counting, "-o", "out")
    assert "is instrumented" in refusal("optimize", counting, "--shuffle", 1, "-o", "out")
    assert "dynamic linker" in refusal("instrument", "/lib64/ld-linux-x86-64.so.2", "-o", "out")
    library = compile_program("library.so", "main.c", "-shared", "-nostartfiles", "-fuse-ld=lld",
                              compiler="clang-22")
    assert "no DT_INIT" in refusal("instrument", library, "-o", "out")
    for flags in (["--counts", "folder/"], ["--counts", ""], ["--counts", "program"],
                  ["--last-interval"], ["-o", "program"]):
        refusal("instrument", program, "-o", "out", *flags, status=BAD_USAGE)
    assert not Path("out").exists()
