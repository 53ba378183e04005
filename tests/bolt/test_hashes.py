"""Function and block hashes, against those of BOLT."""
import random
import re

import pytest

from harness import PROGRAMS, assemble, compile_program, hotweld, perf2bolt, run, symbols
from synthetic import disassemble

ARM = "aarch64-linux-gnu-gcc"
AS_YAML = "--profile-format=yaml"


def visit_every_block(binary):
    """Writes a profile that steps over each instruction and takes each direct branch."""
    records = []
    for insns in disassemble(binary, "-j", ".text"):
        records.append(f"B X:0 {insns[0].address:x} 1 0")
        records += [f"F {a.address:x} {b.address:x} 1" for a, b in zip(insns, insns[1:])]
        records += [f"B {insn.address:x} {insn.target:x} 1 0" for insn in insns if insn.target]
    profile = binary.with_suffix(".preagg")
    profile.write_text("\n".join(records) + "\n")
    return profile


def hashes(path):
    """Maps (function, None) and (function, block) to a hash, for the functions that have one."""
    found = {}
    for function in path.read_text().split("  - name:")[1:]:
        name = function.split()[0]
        own, *blocks = re.findall(r"hash: +(\w+)", function)
        if own != "0x0":
            found[name, None] = own
            found |= {(name, int(bid)): block for bid, block in
                      zip(re.findall(r"- bid: +(\d+)", function), blocks, strict=True)}
    return found


def our_hashes(binary, *flags):
    out = binary.with_suffix(".yaml")
    hotweld("convert", binary, "-p", visit_every_block(binary), "-o", out, AS_YAML, *flags,
            "--ignore-build-id")  # no program could run like that
    return hashes(out)


def bolt_hashes(binary, *flags):
    out = binary.with_suffix(".bolt")
    perf2bolt(binary, visit_every_block(binary), out, AS_YAML, *flags)
    return hashes(out)


def assert_equal_to_bolt(binary, *flags, functions):
    """BOLT must hash `functions`, which are names or a number, and all as hotweld does."""
    ours, theirs = our_hashes(binary, *flags), bolt_hashes(binary, *flags)
    names = {name for name, _ in theirs}
    assert len(names) >= functions if isinstance(functions, int) else names >= set(functions)
    assert {key: ours.get(key) for key in theirs} == theirs


def test_known_x86_hashes(tmp_path):
    binary = assemble(tmp_path / "a", """
        func f; test %edi, %edi; je 1f; mov var+4(%rip), %eax; ret
        1: mov $-1, %eax; {disp32} jmp g; end f
        func g; ret; end g
        .data; var: .quad 0; .size var, 8""", "-Wl,-Tdata=0x402000")
    ours = our_hashes(binary)
    assert [ours["f", block] for block in (None, 0, 1, 2)] == [
        "0x2D8BD923A456D11B", "0x51000826EA2D0000", "0x4CFD50D9480004", "0x4C37766201000B"]


@pytest.mark.parametrize("relocations, middle",
                         [(True, "0x7C82518BDF8F0004"), (False, "0x7C824715DF8F0004")])
def test_known_aarch64_hashes(tmp_path, relocations, middle):
    binary = assemble(tmp_path / "a", """
        func f; cbz w0, 1f; adrp x1, var; ldr w0, [x1, :lo12:var]; nop; 1: ret; end f
        .data; var: .word 0""", "-Wl,-Ttext=0x410000,-Tdata=0x420010", compiler=ARM,
                      relocations=relocations)
    ours = our_hashes(binary)
    assert [ours["f", block] for block in (None, 0, 1, 2)] == [
        "0xB5F12CBDB1BFC014", "0x3100223E011B0000", middle, "0xB7347125840010"]


def as_functions(bodies, branch):
    """Each line of a body gets a block of its own, so that a wrong one is named."""
    return "".join(
        f"func {name}\n" + f"{body.strip()}\n".replace("\n", f"; {branch} 9f; 9:\n")
        + f"ret; end {name}\n" for name, body in bodies.items())


DATA = """
    .data
    .globl array; .type array, %object
    empty_alias: array: .zero 24; inner: .zero 40; .size array, 64
    .type own, %object; own: .zero 16; .size own, 16
    nameless: .zero 32
"""

X86 = {
    "prefixes": """
        lock addl $1, (%rdi)
        .byte 0x66; lock; incl (%rax)
        xacquire lock orl $1, (%rdi)
        xrelease movl $0, (%rdi)
        rep stosq; repne scasb; addr32 movsb; pause
        mov %fs:0x28, %rax; .byte 0x66; cs nopw 0(%rax,%rax,1)
        bnd call prefixes; notrack call *%rax
        .byte 0x66, 0x66, 0x48; call prefixes; .byte 0x66; call prefixes
        test %eax, %eax; .byte 0x66, 0x0f, 0x84, 0, 0""",
    "integers": """
        mov %ah, %bh; mov %sil, %r9b; mov $1, %ah; mov $-1, %dil
        mov $-1, %ecx; add $-1, %ecx; movabs $1 << 63, %r11; movabs 0x123456789a, %al
        xchg %r8, %rax; bswap %r13d; push %r12; pop %fs; enter $256, $3
        shl %cl, %rdx; sar %eax; setae %r10b; cmovle %ax, %dx; endbr64; syscall""",
    "addresses": """
        lea (%rsp), %rax; lea (%r12), %rax; lea -8(%r13), %eax; lea 16(,%r9,8), %rax
        .byte 0x8b, 0x04, 0x20, 0x8b, 0x04, 0x64; mov 0x10, %eax; mov (%eax,%r8d,2), %ebx
        lea array+32(%rip), %rax; cmpl $5, own+4(%rip); lea nameless+8(%rip), %rax
        lea array+64(%rip), %rax; lea inner(%rip), %rax; call *array+8(%rip)
        lea integers(%rip), %rax; lea in_text+8(%rip), %rax; lea 9f(%rip), %rax""",
    "floats": """
        fldt 16(%rsp); fxch %st(3); fsubrp; fstsw %ax; fcmovnbe %st(2), %st; fldz
        paddb %mm1, %mm7; cmpltps %xmm9, %xmm1; pblendvb %xmm2, %xmm3; extrq $4, $8, %xmm1""",
    "vectors": """
        vzeroupper; vblendvps %ymm11, (%rax), %ymm2, %ymm3; vpcmov %xmm1, %xmm2, %xmm3, %xmm4
        vpgatherdd %ymm1, (%rax,%ymm4,4), %ymm3; vpscatterqq %zmm1, 64(%rax,%zmm20,8){%k2}
        vaddps 128(%rdi){1to16}, %zmm30, %zmm17{%k7}{z}; vmulpd {rz-sae}, %zmm1, %zmm2, %zmm3
        vpcmpub $5, -64(%rsi), %zmm16, %k1; kmovq %k1, %rax; tdpbssd %tmm1, %tmm2, %tmm3""",
    "newer_than_zydis": """
        .byte 0xc4, 0xe2, 0x7f, 0xcb, 0xc1, 0xc4, 0xe2, 0x77, 0x50, 0x05, 0, 0, 0, 0""",
}
X86_ABSOLUTE = {
    "absolute": """
        mov $array+80, %eax; movq $own+8, (%rsp); movl $array, own(%rip); movabs $inner, %rax
        mov array-8(,%rax,8), %rax; mov $integers, %edi; call *array(,%rax,8)
        mov $missing, %eax; mov array@GOTPCREL(%rip), %rax""",
}
X86_FLOW = """
    func tail_calls; test %edi, %edi; jne floats; js 1f; jmp vectors
    1: jp 2f; pop %rbx; jmp *%rax; 2: jo 3f; pop %rbx; jmp *8(%rax); 3: jmp *%rcx; end tail_calls
    func relative_table; lea .Lrelative(%rip), %rdx; movslq (%rdx,%rdi,4), %rax; add %rdx, %rax
    jmp *%rax; .La: inc %eax; .Lb: jle .La; jmp .Lc; .Lc: ret; end relative_table
    func unused_table; lea .Lunused(%rip), %rdx; .Ld: nop; .Le: xbegin .Ld; ret; end unused_table
    func unreachable_end; test %eax, %eax; je 1f; call 1f; ret; 1: end unreachable_end; int3
    .type in_text, %object; in_text: .fill 16, 1, 0x90
    func last; ret; end last
    .weak missing
    .section .rodata
    .Lrelative: .long .Lc - .Lrelative, .La - .Lrelative, .Lb - .Lrelative, 0
    .Lunused: .long .Ld - .Lunused, .Le - .Lunused
    .text
"""
X86_ABSOLUTE_TABLE = """
    func absolute_table; jmp *.Ltable(,%rdi,8); .Lf: inc %eax; .Lg: ret; end absolute_table
    .section .rodata; .Ltable: .quad .Lg, .Lf; .text
"""


@pytest.mark.parametrize("relocations", [True, False])
@pytest.mark.parametrize("is_pie", [True, False])
def test_odd_x86_instructions(tmp_path, relocations, is_pie):
    bodies = X86 if is_pie else X86 | X86_ABSOLUTE
    source = as_functions(bodies, "jne") + X86_FLOW + X86_ABSOLUTE_TABLE * (not is_pie) + DATA
    binary = assemble(tmp_path / "a", source, *["-pie"] * is_pie, relocations=relocations)
    assert_equal_to_bolt(binary, functions=[*bodies, "tail_calls", "unreachable_end"])
    assert_equal_to_bolt(binary, "--profile-use-dfs", functions=["tail_calls"])


AARCH64 = {
    "integers": """
        mov x0, sp; mov x1, x2; mov w3, -2; movk x4, 7, lsl 48; and x5, x6, 0xff00ff00ff00ff00
        ubfx w0, w1, 3, 5; bfi x0, x1, 8, 8; add x0, sp, w1, sxtw 2; ccmp x0, 31, 4, le
        ldp x29, x30, [sp], 32; str q0, [x1, -16]!; ldrsh w0, [x1, x2, lsl 1]
        prfm pldl2strm, [x0]""",
    "system": """
        paciasp; autia1716; bti c; hint 100; dmb ishld; mrs x0, tpidr_el0; dc zva, x0; svc 0""",
    "atomics": """
        casal x0, x1, [x2]; caspa w2, w3, w4, w5, [sp]; ldaddl w0, wzr, [x1]; ldaxp x0, x1, [x2]""",
    "vectors": """
        ld4 {v30.4s, v31.4s, v0.4s, v1.4s}, [x0], 64; fmla v0.2d, v1.2d, v31.d[1]; fmov d0, -1.5
        fmov x0, v1.d[1]; sha512su0 v0.2d, v1.2d; movi v0.2d, 0xff00ff; sshr v0.8h, v1.8h, 16
        whilelo p1.b, x0, x1; ld1d z0.d, p7/z, [x0, x1, lsl 3]; ctermne w0, w1; dup z3.s, -128""",
    "addresses": """
        adrp x0, array+32; add x0, x0, :lo12:array+32; ldr w1, [x0, :lo12:own+4]
        adrp x0, nameless+8; ldrb w0, [x0, :lo12:nameless+8]
        adrp x0, :got:array; ldr x0, [x0, :got_lo12:array]; adr x0, own+8; adr x0, integers
        movz x0, :abs_g1:inner; movk x0, :abs_g0_nc:inner; ldr x0, own""",
}
AARCH64_FLOW = """
    func branches; tbnz x0, 40, 1f; bl system; b.hi atomics; b vectors
    1: cbz w0, 2f; ldp x29, x30, [sp], 16; br x16
    2: brk 1; retaa; end branches
    func island; ldr x0, 1f; adr x1, 2f; ret; .balign 8; 1: .quad 1; 2: .quad 2; end island
    func gcc_table; adrp x0, own; add x0, x0, :lo12:own; ldrb w0, [x0, w1, uxtw]
    adr x1, 1f; add x0, x1, w0, sxtb 2; br x0; 1: ret; end gcc_table
    func relaxed_table; adr x0, own; ldrb w0, [x0, w1, uxtw]
    adr x1, 1f; add x0, x1, w0, sxtb 2; br x0; 1: ret; end relaxed_table
    func distances; nop; .La: nop; ret; end distances
    .section .rodata; .word .La - .; .text
"""


@pytest.mark.parametrize("relocations", [True, False])
def test_odd_aarch64_instructions(tmp_path, relocations):
    source = ".arch armv8.5-a+sve+sha3\n" + as_functions(AARCH64, "b.ne") + AARCH64_FLOW + DATA
    binary = assemble(tmp_path / "a", source, compiler=ARM, relocations=relocations)
    assert_equal_to_bolt(binary, functions=[*AARCH64, "branches", "island", "gcc_table"])
    assert_equal_to_bolt(binary, "--profile-use-dfs", functions=["branches"])


@pytest.mark.parametrize("relocations", [True, False])
def test_same_bytes_that_mean_different_things(tmp_path, relocations):
    """Each instruction comes first where it is plain, and then where it is not."""
    load = "" if relocations else "mov table(,%rdi,8), %rax"
    binary = assemble(tmp_path / "a", f"""
        .macro tail; movabs $1, %rax; ret; .endm
        func plain; mov $0x502004, %eax; {load}; je 1f; tail; 1: ret; end plain
        func relocated; mov $var+4, %eax; tail; end relocated
        func switch; mov table(,%rdi,8), %rax; jmp *%rax; 2: tail; 3: tail; end switch
        func unreachable; je 1f; tail; 1: end unreachable; .skip 8, 0x90
        .section .rodata; table: .quad 2b, 3b
        .data; var: .quad 0; .size var, 8""", "-Wl,-Tdata=0x502000", relocations=relocations)
    assert_equal_to_bolt(binary, "--thread-count=1",
                         functions=["plain", "relocated", "switch", "unreachable"])


def test_compare_and_branch_and_returns_with_a_label_end_blocks(tmp_path):
    binary = assemble(tmp_path / "a", """
        func f; .inst 0x74010060; nop; .inst 0x5500005f; ret; end f""", compiler=ARM)
    ours, theirs = our_hashes(binary), bolt_hashes(binary)
    assert ours.keys() == theirs.keys() and ("f", 2) in ours
    assert ours["f", None] == theirs["f", None]


# In the 0f map. After one of these, the random bytes that are meant as ModRM could be a branch.
WITHOUT_MODRM = {*range(0x04, 0x10), *range(0x30, 0x3b), 0x77, *range(0x80, 0x90),
                 *range(0xa0, 0xab), *range(0xc8, 0xd0)}


def random_x86(pick):
    """An instruction with a ModRM byte, up to its immediate. Most are invalid."""
    def byte():
        return pick.randrange(256)

    opcode = pick.choice([value for value in range(256) if value not in WITHOUT_MODRM])
    escape = pick.choice([
        [*pick.choice([[], [0x66], [0xf2], [0xf3]]), 0x40 | byte() & 15, 0x0f],
        [0xc4, byte() & 0xe0 | pick.randint(1, 3), byte() | pick.choice([0, 0x78])],
        [0x62, byte() & 0xe0 | 0x10 | pick.choice([1, 2, 3, 5, 6]), byte() | 4, byte() & 0xdf | 8]])
    operand = pick.choice([[0xc0 | byte()], [0x44 | byte() & 0x38, byte(), byte()]])
    return [*escape, opcode, *operand]


def test_random_x86_encodings(tmp_path):
    pick = random.Random(1)
    codes = [" ".join(map(hex, random_x86(pick) + [0x90])) for _ in range(4000)]
    # Within brackets, llvm-mc complains unless the bytes are whole instructions.
    complaints = run("llvm-mc-22", "--disassemble", "-triple=x86_64", status=None,
                     input="".join(f"[{code}]\n" for code in codes)).stderr
    rejected = set(map(int, re.findall(r"<stdin>:(\d+):", complaints)))
    binary = assemble(tmp_path / "a", "".join(
        f"func f{line}; .byte {code.replace(' ', ',')}; jne 1f; 1: ret; end f{line}\n"
        for line, code in enumerate(codes, 1) if line not in rejected))
    assert_equal_to_bolt(binary, functions=500)


def test_random_aarch64_encodings(tmp_path):
    pick = random.Random(1)
    words = [pick.getrandbits(32) for _ in range(4000)]
    plain = [word for word in words  # no branch, adr or load of a literal
             if word >> 26 & 7 != 5 and word >> 24 & 0x9f != 0x10 and word >> 24 & 0x3b != 0x18]
    binary = assemble(tmp_path / "a", "".join(
        f"func f{word:x}; .inst {word}; b.ne 1f; 1: ret; end f{word:x}\n" for word in plain),
        compiler=ARM)
    assert_equal_to_bolt(binary, functions=1000)


@pytest.mark.parametrize("compiler, flags, relocations", [
    ("g++", "-pie -fPIC", True),
    ("g++", "-no-pie -fno-pie -O3 -march=skylake-avx512", True),
    ("g++", "-no-pie -fno-pie -fno-reorder-blocks-and-partition", False),
    ("g++", "-no-pie -fPIC -mcmodel=large", True),
    ("clang++-22", "-shared -fPIC -fuse-ld=lld", True),
    ("aarch64-linux-gnu-g++", "-pie -fPIC -O3 -march=armv8.4-a+sve", True),
    ("aarch64-linux-gnu-g++", "-pie -fPIE", False),
    ("clang++-22", "--target=aarch64-linux-gnu -fuse-ld=lld", True),
])
def test_compiled_program(tmp_path, compiler, flags, relocations):
    binary = compile_program(tmp_path / "a", PROGRAMS / "operands.cpp", *flags.split(),
                             compiler=compiler, relocations=relocations)
    assert_equal_to_bolt(binary, functions=["main", "'_ZL4stepill/1'"])
    assert_equal_to_bolt(binary, "--profile-use-dfs", functions=["main"])


def test_stripped_program_with_a_nameless_plt_entry(tmp_path):
    source = tmp_path / "a.c"
    source.write_text("""
        int puts(const char *);
        static int one(void) { return 1; }
        static int (*choose(void))(void) { return one; }
        static int chosen(void) __attribute__((ifunc("choose")));
        int main(void) { return chosen() ? puts("") : 2; }""")
    assert_equal_to_bolt(compile_program(tmp_path / "a", source, "-s", relocations=False),
                         functions=1)


def test_llvm_bolt_takes_the_profile_as_fresh(tmp_path):
    binary = compile_program(tmp_path / "a", PROGRAMS / "operands.cpp", compiler="g++")
    fresh, stale = binary.with_suffix(".yaml"), tmp_path / "stale.yaml"
    of_main = our_hashes(binary)["main", None]
    stale.write_text(fresh.read_text().replace(of_main, "0x1"))
    for profile, mismatches in (fresh, 0), (stale, 1):
        done = run("llvm-bolt-22", binary, "-data", profile, "-o", "/dev/null", "-v=1")
        assert (done.stdout + done.stderr).count("function hash mismatch") == mismatches


def test_instructions_missing_from_the_tables_are_reported(tmp_path):
    binary = assemble(tmp_path / "a", """
        func f; nop; pfadd %mm0, %mm1; ret; end f
        func g; pfmul %mm0, %mm1; ret; end g""")
    messages = hotweld("convert", binary, "-p", visit_every_block(binary), "-o", tmp_path / "out",
                       AS_YAML).stderr
    assert f"2 instructions, the first at {symbols(binary)['f'] + 1:#x}, are missing" in messages
