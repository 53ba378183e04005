"""The second round: a profile of an optimized binary, and the mistakes that it invites."""
import json
from pathlib import Path

import pytest

from harness import BAD_USAGE, assemble, compile_program, hotweld, lines, refusal, run, symbols

# The first block of `f` ends in a call that stands for one to another object.
LOOP = """
    local f; .cfi_startproc
        call away
    1:  dec %edi
        jnz 1b
        ret
    .cfi_endproc; end f
    func away; ret; end away
"""


@pytest.fixture
def rounds():
    """Leaves `program` and `fast`, and first.* and second.* for the same run of each."""
    def profile(binary, name):
        f = symbols(binary)["f"]
        Path(f"{name}.preagg").write_text(f"""
            T X:0 {f:x} {f:x} 100
            T X:0 {f + 5:x} {f + 7:x} 100
            T {f + 7:x} {f + 5:x} {f + 9:x} 100""")
        hotweld("convert", binary, "-p", f"{name}.preagg", "-o", f"{name}.fdata",
                "-w", f"{name}.yaml")

    profile(assemble("program", '.file "f.c"' + LOOP), "first")
    hotweld("optimize", "program", "-p", "first.preagg", "-o", "fast")
    profile("fast", "second")


def test_a_return_from_another_object_counts_for_the_edge_from_the_call(rounds):
    assert "1 f/1 0 1 f/1 5 0 100" in lines("first.fdata")
    assert "1 f/f.c/1 0 1 f/f.c/1 5 0 100" in lines("second.fdata")


def test_a_throw_is_not_taken_for_a_return():
    Path("p.cpp").write_text("""
        extern "C" int f() { try { throw 1; } catch (int) { return 1; } }
        int main() { return !f(); }""")
    program = compile_program("program", "p.cpp", compiler="clang++-22")

    def after_throw(binary):
        listing = run("objdump", "--no-show-raw-insn", "--disassemble=f", binary).stdout
        rows = [row for row in listing.splitlines() if ":\t" in row]
        throw = next(i for i, row in enumerate(rows) if "__cxa_throw" in row)
        return [row.split(":")[0].strip() for row in (rows[0], *rows[throw:throw + 2], rows[-1])]

    start, throw, pad, end = after_throw(program)
    Path("p").write_text(f"T X:0 {start} {throw} 9\nT X:0 {pad} {end} 9\n")
    hotweld("optimize", program, "-p", "p", "-o", "fast")
    _, _, pad, end = after_throw("fast")
    Path("p").write_text(f"T X:0 {pad} {end} 9\n")
    hotweld("convert", "fast", "-p", "p", "-o", "out")
    assert [line.split()[1] for line in lines("out")[:-1]] == ["[unknown]"]


def test_diff_sees_through_the_translation(rounds):
    files = "first.fdata", "second.fdata"
    assert json.loads(hotweld("diff", "--binary", "program", *files, "--json").stdout)[
        "overlap"] == 1
    assert "--binary" in refusal("diff", *files, status=BAD_USAGE)
    assert "such as f/f.c/1" in hotweld("diff", "first.yaml", "second.yaml").stderr
    assert hotweld("diff", "second.yaml", "second.yaml").stderr == ""


def test_the_advice_for_merging_the_two_rounds_works(rounds):
    assert "the original binary" in refusal("merge", "first.fdata", "second.fdata")
    assert "not added up" in hotweld("merge", "first.yaml", "second.yaml",
                                     "--ignore-build-id").stderr
    hotweld("convert", "program", "-p", "second.fdata", "-w", "back.yaml")
    assert hotweld("merge", "first.yaml", "back.yaml").stderr == \
        "merged 2 of 2 files into 1 functions\n"


def test_an_output_that_was_stripped_needs_its_symbols(rounds):
    run("strip", "fast", "-o", "bare")
    command = "convert", "bare", "-p", "second.preagg"
    for flag in ("-o", "-w"):
        assert "stripped after it was optimized" in refusal(*command, flag, "out")
    hotweld(*command, "--profile-format=preagg", "-o", "traces")
    hotweld(*command, "--debug-file", "fast", "-o", "out")
    assert lines("out") == lines("second.fdata")


@pytest.mark.parametrize("command, clue", [
    ("fast -p second.preagg -w out --profile-write-pseudo-probes", "convert the result once more"),
    ("program -p first.preagg -w out --profile-write-pseudo-probes", "has no pseudo probes"),
    ("program -p first.preagg -o out --profile-write-pseudo-probes", "only YAML holds"),
    ("program -p first.preagg -o out.yaml", "out.yaml is not YAML"),
])
def test_flags_that_do_not_give_what_they_suggest(rounds, command, clue):
    assert clue in hotweld("convert", *command.split()).stderr


def test_the_summary_has_headings_and_no_empty_part(rounds):
    said = hotweld("optimize", "program", "-p", "second.fdata", "-o", "again").stderr
    assert said.split()[:3] == ["before", "after", "change"] and "left alone" not in said
