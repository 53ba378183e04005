"""Programs that read, copy, hash or patch their own code, or look return addresses up."""
from pathlib import Path

import pytest

from harness import PROGRAMS, assemble, compile_program, hotweld, refusal, run, seeds, symbols
from inspecting import KINDS

BUILDS = {
    "pie": ["-O2"],
    "unoptimized": ["-O0"],
    "fixed": ["-O2", "-fno-pie", "-no-pie"],
    "through the GOT": ["-O2", "-fPIC", "-Wl,--no-relax"],
}


def build(kind, *flags):
    """Returns a stripped program, a profile of all its steps, and its symbols."""
    at = symbols(compile_program("full", PROGRAMS / "reads_itself.c", f"-DKIND={kind}", "-w",
                                 "-fno-toplevel-reorder", *["-rdynamic"] * (kind == KINDS["dlsym"]),
                                 *flags, relocations=False))
    run("strip", "full", "-o", "program")
    steps = ("bystander", "first", "middle", "last")
    Path("profile").write_text("".join(f"S {at[name]:x} 50\n" for name in steps))
    return at


# Each kind is built in two of the ways here, and in all by the slow tests.
@pytest.mark.parametrize("kind, flags", [
    pytest.param(KINDS[kind], BUILDS[way], id=f"{kind}, {way}")
    for i, kind in enumerate(KINDS) for way in list(BUILDS)[i % 2::2]])
def test_inspected_code_stays_and_the_rest_moves(kind, flags):
    at = build(kind, "-falign-functions=64", *flags)
    said = hotweld("optimize", "program", "-p", "profile", "-o", "fast").stderr
    assert run("./fast", text=False).stdout == run("./program", text=False).stdout
    assert "are read as data by the program" in said or "-fPIC" in flags
    now = symbols("fast")
    moved = now.get("bystander") or now[f"__BOLT_FDE_FUNCat{at['bystander']:x}"]
    assert moved != at["bystander"]


@pytest.mark.parametrize("flag", ["-fno-plt", "-static"])
def test_a_copy_by_a_function_that_has_no_stub_of_its_name(flag):
    build(9, "-falign-functions=64", flag)
    hotweld("optimize", "program", "-p", "profile", "-o", "fast")
    assert run("./fast").stdout == run("./program").stdout


@pytest.mark.parametrize("use", [
    "cmp $first + 5, %rdi; jb 1f; cmp $last + 5, %rdi; jb 1f",
    "cmp $first, %edi; jb 1f; cmp $last, %edi; jb 1f",
    "mov $first, %eax; cmp $1, %rax; jbe 1f; mov $last, %eax; cmp $1, %rax; jbe 1f",
], ids=["numbers that hit instructions", "short numbers", "a look for special values"])
def test_what_only_looks_like_a_range(use):
    program = assemble("program", f"""
        .irp name, first, middle, last; func \\name; mov $100000, %eax; ret; end \\name; .endr
        func user; {use}; 1: ret; end user""", relocations=False)
    at = symbols(program)
    hotweld("optimize", program, "-p", "-", "-o", "fast",
            input="".join(f"S {at[name]:x} 9\n" for name in ("first", "middle", "last")))
    assert symbols("fast")["middle"] != at["middle"]


@pytest.mark.parametrize("kind", range(1, 7), ids=[
    "calls that a JIT compiler writes", "keys of a table", "a search for its own mapping",
    "handlers that are listed at run time", "__builtin_setjmp", "distances from a variable"])
def test_harmless_uses_of_addresses_keep_nothing_from_moving(kind):
    at = symbols(compile_program("program", PROGRAMS / "names_itself.c", f"-DKIND={kind}", "-O2",
                                 "-fno-toplevel-reorder", "-fno-ipa-cp", relocations=False))
    hotweld("optimize", "program", "-p", "-", "-o", "fast",
            input="".join(f"S {at[name]:x} 9\n" for name in ("before", "subject", "after")))
    now = symbols("fast")
    assert all(now[name] != at[name] for name in ("before", "subject", "after"))
    for seed in seeds(4):
        hotweld("optimize", "program", "--shuffle", seed, "-o", "shuffled")
        assert run("./shuffled").stdout == run("./program").stdout


@pytest.mark.parametrize("end, moves", [("ret", True), ("call done; nop", True),
                                        ("ret; int3; .balign 16, 0xcc", True),
                                        ("call spare", False)])
def test_a_function_that_only_a_pointer_leads_to_needs_no_unwind_record(end, moves):
    """A pointer to where a call returns may be one that the callee looks for."""
    at = symbols(assemble("full", f"""
        func main; call *pointer(%rip); call first; jmp done
        first: mov $100000, %eax; {end}
        second: mov $200000, %eax; ret
        spare: .fill 600, 1, 0xfc; ret
        done: mov $60, %eax; xor %edi, %edi; syscall
        .data; pointer: .quad second""", "-pie", "-Wl,-e,main", relocations=False))
    run("strip", "full", "-o", "program")
    said = hotweld("optimize", "program", "-p", "-", "-o", "fast", input="".join(
        f"S {at[name]:x} 9\n" for name in ("main", "first", "second"))).stderr
    assert ("a label whose address is taken" not in said) == moves
    run("./fast")


@pytest.mark.parametrize("kind", ["-pie", "-no-pie"])
@pytest.mark.parametrize("names_data", [False, True])
def test_builtins_of_a_runtime_stay_although_they_have_no_name(kind, names_data):
    """As in V8, one of them has an unwind record. Code that refers to data is a compiler's."""
    at = symbols(assemble("full", f"""
        func main; .cfi_startproc; lea builtins(%rip), %rax; mov %rax, start(%rip)
        call bystander; call *start(%rip); mov $60, %eax; syscall; .cfi_endproc; end main
        bystander: .cfi_startproc; .rept 20; mov start(%rip), %rax; .endr; ret; .cfi_endproc
        func between; .cfi_startproc; .rept 20; mov start(%rip), %rax; .endr; ret; .cfi_endproc
        builtins: .cfi_startproc; mov $100000, %eax; call builtin; ret; .cfi_endproc
        .rept 150; {"mov start(%rip), %rax;" * names_data} .fill 2000, 2, 0xc031; ret; .endr
        builtin: mov $100000, %eax; xor %edi, %edi; ret
        .data; start: .quad 0""", kind, "-Wl,-e,main", relocations=False))
    run("strip", "full", "-o", "program")
    names = ("bystander", "builtins", "builtin")
    hotweld("optimize", "program", "-p", "-", "-o", "fast",
            input="".join(f"S {at[name]:x} 9\n" for name in names))
    assert [f"__BOLT_FDE_FUNCat{at[name]:x}.org.0" in symbols("fast")
            for name in names] == [True, names_data, names_data]
    run("./fast")


WIDE_RANGES = {
    "a scan": "lea first(%rip), %rax; lea last(%rip), %rdx;"
              "1: add (%rax), %cl; inc %rax; cmp %rdx, %rax; jne 1b",
    "a table of ranges": "lea rows(%rip), %rax; mov (%rax,%rdi), %rdx; mov 8(%rax,%rdi), %rcx;"
                         "sub %rdx, %rcx; mov (%rdx), %al",
}
NO_RANGES = {
    "a read and a guard": "test %edi, %edi; jz 1f; lea first(%rip), %rax; mov (%rax,%rsi), %cl;"
                          "ret; 1: lea last(%rip), %rdx; cmp (%rdi), %rdx; sete %al",
    "a name for an address": "lea last(%rip), %rdx; cmp %rdx, %rdi; je 1f;"
                             "lea first(%rip), %rax; sub %rax, %rdi; 1:",
    "any row": "lea rows(%rip), %rax; mov (%rax,%rdi,8), %rax; cmp %rsi, %rax; setb %al",
    "either result": "call choose; cmp bound(%rip), %rax; setb %al",
    "a function or unnamed code": "mov pointer(%rip), %rax; cmp %rdi, %rax; setb %al",
}


@pytest.mark.parametrize("use", WIDE_RANGES | NO_RANGES)
def test_a_wide_range_needs_good_evidence(use):
    at = symbols(assemble("program", f"""
        .irp name, first, middle, last
        func \\name; mov $100000, %eax; ret; end \\name
        func after_\\name; .fill 150000, 2, 0xc031; ret; end after_\\name
        .endr
        func choose; .irp name, first, last
        lea \\name(%rip), %rax; dec %edi; jnz 1f; ret; 1:
        .endr; ud2; end choose
        func user; {(WIDE_RANGES | NO_RANGES)[use]}; ret; end user
        func set; lea first(%rip), %rax; mov %rax, pointer(%rip); ret; end set
        func reset; lea 2f(%rip), %rax; mov %rax, pointer(%rip); ret; end reset
        2: .fill 64, 1, 0xc3
        .data; bound: .quad 0; pointer: .quad 0; .zero 64
        rows: .quad first, last""", "-pie", relocations=False))
    hotweld("optimize", "program", "-p", "-", "-o", "fast",
            input="".join(f"S {at[name]:x} 9\n" for name in ("middle", "user")))
    assert (symbols("fast")["middle"] == at["middle"]) == (use in WIDE_RANGES)


def test_a_label_that_cannot_follow_its_table_keeps_the_interpreter_in_place():
    program = assemble("program", """
        func subject; mov $1f, %eax; mov %rax, (%rsi); jmp *(%rdi)
        1: mov $100000, %eax; jmp *8(%rdi); 2: ret; 3: ret; 4: ret; end subject
        func bystander; mov $100000, %eax; ret; end bystander
        .data; .balign 8; .quad 1b, 2b, 3b, 4b""", relocations=False)
    at = symbols(program)
    hotweld("optimize", program, "-p", "-", "-o", "fast",
            input=f"S {at['subject']:x} 9\nS {at['bystander']:x} 9")
    assert symbols("fast")["subject"] == at["subject"]


def test_the_end_of_a_string_is_no_pointer():
    program = assemble("program", """
        func subject; mov $100000, %eax; ret; end subject
        func user; mov text + 8, %rax; movzbl (%rax), %eax; ret; end user
        .data; .balign 8; text: .ascii "a string"; .quad subject""",
                       "-Wl,-Ttext=0x414140", relocations=False)
    at = symbols(program)
    assert at["subject"].to_bytes(3, "little") == b"AAA"
    hotweld("optimize", program, "-p", "-", "-o", "fast", input=f"S {at['subject']:x} 9")
    assert symbols("fast")["subject"] != at["subject"]


@pytest.mark.parametrize("between, is_range", [("nop", True), ("call *%rbx", False)])
def test_callbacks_far_apart_in_a_slot_that_is_used_again(between, is_range):
    program = assemble("program", f"""
        .irp name, first, middle, last
            func \\name; .cfi_startproc; mov $100000, %eax; ret; .cfi_endproc; end \\name
            .fill 200000, 1, 0xcc
        .endr
        func user; sub $24, %rsp
            lea first(%rip), %rax; mov %rax, (%rsp); lea last(%rip), %rax; mov %rax, 8(%rsp)
            mov %rsp, %rdi; {between}
            mov (%rsp), %rsi; mov 8(%rsp), %rdx; sub %rsi, %rdx; movzbl (%rsi), %eax
            add $24, %rsp; ret
        end user
        func bystander; mov $100000, %eax; ret; end bystander""")
    at = symbols(program)
    hotweld("optimize", program, "-p", "-", "-o", "fast",
            input=f"S {at['middle']:x} 9\nS {at['bystander']:x} 9")
    assert (symbols("fast")["middle"] == at["middle"]) == is_range


def test_a_hash_of_all_code_is_refused():
    build(5)
    assert "read as data" in refusal("optimize", "program", "-p", "profile", "-o", "fast")


@pytest.mark.parametrize("flags", [[], ["-mfentry"], ["-static"]], ids=" ".join)
def test_a_program_for_gprof_is_refused(flags):
    build(4, "-pg", *flags)
    assert "gprof" in refusal("optimize", "full", "-p", "profile", "-o", "fast")


@pytest.mark.parametrize("source, clue", [
    ('.section .rodata; .asciz "runtime.goexit"', "Go program"),
    ("func FIPS_signature; ret; end FIPS_signature", "hash of its own code"),
    ("func funchook_install; ret; end funchook_install", "hooks functions"),
])
def test_known_runtimes_are_refused(source, clue):
    assert clue in refusal("optimize", assemble("program", source), "--shuffle", 1, "-o", "fast")


def test_a_library_with_a_hash_beside_it_is_refused():
    library = assemble("libsafe.so", "")
    Path(".libsafe.so.hmac").touch()
    assert "hash of its own code" in refusal("optimize", library, "--shuffle", 1, "-o", "fast")


def test_a_debugger_still_learns_of_generated_code():
    Path("jit.c").write_text("""
        __attribute__((noipa)) void __jit_debug_register_code(void) {}
        int main(void) { __jit_debug_register_code(); return 0; }""")
    at = symbols(compile_program("full", "jit.c", "-rdynamic", relocations=False))
    run("strip", "full", "-o", "program")
    hotweld("optimize", "program", "-p", "-", "-o", "fast",
            input="".join(f"S {at[name]:x} 9\n" for name in ("main", "__jit_debug_register_code")))
    run("strip", "fast")
    said = run("gdb", "-batch", "-ex", "break __jit_debug_register_code", "-ex", "run", "fast",
               "-ex", "echo done").stdout
    assert "Breakpoint 1, " in said
