"""Inlining of leaves, and promotion of indirect calls."""
import re
from collections import Counter
from pathlib import Path

import pytest

from counting import edges, instrument
from harness import PROGRAMS, assemble, compile_program, hotweld, run, symbols

BUILDS = [["-fno-pie", "-no-pie"], [], ["-fcf-protection"]]


def optimized(flags, relocations=True):
    program = compile_program("program", PROGRAMS / "calls.cpp", *flags, compiler="g++",
                              relocations=relocations).absolute()
    run(instrument(program))
    hotweld("optimize", program, "-p", "counts", "-o", "fast")
    return program


def listing(function):
    return run("objdump", "--no-show-raw-insn", f"--disassemble={function}", "fast").stdout


@pytest.mark.parametrize("relocations", [True, False])
@pytest.mark.parametrize("flags", BUILDS, ids=str)
def test_calls_go_and_the_other_ways_still_work(flags, relocations):
    program = optimized(flags, relocations)
    usual_way = listing("work").split("\tret")[0]
    assert re.findall(r"call +\w* ?(\S+)", usual_way) == ["<hook>", "<straight>", "<framed>"]
    assert listing("work").count("call   *") == 2
    assert run("./fast").stdout == run(program).stdout
    assert run("./fast", "rare").stdout == run(program, "rare").stdout
    assert " 0 frames" not in run(program, "rare").stdout


@pytest.mark.parametrize("before, callee, after, is_promoted", [
    ("mov $0, %r11d", "mov %r11, %rax", "", True),
    ("mov $0, %r11d", "", "mov %r11, %rax", True),
    ("xor %eax, %eax; cmp $1, %eax", "sete %al", "", False),
    ("xor %eax, %eax; cmp $1, %eax", "", "sete %al", False),
], ids=["r11 is passed", "r11 is kept", "flags are passed", "flags are kept"])
def test_a_call_with_a_convention_of_its_own(before, callee, after, is_promoted):
    """Neither %r11 nor the flags are named in the function that has the call."""
    inner = after if "set" in after else ""
    program = assemble("program", f"""
        local callee; mov $0, %edx; {callee}; ret; end callee
        local relay; site: call *pointer(%rip); {inner}; ret; end relay
        func main; {before}; entry: call relay; {after if not inner else ""}
            mov %eax, %edi; mov $60, %eax; syscall; end main
        .data; pointer: .quad callee""", "-pie", "-Wl,-e,main")
    at = symbols(program)
    hotweld("optimize", program, "-p", "-", "-o", "fast", input="""
        T X:0 {main:x} {entry:x} 90
        T {entry:x} {relay:x} {site:x} 90
        T {site:x} {callee:x} {callee:x} 90""".format(**at))
    assert ("cmp" in listing("relay")) == is_promoted
    assert run("./fast", status=None).returncode == 0


def test_a_function_that_is_skipped_is_not_inlined():
    program = optimized([])
    hotweld("optimize", program, "-p", "counts", "--skip-funcs=looping", "-o", "fast")
    assert "<looping>" in listing("work")


def exact_profile(binary, out, *arguments):
    """Writes every trace of a run, and converts them."""
    run("qemu-x86_64", "-singlestep", "-d", "exec,nochain", "-dfilter", "0..0xffffffff",
        "-D", "log", binary, *arguments)
    rows = {int(at, 16): text for at, text in re.findall(
        r"(\w+):\t(.*)", run("objdump", "-d", "--no-show-raw-insn", binary).stdout)}
    following = dict(zip(rows, list(rows)[1:] + [1]))
    steps = []
    for at in (int(at, 16) for at in re.findall(r"\[\w+/(\w+)/", Path("log").read_text())):
        steps += [at, 0] if re.search(r"\*.*@", rows[at]) else [at]  # a library is not logged
    taken = [(source, target) for source, target in zip(steps, steps[1:])
             if following.get(source) != target]
    traces = Counter(
        " ".join(f"{at:x}" if at in following else "X:0" for at in (*branch, after[0]))
        for branch, after in zip(taken, taken[1:]))
    Path("traces").write_text("".join(f"T {trace} {count}\n" for trace, count in traces.items()))
    return hotweld("convert", binary, "-p", "traces", "-o", out).stderr


@pytest.mark.parametrize("how", [["-p", "counts"], ["--shuffle=1"], ["--shuffle=2"]], ids=str)
def test_a_profile_of_the_output_has_the_counts_of_the_input(how):
    program = optimized([*BUILDS[0], "-Wl,-z,now"])
    assert "inlined" in hotweld("optimize", program, *how, "-o", "fast").stderr
    exact_profile(program, "before", "rare")
    assert "warning" not in exact_profile("./fast", "after", "rare")
    before, after = ({edge: count for edge, count in edges(name).items() if count > 1}
                     for name in ("before", "after"))
    assert len(before) > 30 and after == before

    program.unlink()
    assert "has inlined calls" in hotweld("convert", "fast", "-p", "traces", "-o", "out").stderr


def test_a_long_run_of_nops_is_no_loop():
    program = assemble("program", "func f; .fill 70000, 1, 0x90; mov $100000, %eax; ret; end f")
    f = symbols(program)["f"]
    hotweld("optimize", program, "-p", "-", "-o", "fast", input=f"T X:0 {f:x} {f + 70005:x} 9")
    assert symbols("fast")["f"] != f


def test_the_call_of_a_tls_descriptor_keeps_every_register():
    library = assemble("libtls.so", """
        local fetch; lea value@tlsdesc(%rip), %rax; cld; call *value@tlscall(%rax)
            mov %fs:(%rax), %eax; ret; end fetch
        func subject; mov $7, %r11d; call fetch; lea -12(%rax,%r11), %rax; ret; end subject
        .section .tdata, "awT"; value: .long 5""", "-shared")
    Path("main.c").write_text("long subject(void); int main(void) { return subject() != 0; }")
    compile_program("main", "main.c", "./libtls.so")
    library.rename("input.so")
    for seed in range(1, 5):
        hotweld("optimize", "input.so", "--shuffle", seed, "-o", library)
        run("./main")
