"""`hotweld optimize` with profiles: its layout, what it prints, and the file that it writes."""
import os
import re
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import pytest
import yaml

from harness import (BAD_DATA, BAD_USAGE, PROGRAMS, SYSTEM, assemble, build_id, compile_program,
                     hotweld, lines, perf2bolt, refusal, run, symbols)

SOURCE = PROGRAMS / "c_features.c"
ROUNDS = "3000000"

# The hot path of `hot` jumps over a cold block and some nops, and calls `leaf` but never `never`.
SMALL = """
    func hot
        test %edi, %edi
        {disp32} jne 1f
        call never
        .nops 9
    1:  .nops 3
        call leaf
        ret
    end hot
    func never; ret; end never
    func leaf; ret; end leaf
"""


def small_program():
    program = assemble("small", SMALL)
    hot, leaf = symbols(program)["hot"], symbols(program)["leaf"]
    Path("small.preagg").write_text(f"""
        T X:0 {hot:x} {hot + 2:x} 100
        T {hot + 2:x} {hot + 22:x} {hot + 25:x} 100
        T {hot + 25:x} {leaf:x} {leaf:x} 100
        T {leaf:x} {hot + 30:x} {hot + 30:x} 100""")
    return program


def disassembly(binary, function):
    text = run("objdump", "--no-show-raw-insn", f"--disassemble={function}", binary).stdout
    return [re.sub(r" +([0-9a-f]+ )?", " ", line) for line in re.findall(r":\t(.*)", text)]


def optimize(binary, profile, out="fast", *flags):
    return hotweld("optimize", binary, "-p", profile, "-o", out, *flags).stderr


def dyno(said, label):
    row = re.search(rf"([\d,]+) +([\d,]+) +\S+  {label}$", said, re.MULTILINE)
    return int(row[1].replace(",", "")), int(row[2].replace(",", ""))


def trace(program, out):
    """Turns the instructions that a PIE says it has stepped through into an exact profile."""
    listing = run("objdump", "-d", "--no-show-raw-insn", program).stdout
    starts = [int(address, 16) for address in re.findall(r"^ +(\w+):", listing, re.MULTILINE)]
    following = dict(zip(starts, starts[1:]))
    steps = [int(line, 16) for line in run(Path(program).absolute()).stderr.split()]
    taken = [(a, b) for a, b in zip(steps, steps[1:]) if following.get(a) != b]
    Path(out).write_text("".join(f"T {branch:x} {target:x} {end:x} 1\n"
                                 for (branch, target), (end, _) in zip(taken, taken[1:])))
    return Path(out).absolute()


@pytest.fixture(scope="module", params=["relocations", "stripped"])
def profiled(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    stripped = request.param == "stripped"
    program = compile_program(folder / "program", SOURCE, "-rdynamic", "-s" if stripped else "-g",
                              relocations=not stripped)
    return program, trace(program, folder / "profile")


def test_layout_inverts_splits_and_drops_nops():
    said = optimize(small_program(), "small.preagg")
    assert disassembly("fast", "hot") == [
        "test %edi,%edi", "je <hot.org.0+0x8>", "call <leaf>", "ret"]
    assert disassembly("fast", "hot.org.0")[1] == "jmp <hot+0x2>"
    at = symbols("fast")
    assert at["never"] == symbols("small")["never"] and 0 < at["leaf"] - at["hot"] < 64
    assert dyno(said, "taken branches") == (100, 0)


def test_a_branch_within_the_copy_is_shortened():
    program = assemble("loop", "func spin; dec %edi; {disp32} jne spin; ret; end spin")
    spin = symbols(program)["spin"]
    Path("p").write_text(f"T {spin + 2:x} {spin:x} {spin + 2:x} 9\n"
                         f"T {spin + 2:x} {spin:x} {spin + 8:x} 1")
    assert "moved 5 hot bytes" in optimize(program, "p")


def test_fall_throughs_that_fdata_lacks_are_restored():
    program = assemble("split", """
        func f; test %edi, %edi; jz 1f; js f.cold; inc %eax; 1: ret; end f
        local f.cold; ud2; end f.cold""", relocations=False)
    Path("p.fdata").write_text("0 [unknown] 0 1 f 0 0 100\n1 f 2 1 f 8 0 10\n")
    optimize(program, "p.fdata")
    assert "inc %eax" in disassembly("fast", "f")


def test_output_runs_is_deterministic_and_leaves_the_input(profiled):
    program, profile = profiled
    before = program.read_bytes()
    said = optimize(program, profile, "fast", "--threads=1")
    optimize(program, profile, "again", "--threads=5")
    assert Path("fast").read_bytes() == Path("again").read_bytes()
    assert program.read_bytes() == before
    assert run("./fast").stdout == run(program).stdout
    taken_before, taken_after = dyno(said, "taken branches")
    assert taken_after < taken_before
    assert "hold data, or a label whose address is taken" in said
    assert not re.search(r"redirected 0 jump", said)
    has_relocations = ".rela.text" in run("readelf", "-SW", program).stdout
    assert ("the pointers to 0 functions" not in said) == has_relocations


@pytest.mark.parametrize("kind", ["fdata", "yaml"])
def test_converted_profiles_give_the_same_gain(profiled, kind):
    program, profile = profiled
    hotweld("convert", program, "-p", profile, "-o", "converted", f"--profile-format={kind}")
    said = optimize(program, "converted")
    assert "remapped" not in said and "jump table entries" in said
    assert run("./fast").stdout == run(program).stdout
    assert dyno(said, "taken branches") == dyno(optimize(program, profile), "taken branches")


def test_recordings_with_and_without_branches(profiled):
    program, _ = profiled
    hotweld("record", "-o", "branches.data", "--", program, ROUNDS)
    run("perf", "record", "-N", "-e", "cpu-clock:u", "-o", "plain.data", program, ROUNDS)
    for recording in ("branches.data", "plain.data"):
        assert ("inferred" in optimize(program, recording)) == (recording == "plain.data")
        assert run("./fast").stdout == run(program).stdout


def test_a_stale_profile_is_remapped():
    old = compile_program("old", SOURCE)
    new = compile_program("new", SOURCE, "-fstack-protector-all")
    profile = trace(old, "old.preagg")
    hotweld("convert", old, "-p", profile, "-o", "old.yaml", "--profile-format=yaml")
    for profile, flags in (("old.yaml", []), (profile, ["--old-binary", old])):
        said = optimize(new, profile, "fast", *flags)
        assert "remapped" in said and dyno(said, "taken jump table branches")[0] > 0
        assert run("./fast").stdout == run("./new").stdout


def edges(path):
    """The edge counts of a YAML profile, by function hash and blocks."""
    counts = Counter()
    for function in yaml.safe_load(Path(path).read_text())["functions"]:
        for block in function.get("blocks", []):
            for edge in block.get("succ", []):
                counts[function["hash"], block["bid"], edge["bid"]] += edge["cnt"]
    return counts


def test_a_profile_of_the_output_describes_the_input(profiled):
    program, profile = profiled
    optimize(program, profile)
    hotweld("convert", program, "-p", profile, "-o", "truth", "--profile-format=yaml")
    hotweld("convert", "fast", "-p", trace("fast", "fast.preagg"), "-o", "ours.fdata", "-w", "ours")
    perf2bolt("fast", "fast.preagg", "theirs", "--profile-format=yaml")
    truth = edges("truth")
    for translated in (edges("ours"), edges("theirs")):
        # Only BAT has the jumps of a PIE's computed goto as edges.
        error = sum(abs(translated[edge] - count) for edge, count in truth.items())
        assert error < 0.05 * truth.total()
    optimize(program, "ours.fdata", "second")
    assert run("./second").stdout == run(program).stdout


def test_branches_in_the_original_translate_too():
    optimize(small_program(), "small.preagg")
    at = symbols("fast")
    original, copy = at["hot.org.0"], at["hot"]
    Path("p").write_text(f"""
        B X:0 {original:x} 7 0
        B {original + 2:x} {copy + 2:x} 7 0
        B {copy + 2:x} {original + 8:x} 5 0
        B {original + 8:x} {at["never"]:x} 5 0
    """.replace("  ", "").lstrip())
    hotweld("convert", "fast", "-p", "p", "-o", "ours")
    perf2bolt("fast", "p", "theirs")
    expected = ["0 [unknown] 0 1 hot 0 0 7", "1 hot 2 1 hot 8 0 5", "1 hot 8 1 never 0 0 5",
                "boltedcollection"]
    assert lines("ours") == expected
    assert lines("theirs") == sorted([*expected, "1 hot 2 1 hot 2 0 7"])


def test_an_added_jump_counts_as_its_block_running_on():
    program = assemble("program", """
        func f; test %edi, %edi; jz 1f; inc %eax; add $100000, %eax; 1: ret; end f""")
    f = symbols(program)["f"]
    Path("p").write_text(f"T X:0 {f:x} {f + 11:x} 1\nT X:0 {f:x} {f + 2:x} 99\n"
                         f"T {f + 2:x} {f + 11:x} {f + 11:x} 99")
    optimize(program, "p")
    assert disassembly("fast", "f")[2:] == ["ret", "inc %eax", "add $0x186a0,%eax", "jmp <f+0x4>"]
    copy = symbols("fast")["f"]
    Path("p").write_text(f"B {copy + 12:x} {copy + 4:x} 3 0")
    hotweld("convert", "fast", "-p", "p", "-o", "ours")
    assert lines("ours") == ["1 f 4 1 f b 0 3", "boltedcollection"]


def test_gdb_and_perf_name_the_copies(profiled):
    optimize(*profiled)
    said = run("gdb", "-batch", "-nx", "-ex", "starti", "-ex", "break dense_switch",
               "-ex", "continue", "-ex", "continue", "-ex", "info symbol $pc", "-ex", "backtrace",
               "./fast",
               stdin=subprocess.DEVNULL).stdout
    assert re.search(r"dense_switch.* in section \.text", said)
    assert re.search(r"#1 .* work \(.*\n#2 .* main \(", said)
    run("perf", "record", "-N", "-e", "cpu-clock:u", "-o", "perf.data", "./fast", ROUNDS)
    report = run("perf", "report", "--stdio", "--sort=symbol").stdout
    assert {"goto_table", "work"} <= set(re.findall(r"\[\.\] (\S+)", report))


def test_mode_bits_and_build_id():
    program = small_program()
    program.chmod(0o2771)
    optimize(program, "small.preagg")
    assert os.stat("fast").st_mode == program.stat().st_mode
    hotweld("optimize", program, "--shuffle", 1, "-o", "other")
    ids = {build_id(binary).hex() for binary in (program, "fast", "other")}
    assert len(ids) == 3 and {len(each) for each in ids} == {40}


def test_skip_funcs():
    said = optimize(small_program(), "small.preagg", "fast", "--skip-funcs=h.t")
    assert "excluded by name, such as hot" in said
    assert symbols("fast")["hot"] == symbols("small")["hot"]


@pytest.mark.parametrize("compiler, call, size",
                         [("gcc", "call", 5), ("aarch64-linux-gnu-gcc", "bl", 4)])
def test_function_order(compiler, call, size):
    program = assemble("program", f"""
        func callee; ret; end callee
        func unused; ret; end unused
        func alone; ret; end alone
        func caller; {call} callee; ret; end caller""", compiler=compiler)
    at = symbols(program)
    Path("p").write_text(f"""
        T X:0 {at["alone"]:x} {at["alone"]:x} 3
        T X:0 {at["caller"]:x} {at["caller"]:x} 90
        T {at["caller"]:x} {at["callee"]:x} {at["callee"]:x} 90
        T {at["callee"]:x} {at["caller"] + size:x} {at["caller"] + size:x} 90""")
    hotweld("optimize", program, "-p", "p", "--function-order", "order")
    assert Path("order").read_text() in ("caller\ncallee\nalone\n", "callee\ncaller\nalone\n")


def test_the_linker_takes_the_function_order():
    program = compile_program("program", SOURCE)
    hotweld("optimize", program, "-p", trace(program, "profile"), "--function-order", "order")
    order = [name for name in Path("order").read_text().split() if ".cold" not in name]
    compile_program("ordered", SOURCE, "-ffunction-sections", "-fuse-ld=lld",
                    "-Wl,--symbol-ordering-file=order", compiler="clang-22")
    at = symbols("ordered")
    order = [name for name in order if name in at]
    assert len(order) >= 5 and sorted(order, key=at.get) == order


def refused(binary, **options):
    """The profile does not exist, so the refusal has to come before it is read."""
    said = refusal("optimize", binary, "-p", "missing", "-o", "out", **options)
    assert not [name for name in os.listdir() if name == "out" or name.startswith(".hotweld")]
    return said


@pytest.mark.parametrize("source, options, clue", [
    ('.section .gopclntab, "a"; .long 0', {}, "Go program"),
    (".data; .globl caml_frametable; caml_frametable: .quad 0", {}, "OCaml"),
    ('.data; .asciz "Undefined_recursive_module"', {}, "OCaml"),
    ('.section .clickhouse.hash; .long 0', {}, "hash of its own code"),
    ("func SymCryptModuleInit; ret; end SymCryptModuleInit", {}, "hash of its own code"),
    ('.section .svm_heap, "a"; .long 0', {}, "GraalVM"),
    (".bss; .zero 0x90000000", {}, "2 GiB"),
])
def test_unsuitable_programs_are_refused(source, options, clue):
    assert clue in refused(assemble("program", source, **options))


def test_a_kernel_is_refused():
    assert "kernel" in refused(assemble("vmlinux", "", "-Wl,-Ttext=0xffffffff81000000"))


def test_appended_data_is_not_dropped():
    program = small_program()
    program.write_bytes(program.read_bytes() + b"payload")
    assert "appended" in refused(program)


def test_optimized_binaries_are_refused_without_their_originals():
    optimize(program := small_program(), "small.preagg")
    run("llvm-strip-22", "fast", "-o", "bare")
    run("llvm-bolt-22", compile_program("program", SOURCE), "-o", "bolted")
    Path(program).unlink()
    for binary in ("fast", "bare", "bolted"):
        assert "already optimized" in refused(binary)


def test_a_failed_run_changes_nothing():
    program = small_program()
    shutil.copy(program, "saved")
    Path("bad").write_text("T 1 2")
    refusal("optimize", program, "-p", "bad", "-o", "saved", status=BAD_DATA)
    refusal("optimize", program, "-p", "small.preagg", "-o", program, status=BAD_USAGE)
    refusal("optimize", program, "-p", "small.preagg", "-o", "no/folder", status=SYSTEM)
    refusal("optimize", program, "-p", "small.preagg", status=BAD_USAGE)
    refusal("optimize", program, "-o", "saved", status=BAD_USAGE)
    assert "can be moved; the hottest is among those that were excluded by name" in refusal(
        "optimize", program, "-p", "small.preagg", "-o", "saved", "--skip-funcs=.*")
    assert program.read_bytes() == Path("saved").read_bytes()
