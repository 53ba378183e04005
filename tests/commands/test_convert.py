"""`hotweld convert` as a command: its formats, its flags, and what it refuses."""
import collections
import gzip
import os
import re
from pathlib import Path

import pytest
from harness import (BAD_USAGE, SYSTEM, assemble, compile_program, hotweld, lines, perf2bolt,
                     refusal, run, symbols)
from profiles import outlines
from synthetic import exhaustive_profile, random_profile, shapes


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("convert")
    binary = shapes(folder / "shapes")
    return binary, exhaustive_profile(binary, folder / "all.preagg")


@pytest.fixture
def program(built):
    return built[0]


@pytest.fixture
def traces(built):
    return built[1]


def converted(binary, *profiles_and_flags, **options):
    hotweld("convert", binary, "-o", "converted", "-p", *profiles_and_flags, **options)
    return Path("converted").read_bytes()


@pytest.mark.parametrize("kind", ["fdata", "yaml"])
def test_llvm_bolt_optimizes_from_the_profile(program, traces, kind):
    converted(program, traces, f"--profile-format={kind}")
    done = run("llvm-bolt-22", program, "-data", "converted", "-o", "bolted", "-v=1",
               "--reorder-blocks=ext-tsp", "--reorder-functions=cdsort", "--split-functions")
    log = done.stdout + done.stderr
    assert int(re.search(r"(\d+) out of \d+ functions in the binary", log)[1]) > 5
    assert not re.search("possibly stale|hash mismatch|did not match", log)
    assert run("./bolted").stdout == run(program).stdout


def test_preaggregated_output_loses_nothing(program, traces):
    mixed = Path("mixed")
    some_call = next(line for line in lines(traces) if line.startswith("B"))
    mixed.write_text(Path(traces).read_text() + f"R {' '.join(some_call.split()[1:3])} 0 4\n")
    Path("shrunk").write_bytes(converted(program, mixed, "--profile-format=preagg"))
    assert converted(program, "shrunk") == converted(program, mixed)
    perf2bolt(program, "shrunk", "theirs")
    assert lines("theirs") == lines("converted")


def test_several_inputs_add_up(program, traces):
    records = Path(traces).read_text().splitlines(keepends=True)
    Path("a").write_text("".join(records[::2]))
    Path("b").write_text("".join(records[1::2]))
    Path("nothing").write_text("# no records\n")
    assert converted(program, "a", "-p", "nothing", "-p", "b") == converted(program, traces)


def test_several_fdata_inputs_add_up(program, traces):
    Path("once").write_bytes(converted(program, traces))
    assert converted(program, "once", "-p", "once") == converted(program, traces, "-p", traces)
    assert "different kinds" in refusal("convert", program, "-p", "once", "-p", traces, "-o", "x")


@pytest.mark.parametrize("kind", ["fdata", "yaml", "preagg"])
def test_any_thread_count_gives_the_same_bytes(program, traces, kind):
    results = {converted(program, traces, f"-profile-format={kind}", "-j", n) for n in (1, 2, 7)}
    assert len(results) == 1


def test_standard_streams_and_compression(program, traces):
    expected = converted(program, traces)
    packed = run("zstd", "-c", traces, text=False).stdout
    piped = hotweld("convert", program, "-p", "-", "-o", "-", input=packed, text=False)
    assert piped.stdout == expected
    hotweld("convert", program, "-p", traces, "-o", "out.zst")
    assert run("zstd", "-dc", "out.zst", text=False).stdout == expected
    assert converted(program, "out.zst") == expected
    Path("cut.zst").write_bytes(packed[:-9])
    refuses(program, "cut.zst", "cut.zst: the zstd data is cut short")


@pytest.mark.parametrize("resave", [
    lambda text: text.replace("\n", "\r\n"),
    lambda text: "\ufeff" + text,
    lambda text: text.replace(" ", "\t"),
    lambda text: "# from host 7\n\n" + text.replace("\n", "  \n\n"),
    lambda text: text.replace("\n", " # why\n"),
    lambda text: text.rstrip(),
    lambda text: re.sub(r"(?m)^(.) (?!X)", r"  \1  0x", text),
    lambda text: re.sub(r"(?m)(?<=.) .*", lambda found: found[0].upper(), text),
])
def test_text_as_people_save_it(program, traces, resave):
    Path("my profile.txt").write_bytes(resave(Path(traces).read_text()).encode())
    assert converted(program, "my profile.txt") == converted(program, traces)


def test_flags_of_perf2bolt(program, traces):
    assert converted(program, traces, "-pa", "--strict=0", "-lite=false", "--allow-stripped",
                     "-v=1", "--heatmap", "h", "-enable-bat", "--thread-count=1", "-show-density=0",
                     "--profile-density-cutoff-hot=900000") == converted(program, traces)


@pytest.mark.parametrize("flags", [["--relocs=0"], ["-terminal-trap=0", "--terminal-x86-hlt=0"]])
def test_flags_that_change_the_cfg(flags):
    binary = assemble("program", """
        func f; ud2; 1: nop; hlt; 2: jne 1b; jne 2b; jne f.cold; call _start; ret; end f
        local f.cold; ret; end f.cold
    """)
    profile = exhaustive_profile(binary)
    assert converted(binary, profile) != converted(binary, profile, *flags)
    perf2bolt(binary, profile, "theirs", *flags)
    assert lines("converted") == lines("theirs")


def branch_totals(fdata):
    """By function: what stays inside it, what leaves it, and what enters its start."""
    totals = collections.defaultdict(lambda: [0, 0, 0])
    for _, source, _, _, target, offset, _, count in map(str.split, lines(fdata)):
        totals[source][source != target or offset == "0"] += int(count)
        totals[target][2] += int(count) * (offset == "0")
    return totals


@pytest.mark.parametrize("seed", range(4))
def test_fdata_and_yaml_carry_the_same_counts(program, seed):
    profile = random_profile(program, seed)
    summary = hotweld("convert", program, "-p", profile, "-o", "out", "-w", "out.yaml").stderr
    assert "are not a path" in summary
    totals = branch_totals("out")
    for name, function in outlines("out.yaml").items():
        blocks = function.get("blocks", [])
        sums = [sum(item["cnt"] for block in blocks for item in block.get(key, []))
                for key in ("succ", "calls")]
        if function["nblocks"]:
            assert sums + [function["exec"]] == totals[name], name
    perf2bolt(program, profile, "theirs")
    assert lines("out") == lines("theirs")


@pytest.mark.parametrize("flags", [[], ["--profile-use-dfs"]])
def test_yaml_and_fdata_convert_into_each_other(program, flags):
    as_yaml = ["--profile-format=yaml", *flags]
    profile = random_profile(program, 9)
    Path("direct.yaml").write_bytes(converted(program, profile, *as_yaml))
    Path("direct").write_bytes(converted(program, profile))
    assert converted(program, "direct", *as_yaml) == Path("direct.yaml").read_bytes()
    Path("back").write_bytes(converted(program, "direct.yaml"))
    assert converted(program, "back", *as_yaml) == Path("direct.yaml").read_bytes()


def test_plain_samples_make_usable_yaml(program):
    start = symbols(program)["guarded"]
    Path("in").write_text(f"E cycles\nS {start:x} 5\n")
    Path("samples.yaml").write_bytes(converted(program, "in", "--profile-format=yaml"))
    assert [block["events"] for block in outlines("samples.yaml")["guarded"]["blocks"]] == [5]
    log = run("llvm-bolt-22", program, "-data", "samples.yaml", "-o", "/dev/null").stdout
    assert "1 out of" in log
    assert converted(program, "samples.yaml") == b"no_lbr cycles\n1 guarded 0 5\n"


def refuses(binary, profile, *clues, **options):
    """The message has each of the clues, and an earlier output stays as it was."""
    Path("out").write_text("earlier")
    before = set(os.listdir())
    message = refusal("convert", binary, "-p", profile, "-o", "out", **options)
    assert all(str(clue) in message for clue in clues), message
    assert Path("out").read_text() == "earlier" and set(os.listdir()) == before


@pytest.mark.parametrize("line, clue", [
    ("T 1 2 3 -5", "count '-5' is negative"),
    ("T 1 2 3 9223372036854775808", "too large"),
    ("T 1 2 3 1.5", "not a whole decimal number"),
    ("T 1 2", "cut short"),
    ("B 1 2 3", "misprediction count is missing"),
    ("F 1 2 3 4", "unexpected '4'"),
    ("T 1 2 fffffffffffffffff 1", "not a hexadecimal address"),
    ("S lib.so:12 1", "neither X nor a build-id"),
    ("E \0cycles", "contains a NUL byte"),
    ("Q 1 2", "not one of the records"),
    ("T " + "1" * 2**20, "longer than the limit"),
], ids=lambda text: text[:12].replace("\0", ""))
def test_malformed_line(program, line, clue):
    Path("in").write_text(f"T 1 2 3 4\n\n{line}")
    refuses(program, "in", "in:3:", clue)


def test_profile_that_misses_the_binary(program):
    Path("in").write_text("T 55d000001000 55d000002000 55d000002010 9\n")
    refuses(program, "in", program, "run-time addresses")
    assert converted(program, "in", "--allow-empty") == b""
    Path("in").write_text("")
    refuses(program, "in", "--allow-empty", "hotweld inspect")


def test_stripped_code_without_unwind_tables():
    program = assemble("program", "func f; jmp g; end f; func g; ret; end g", relocations=False)
    at = symbols(program)
    Path("in").write_text(f"T {at['f']:x} {at['g']:x} {at['g']:x} 9\n")
    run("strip", program)
    refuses(program, "in", "neither symbols nor unwind tables", "--debug-file")


def test_rebuilt_binary(program, traces):
    rebuilt = shapes("rebuilt", "-O1")
    refuses(rebuilt, traces, "not recorded from this build", "hotweld remap")
    hotweld("convert", rebuilt, "-p", traces, "-o", "forced", "--ignore-build-id")
    for kind, clue in (("fdata", "remap"), ("yaml", "remap"), ("preagg", "is for build-id")):
        Path("old").write_bytes(converted(program, traces, f"--profile-format={kind}"))
        refuses(rebuilt, "old", clue)
    steps = (line.split() for line in lines(traces) if line.startswith("F"))
    Path("samples").write_text("".join(f"S {step[1]} 1\n" for step in steps))
    assert converted(program, "samples").startswith(b"no_lbr")
    refuses(rebuilt, "samples", "start an instruction")


def test_code_without_symbols_does_not_pass_for_another_build():
    Path("small.c").write_text("int main(int argc, char **argv) { return argv[argc] != 0; }")
    binary = compile_program("small", "small.c", "-s", relocations=False)
    assert b"1 __cxa_finalize@PLT 0 2 13\n" in converted(binary, exhaustive_profile(binary))


def test_binary_and_profile_swapped(program, traces):
    refuses(traces, program, traces, "not an ELF file", "-p")
    refuses(program, program, "ELF")


def test_unreadable_files(program, traces):
    refuses(program, "absent", "absent: No such file or directory", status=SYSTEM)
    refuses("absent", traces, "absent: No such file or directory", status=SYSTEM)
    refuses(".", traces, "is a directory")
    assert "No such file" in refusal("convert", program, "-p", traces, "-o", "a/b", status=SYSTEM)


def test_other_compression_is_named(program, traces):
    Path("in.gz").write_bytes(gzip.compress(Path(traces).read_bytes()))
    refuses(program, "in.gz", "in.gz", "gzip")


@pytest.mark.parametrize("offset, patch, clue", [
    (4, b"\1", "32-bit"), (5, b"\2", "big-endian"), (18, b"\xf3\0", "another CPU"),
    (16, b"\1\0", "object file"), (40, b"\xff" * 8, "cut short or damaged"),
])
def test_unsupported_binary(program, traces, offset, patch, clue):
    image = bytearray(program.read_bytes())
    image[offset:offset + len(patch)] = patch
    Path("odd").write_bytes(image)
    refuses("odd", traces, "odd", clue)


def test_kernel_and_debug_file(program, traces):
    refuses(assemble("vmlinux", "", "-Wl,-Ttext=0xffffffff81000000"), traces, "a kernel")
    run("objcopy", "--only-keep-debug", program, "debug")
    refuses("debug", traces, "--debug-file")


def test_output_that_names_an_input(program, traces):
    os.symlink(traces, "link")
    for flags in (["-o", "link"], ["-o", "x", "-w", program]):
        assert "would replace the input" in refusal("convert", program, "-p", traces, *flags,
                                                    status=BAD_USAGE)


def test_failed_second_output_keeps_the_first(program, traces):
    Path("out").write_text("earlier")
    refusal("convert", program, "-p", traces, "-o", "out", "-w", "/dev/full", status=SYSTEM)
    assert Path("out").read_text() == "earlier"
