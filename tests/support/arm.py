"""AArch64 programs, run and traced by qemu."""
import re
import struct
from collections import Counter
from pathlib import Path

from harness import assemble, compile_program, hotweld, lines, run

GCC, GXX = "aarch64-linux-gnu-gcc", "aarch64-linux-gnu-g++"
COMPILERS = [GCC, "clang-22"]
PROTECTED = "-mbranch-protection=standard"
QEMU = ["qemu-aarch64", "-cpu", "max,pauth-impdef=on", "-L", "/usr/aarch64-linux-gnu"]

# Writes the eight bytes that main() returns.
START = """
    .arch armv8.5-a
    func begin
        .cfi_startproc
        bti c
        bl main
        str x0, [sp, -16]!
        mov x0, 1; mov x1, sp; mov x2, 8; mov x8, 64; svc 0
        mov x0, 0; mov x8, 93; svc 0; ret
        .cfi_endproc
    end begin
"""
MARKED_FOR_BTI = """
    .pushsection .note.gnu.property, "a"
    .balign 8
    .long 4, 16, 5; .asciz "GNU"; .long 0xc0000000, 4, 3, 0
    .popsection
"""
MARKED_FOR_GCS = MARKED_FOR_BTI.replace("4, 3, 0", "4, 7, 0")  # the guarded control stack too

# Puts the new code out of the reach of a jump.
FAR = '\n.bss; .zero 200 << 20; .section .note.GNU-stack, "", %progbits\n'

# A switch with short entries, one with long ones, and calls through pointers in data and in code.
MACHINE = """
    #define APART __attribute__((noinline))
    #define CASE(n, code) case n: x = x * (n + 3) + (x >> n); code; break;
    #define WIDE(n) CASE(n, __asm__ volatile(".rept 60; add x9, x9, 1; .endr" ::: "x9"); MORE)
    #define MORE sink = x; sink = x + 1; sink = x + 2
    #define CASES(K) K(0) K(1) K(2) K(3) K(4) K(5) K(6) K(7) K(8) K(9) K(10) K(11) K(12)
    #define NARROW(n) CASE(n, sink = n)
    volatile long sink, rounds = 60;
    APART long narrow(unsigned kind, long x) { switch (kind) { CASES(NARROW) } return x; }
    APART long wide(unsigned kind, long x) { switch (kind) { CASES(WIDE) } return x; }
    APART long in_data(long x) { return x + 5; }
    APART long in_code(long x) { return x ^ 9; }
    long (*volatile one)(long) = in_data, (*volatile other)(long);
    APART void choose(void) { other = in_code; }
    long main(void) {
        long x = 1;
        choose();
        for (unsigned i = 0; i < rounds; i++)
            x = one(other(wide(i % 14, narrow(i % 15, x))));
        return x;
    }
"""


def for_arm(compiler):
    return ["--target=aarch64-linux-gnu"] * compiler.startswith("clang")


def bare_program(source, *flags, out="program", relocations=False, linking=("-static",),
                 compiler=GCC):
    """Links assembly text that has a `main`, with no library."""
    return assemble(out, START + source, *linking, "-Wl,-e,begin", *flags, *for_arm(compiler),
                    compiler=compiler, relocations=relocations)


def machine(compiler, *flags, relocations=False, extra=""):
    Path("source.c").write_text(MACHINE)
    run(compiler, *for_arm(compiler), "-O2", "-w", "-fwrapv", "-ffreestanding",
        "-fasynchronous-unwind-tables", "-c", "source.c", *flags)
    return bare_program(extra, "source.o", relocations=relocations)


def make_far(binary, out):
    """Gives a copy of any file the effect of FAR."""
    data = bytearray(Path(binary).read_bytes())
    table, count = struct.unpack_from("<Q16xH", data, 32)
    last = max(at for at in range(table, table + 56 * count, 56)
               if struct.unpack_from("<I", data, at) == (1,))  # PT_LOAD
    struct.pack_into("<Q", data, last + 40, 200 << 20)
    Path(out).write_bytes(data)
    Path(out).chmod(0o755)
    return Path(out)


def result(program, *qemu_flags):
    return struct.unpack("<q", run(*QEMU, *qemu_flags, program, text=False).stdout)[0]


def trace(program):
    """The address of each instruction that runs."""
    result(program, "-singlestep", "-d", "exec,nochain", "-D", "trace.log")
    return [int(found, 16) for found in re.findall(r"\[\w+/(\w+)/", Path("trace.log").read_text())]


def taken(steps, indirect=()):
    return [(source, target) for source, target in zip(steps, steps[1:])
            if target != source + 4 or source in indirect]


def profile(program, out="exact.preagg"):
    code = run("aarch64-linux-gnu-objdump", "-d", "--no-show-raw-insn", program).stdout
    branches = taken(trace(program), {int(at, 16) for at in re.findall(r"(\w+):\tbr\t", code)})
    counts = Counter((*branch, after[0]) for branch, after in zip(branches, branches[1:]))
    Path(out).write_text("".join("T %x %x %x %d\n" % (*key, n) for key, n in counts.items()))
    return out


def arrivals(program, functions):
    """How often each block of those is entered, by a converted profile of `program`."""
    hotweld("convert", program, "-p", profile(program), "-o", "converted.fdata")
    counts = Counter()
    for row in map(str.split, lines("converted.fdata")):
        if len(row) == 8 and row[4] in functions:
            counts[row[4], row[5]] += int(row[7])
    return counts


def optimize(program, *flags, trained=None, out="fast"):
    """By the profile of `trained`, a build with the same addresses. Returns the summary."""
    said = hotweld("optimize", program, "-p", profile(trained or program), "-o", out, *flags).stderr
    assert result(out) == result(program)
    return said


def shuffle(binary, seed, out="shuffled"):
    """Returns the number of functions that moved."""
    said = hotweld("optimize", binary, "--shuffle", seed, "-o", out).stderr
    return int(re.search(r"hot bytes of (\d+) functions", said)[1])


def check_layouts(program, seeds):
    expected = run(*QEMU, program).stdout
    for seed in seeds:
        assert shuffle(program, seed) >= 8
        assert run(*QEMU, "shuffled").stdout == expected, seed
    for strip in ("aarch64-linux-gnu-strip", "llvm-strip-22"):
        assert run(strip, "shuffled", "-o", "bare").stderr == ""
        assert run(*QEMU, "bare").stdout == expected, strip
    return expected


def check_program(compiler, source, flags, seeds):
    """Links it with symbols and relocations, and with neither."""
    flags = for_arm(compiler) + flags
    run(compiler, "-O2", "-w", "-c", source, *flags, "-o", "program.o")
    stripped, full = (compile_program(name, "program.o", *flags, *extra, compiler=compiler,
                                      relocations=not extra)
                      for name, extra in (("stripped", ["-s"]), ("full", [])))
    check_layouts(stripped, [seed + 100 for seed in seeds])
    return check_layouts(full, seeds)


def listing(binary, section=".text"):
    """The address, the mnemonic and the operands of each instruction."""
    text = run("aarch64-linux-gnu-objdump", "-d", "--no-show-raw-insn", "-j", section, binary)
    return [(int(address, 16), mnemonic, operands) for address, mnemonic, operands in
            re.findall(r"^ *(\w+):\t(\S+)\t?(.*)", text.stdout, re.M)]
