"""What makes a program faster beyond the order of its blocks: huge pages, loops and pointers."""
import re
from pathlib import Path

import pytest

from harness import PROGRAMS, assemble, compile_program, hotweld, run, symbols

HUGE_PAGE = 2 << 20

# Prints the kernel's flags for the mapping that `large` runs in.
LARGE = r"""
    #include <stdio.h>
    #include <string.h>
    static __attribute__((noinline)) void *where(void) { return __builtin_return_address(0); }
    int large(void) {
        __asm__ volatile(".fill 60000, 5, 0x186a0b8" ::: "eax"); // mov $100000, %eax
        unsigned long here = (unsigned long)where(), start, end, mine = 0;
        char line[512];
        for (FILE *maps = fopen("/proc/self/smaps", "r"); fgets(line, sizeof line, maps);)
            if (sscanf(line, "%lx-%lx", &start, &end) == 2)
                mine = start <= here && here < end ? start : 0;
            else if (mine && strstr(line, "VmFlags"))
                printf("%lx %s", mine, line);
        return 0;
    }"""
MAIN = "int large(void); int main(int argc, char **argv) { return large() + argc - 2; }"


def optimize(binary, profile, out="fast"):
    return hotweld("optimize", binary, "-p", "-", "-o", out, input=profile).stderr


@pytest.mark.parametrize("library, flags", [
    (False, []), (False, ["-no-pie"]), (False, ["-static"]), (False, ["-fuse-ld=lld"]),
    (True, []), (True, ["-nostartfiles"]), (True, ["-fuse-ld=lld"]),
], ids=str)
def test_much_hot_code_asks_for_huge_pages(library, flags):
    Path("large.c").write_text(LARGE)
    Path("main.c").write_text(MAIN)
    extra = ["-shared", "-fPIC"] if library else ["main.c"]
    binary = compile_program("input", "large.c", *extra, *flags, compiler="clang-22")
    optimize(binary, f"S {symbols(binary)['large']:x} 9", "libfast.so" if library else "fast")
    if library:
        compile_program("fast", "main.c", "-L.", "-lfast", "-Wl,-rpath,$ORIGIN")
    start, *mapping = run("./fast", "argument").stdout.split()
    assert int(start, 16) % HUGE_PAGE == 0
    may_ask = "-static" not in flags and Path("/sys/kernel/mm/transparent_hugepage").exists() and \
        "Seccomp:\t0" in Path("/proc/self/status").read_text()
    assert ("hg" in mapping) == may_ask

    sections = run("readelf", "-SW", "libfast.so" if library else "fast").stdout
    biases = {int(address, 16) - int(offset, 16) for address, offset in
              re.findall(r"\.text +PROGBITS +(\w+) (\w+)", sections)}
    assert len(biases) == 1 and biases.pop() % HUGE_PAGE == 0

    compile_program("under_filter", PROGRAMS / "under_filter.c")
    assert "hg" not in run("./under_filter", "./fast", "argument").stdout.split()
    run("strip", "libfast.so" if library else "fast")
    assert ("hg" in run("./fast", "argument").stdout.split()) == may_ask


def test_huge_pages_can_be_declined():
    Path("large.c").write_text(LARGE + MAIN)
    program = compile_program("input", "large.c", compiler="clang-22")
    hotweld("optimize", program, "-p", "-", "-o", "fast", "--no-huge-pages",
            input=f"S {symbols(program)['large']:x} 9")
    assert symbols("fast")["large"] != symbols(program)["large"]
    assert "hg" not in run("./fast", "argument").stdout.split()
    assert set(re.findall(r"LOAD .* (0x\w+)\n", run("readelf", "-lW", "fast").stdout)) == {"0x1000"}


def test_little_hot_code_stays_on_small_pages():
    program = assemble("program", "func small; mov $100000, %eax; ret; end small")
    optimize(program, f"S {symbols(program)['small']:x} 9")
    assert ".hotweld.start" not in run("readelf", "-SW", "fast").stdout
    assert Path("fast").stat().st_size < HUGE_PAGE / 8


@pytest.mark.parametrize("rounds, is_aligned", [(100, True), (2, False)])
def test_hot_loops_stay_within_a_cache_line(rounds, is_aligned):
    program = assemble("program", """
        func f; .rept 11; mov $100000, %eax; .endr
        .macro spin; 1: .rept 7; add $100000, %eax; .endr; dec %edi; jne 1b; .endm
        spin; spin; spin
        ret; end f""")
    at = symbols(program)
    heads = [at["f"] + 55 + 39 * n for n in range(3)]
    profile = f"T X:0 {at['f']:x} {heads[2] + 39:x} 100\n" + "".join(
        f"T {head + 37:x} {head:x} {head + 37:x} {100 * rounds}\n" for head in heads)
    optimize(program, profile)
    listing = run("objdump", "--no-show-raw-insn", "--disassemble=f", "fast").stdout
    loops = [(int(head, 16), int(end, 16) + 1) for end, head in
             re.findall(r"(\w+):\tjne +(\w+)", listing)]
    assert len(loops) == 3
    assert all(head // 64 == end // 64 for head, end in loops) == is_aligned


@pytest.mark.parametrize("data, code, changes", [
    (".quad f0, f1, 0, f2, f3", "", True),
    (".quad f0, f1, f0, f1", "", False),
    (".quad f0, f1, f2, f3, 77, f0", "", False),
    (".quad f0, f1, f2, f3", "mov $f0, %eax", False),
], ids=["a table", "too few to be sure", "also a lone word", "also a constant in code"])
def test_pointers_without_any_relocations(data, code, changes):
    program = assemble("program", f"""
        .irp n, 9, 0, 1, 2, 3; func f\\n; .cfi_startproc; mov $100000, %eax; ret; .cfi_endproc
        end f\\n; .endr
        func other; {code}; ret; end other
        .data; .balign 8; table: {data}""", relocations=False)
    f0 = symbols(program)["f0"]
    optimize(program, f"T X:0 {f0:x} {f0 + 5:x} 9")
    run("objcopy", "-Obinary", "-j.data", "fast", "data")
    first = int.from_bytes(Path("data").read_bytes()[:8], "little")
    assert first == (symbols("fast")["f0"] if changes else f0)


def test_the_way_to_a_block_that_ran_is_hot():
    program = assemble("program", """
        func f; test %edi, %edi; jz 2f; inc %esi; js 2f
        1: dec %edi; jne 1b
        2: mov $100000, %eax; ret; end f
        func caller; call f; ret; end caller""")
    f = symbols(program)["f"]
    optimize(program, f"T {f + 10:x} {f + 8:x} {f + 10:x} 9")
    assert "inc    %esi" in run("objdump", "--disassemble=f", "fast").stdout
