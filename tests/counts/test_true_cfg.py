"""CFGs have the edges that the CPU can take, and counts on them survive BOLT's formats."""
import re
from pathlib import Path

import pytest
import yaml
from harness import assemble, compile_program, hotweld, lines, perf2bolt, run, symbols
from synthetic import disassemble

SWITCH_AND_GOTO = """
volatile int sink;
#define CASE(n) case n: sink = x * n; __asm__ volatile("# " #n); break;
__attribute__((noinline)) void choose(unsigned x)
{
    switch (x) { CASE(0) CASE(1) CASE(2) CASE(3) CASE(4) CASE(5) CASE(6) CASE(7) CASE(8) CASE(9)
                 CASE(10) CASE(11) CASE(12) CASE(13) CASE(14) CASE(15) CASE(16) CASE(17) }
}
__attribute__((noinline)) int interpret(const unsigned char *next)
{
    static void *const handlers[] = {&&a, &&b, &&c, &&stop};
    goto *handlers[*next++];
a:  sink = 1; goto *handlers[*next++];
b:  sink *= 3; goto *handlers[*next++];
c:  sink ^= 7; goto *handlers[*next++];
stop: return sink;
}
int main(int argc, char **argv) { choose(argc); return interpret((unsigned char *)argv[0]); }
"""


def listing(binary, function, *profile):
    return hotweld("cfg", binary, "--function", function, *["-p"] * len(profile), *profile).stdout


def flow(binary, function, profile):
    """The lines of a listing that have the counts of blocks and edges."""
    found = re.findall(r"^(?:block \d+|  -> block).*", listing(binary, function, profile), re.M)
    assert found
    return found


@pytest.mark.parametrize("compiler, flags", [
    ("gcc", []), ("gcc", ["-O0"]), ("gcc", ["-fno-pie", "-no-pie", "-fcf-protection"]),
    ("clang-22", ["-fuse-ld=lld"]), ("clang-22", ["-O0", "-fno-pie", "-no-pie"]),
    ("aarch64-linux-gnu-gcc", []), ("clang-22", ["--target=aarch64-linux-gnu", "-fuse-ld=lld"])])
def test_indirect_jumps_lead_to_their_targets(compiler, flags):
    Path("p.c").write_text(SWITCH_AND_GOTO)
    binary = compile_program("program", "p.c", *flags, compiler=compiler, relocations=False)

    def targets(function):
        return set(re.findall(r"-> block (\d+), (?:jump table|computed goto)",
                              listing(binary, function)))

    assert len(targets("choose")) == 18
    assert len(targets("interpret")) == 4


# Read from the first table, the second's first entry leads to the second nop of `first`.
NEIGHBOURS = """
    .macro dispatch table
        lea \\table(%rip), %rdx
        movslq (%rdx, %rdi, 4), %rax
        add %rdx, %rax
        jmp *%rax
    .endm
    func first
        dispatch .Lone
    1:  ret
    2:  nop; nop; nop; jz 3f
        nop
    3:  ret
    end first
    func second
    4:  jmp 6f
    5:  ret
    6:  dispatch .Ltwo
    end second
    .section .rodata
    .Lone: .long 1b - .Lone, 2b - .Lone
    .Ltwo: .long 5b - .Ltwo, 6b - .Ltwo
"""


@pytest.fixture
def neighbours():
    binary = assemble("program", NEIGHBOURS, relocations=False)
    first, second = symbols(binary)["first"], symbols(binary)["second"]
    alone = (f"T X:0 {first:x} {first + 14:x} 9\nT {first + 14:x} {first + 17:x} {first + 20:x} 5\n"
             f"T {first + 20:x} {first + 23:x} {first + 23:x} 5\n"
             f"T {first + 14:x} {first + 17:x} {first + 23:x} 4\n")
    Path("alone").write_text(alone)
    Path("both").write_text(alone + f"T X:0 {second:x} {second:x} 1\n")
    Path("twice").write_text(alone * 2 + f"T X:0 {second:x} {second:x} 1\n")
    return binary


def block_count(path):
    functions = yaml.safe_load(Path(path).read_text())["functions"]
    return next(function["nblocks"] for function in functions if function["name"] == "first")


def is_fresh_to_bolt(binary, profile):
    done = run("llvm-bolt-22", binary, "-data", profile, "-o", "/dev/null", "-v=1")
    return not re.search("mismatch|did not match", done.stdout + done.stderr)


def test_blocks_in_yaml_do_not_depend_on_the_profile(neighbours):
    for profile in ("alone", "both"):
        perf2bolt(neighbours, profile, f"{profile}.fdata", "-w", f"{profile}.theirs")
        hotweld("convert", neighbours, "-p", profile, "-o", "ours", "-w", f"{profile}.yaml")
        assert lines("ours") == lines(f"{profile}.fdata")
        assert is_fresh_to_bolt(neighbours, f"{profile}.yaml")
    assert block_count("alone.theirs") > block_count("both.theirs")
    assert block_count("alone.yaml") == block_count("both.yaml") == block_count("both.theirs")


def test_files_in_which_they_do_still_open_and_merge(neighbours):
    for profile in ("alone", "both"):
        perf2bolt(neighbours, profile, f"{profile}.fdata", "-w", f"{profile}.yaml")
    for stored in ("alone.fdata", "alone.yaml"):
        assert flow(neighbours, "first", stored) == flow(neighbours, "first", "alone")
    for inputs in (("alone.yaml", "both.yaml"), ("both.yaml", "alone.yaml")):
        hotweld("merge", *inputs, "-o", "sum.yaml")
        assert flow(neighbours, "first", "sum.yaml") == flow(neighbours, "first", "twice")
        assert is_fresh_to_bolt(neighbours, "sum.yaml")


# Each has a function `f`, and the instructions that one call of it runs, by their numbers.
OMITTED = {
    "computed goto": ("""
        func f
            lea .Lhandlers(%rip), %rdx
            jmp *(%rdx, %rdi, 8)
        1:  nop
        2:  inc %edi
            jmp *(%rdx, %rdi, 8)
        3:  ret
        4:  inc %edi
            jmp *(%rdx, %rdi, 8)
        end f
        .data
        .Lhandlers: .quad 1b, 2b, 3b, 4b""", [0, 1, 6, 7, 2, 3, 4, 3, 4, 6, 7, 5]),
    "cold part": ("""
        func f
            js f.cold
        1:  jz 2f
            nop
        2:  jnz 1b
            ret
        end f
        local f.cold; ud2; end f.cold""", [0, 1, 3, 1, 2, 3, 4]),
    "loop to the start": ("""
        func f
        1:  jz 2f
            nop
        2:  jnz 1b
            ret
        end f""", [0, 1, 2, 0, 2, 0, 2, 3]),
    "recursion": ("""
        func f
            jz 1f
            call f
        1:  nop
            ret
        end f""", [0, 1, 0, 2, 3, 2, 3]),
}


@pytest.mark.parametrize("case", OMITTED)
def test_flow_is_conserved_in_every_format(case):
    source, path = OMITTED[case]
    binary = assemble("program", source, relocations=False)
    start = symbols(binary)["f"]
    at = [insn.address for insns in disassemble(binary) for insn in insns if insn.address >= start]
    taken = [(0, at[0])] + [(at[a], at[b]) for a, b in zip(path, path[1:]) if b != a + 1]
    ends = [source for source, _ in taken[1:]] + [at[path[-1]]]
    Path("p").write_text("".join(f"T {source:x} {target:x} {end:x} 100\n"
                                 for (source, target), end in zip(taken, ends)))
    blocks = re.findall(r"^block \d+ at .0x(\w+).*count ([\d,]+)", listing(binary, "f", "p"), re.M)
    assert len(blocks) >= 3
    for offset, count in blocks:
        assert int(count.replace(",", "")) == 100 * path.count(at.index(start + int(offset, 16)))

    hotweld("convert", binary, "-p", "p", "-o", "p.fdata", "-w", "p.yaml")
    hotweld("merge", "p.yaml", "-o", "merged.yaml")
    for stored in ("p.fdata", "p.yaml", "merged.yaml"):
        assert flow(binary, "f", stored) == flow(binary, "f", "p"), stored
    assert is_fresh_to_bolt(binary, "p.yaml")


def test_a_range_may_run_over_a_goto_to_the_next_label():
    binary = assemble("program", OMITTED["computed goto"][0], relocations=False)
    start = symbols(binary)["f"]
    Path("p").write_text(f"T X:0 {start:x} {start + 16:x} 7\n")
    assert re.findall(r"^block .*count (\d+)", listing(binary, "f", "p"), re.M)[:4] == ["7"] * 4


def test_samples_in_handlers_are_reached_through_their_gotos():
    binary = assemble("program", OMITTED["computed goto"][0], relocations=False)
    start = symbols(binary)["f"]
    Path("p").write_text(f"S {start:x} 1\nS {start + 11:x} 500\nS {start + 17:x} 500\n")
    hotweld("convert", binary, "-p", "p", "--infer", "-o", "inferred")
    arrivals = {line.split()[5] for line in lines("inferred") if line.startswith("1 f")}
    assert "11" in arrivals and {"a", "b"} & arrivals


def test_stripped_library_without_unwind_tables():
    Path("p.c").write_text("""
        volatile int sink;
        #define TEN(x) x x x x x x x x x x
        __attribute__((noinline)) static void hidden(int n) { while (n--) { TEN(TEN(sink++;)) } }
        void exported(int n) { while (n--) hidden(n); }""")
    flags = "p.c", "-shared", "-fPIC", "-fno-asynchronous-unwind-tables"
    whole = compile_program("whole", *flags, relocations=False)
    run("strip", whole, "-o", "stripped")
    at = symbols(whole)
    Path("p").write_text("".join(
        f"B {insn.address:x} {insn.target:x} 7 0\n" for insns in disassemble(whole)
        for insn in insns if insn.target and insns[0].address in (at["hidden"], at["exported"])))
    hotweld("convert", whole, "-p", "p", "-o", "expected")
    hotweld("convert", "stripped", "-p", "p", "-o", "found")
    unnamed = f"__BOLT_FDE_FUNCat{at['hidden']:x}"
    assert lines("found") == sorted(line.replace("hidden/1", unnamed) for line in lines("expected"))
    assert len(lines("found")) >= 4
