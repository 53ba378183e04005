"""Compiled AArch64 programs under random layouts. tests/slow has many more builds."""
from pathlib import Path

import pytest

from arm import (COMPILERS, GCC, GXX, PROTECTED, QEMU, arrivals, check_program, listing, machine,
                 optimize, result, shuffle, taken, trace)
from harness import PROGRAMS, compile_program, run, symbols


@pytest.mark.parametrize("compiler, flags", [
    (GCC, []),
    ("clang-22", [PROTECTED, "-fuse-ld=lld", "-fexceptions"]),
])
def test_c(compiler, flags):
    said = check_program(compiler, PROGRAMS / "c_features.c", flags, [1])
    assert "frames: 6\n" in said and "cancelled: 1\n" in said


def test_exceptions_through_signed_frames():
    said = check_program(GXX, PROGRAMS / "exceptions.cpp", ["-std=c++14", PROTECTED], [1, 2])
    assert said.endswith("terminated\n")


@pytest.mark.parametrize("compiler", COMPILERS)
def test_switches_and_pointers_lead_straight_to_the_copies(compiler):
    program = machine(compiler, relocations=True)
    assert sum(mnemonic == "br" for _, mnemonic, _ in listing(program)) == 2
    optimize(program)
    before, after = trace(program), trace("fast")
    hot = listing("fast")[0][0]
    assert len([step for step in after if step < hot]) < 16  # of `begin`
    assert len(taken(after)) < len(taken(before))


@pytest.mark.parametrize("compiler", COMPILERS)
def test_a_profile_of_the_output_describes_the_input(compiler):
    program = machine(compiler)
    run("cp", program, "short")
    rounds = [count.to_bytes(8, "little") for count in (60, 5)]
    Path("short").write_bytes(program.read_bytes().replace(*rounds, 1))
    assert result("short") != result(program)
    optimize(program, trained="short")
    before, after = (arrivals(binary, ["narrow", "wide"]) for binary in (program, "fast"))
    assert len(before) > 26 and {place: after[place] for place in before} == before


def test_moved_code_has_its_lines():
    program = machine(GCC, "-g")
    optimize(program, "--skip-funcs=in_data,in_code,choose")  # which would be inlined

    def lines_of(binary, steps):
        text = "".join(f"{step:#x}\n" for step in set(steps))
        return set(run("llvm-addr2line-22", "-e", binary, input=text).stdout.splitlines())

    assert lines_of("fast", trace("fast")) == lines_of(program, trace(program))


@pytest.mark.parametrize("page_size", [4096, 16384, 65536])
def test_pages(page_size):
    program = machine(GCC)
    shuffle(program, 1)
    assert result("shuffled", "-p", page_size) == result(program)


def test_a_library_with_tls_descriptors_and_lazy_binding():
    Path("library.c").write_text("""
        #include <stdlib.h>
        __thread long total;
        long twice(long x) { return 2 * x; }
        long add(long a, long b, long c) { total += twice(a) * b + labs(c); return total - b; }""")
    Path("main.c").write_text("""
        #include <dlfcn.h>
        #include <stdio.h>
        int main(void) {
            long (*add)(long, long, long) = dlsym(dlopen("./used.so", RTLD_LAZY), "add");
            add(1, 2, -3);
            printf("%ld\\n", add(4, 5, 6));
        }""")
    library = compile_program("input.so", "library.c", "-shared", "-fPIC", "-fno-builtin",
                              "-mtls-dialect=desc", "-nostartfiles", PROTECTED, compiler=GCC)
    assert "BTI" in run("readelf", "-n", library).stdout
    compile_program("program", "main.c", compiler=GCC)
    for seed in (1, 2, 3):
        shuffle(library, seed, "used.so")
        assert run(*QEMU, "program").stdout == "48\n"
    assert "add.org.0" in symbols("used.so")
    assert ("blr", "x17") in [row[1:] for row in listing("used.so")]
