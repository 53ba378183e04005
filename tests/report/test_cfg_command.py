"""`hotweld cfg`."""
import json
import re
from pathlib import Path

import pytest
from harness import (BAD_USAGE, PROGRAMS, assemble, compile_program, hotweld, refusal, run,
                     symbols)
from reporting import loop_program


@pytest.fixture(scope="module")
def loop(tmp_path_factory):
    return loop_program(tmp_path_factory.mktemp("loop"))


@pytest.fixture(scope="module")
def probed(tmp_path_factory):
    return compile_program(tmp_path_factory.mktemp("probed") / "menagerie",
                           PROGRAMS / "menagerie.cpp", "-g", "-gz", "-fpseudo-probe-for-profiling",
                           compiler="clang++-22")


def cfg(binary, name, *flags):
    return hotweld("cfg", binary, "--function", name, *flags).stdout


def test_text(loop):
    at = symbols(loop[0])["inner"]
    assert cfg(loop[0], "inner", "-p", loop[1]) == f"""\
inner
  symbol   inner
  code     {at:#x}, 7 bytes, 3 blocks
  calls    1,000

block 0 at +0x0, entry: count 1,000
    {at:x}  test %edi, %edi
    {at + 2:x}  jz {at + 6:#x}
  -> block 2, taken: 750 (75.0%), 200 mispredicted
  -> block 1, not taken: 250 (25.0%)

block 1 at +0x4: count 250
    {at + 4:x}  add %edi, (%rsi)
  -> block 2, fall-through: 250

block 2 at +0x6: count 1,000
    {at + 6:x}  ret
"""


def test_a_function_needs_no_counts_and_no_profile(loop):
    assert "entry: count 0\n" in cfg(loop[0], "never", "-p", loop[1])
    text = cfg(loop[0], "outer")
    assert "<inner>" in text and "-> block 1, taken\n" in text and "count" not in text


def test_indirect_calls_list_their_targets():
    binary = assemble("calls", "func f; call *%rax; ret; end f; func g; ret; end g")
    Path("p").write_text("1 f 0 1 g 0 2 30\n1 f 0 0 [unknown] 0 0 4\n")
    text = cfg(binary, "f", "-p", "p")
    assert ";   30 to g, 2 mispredicted\n" in text and ";   4 to code outside the binary\n" in text


def test_aarch64():
    binary = assemble("arm", "func f; cbz x0, 1f; bl _start; 1: ret; end f",
                      compiler="aarch64-linux-gnu-gcc")
    Path("p").write_text("1 f 0 1 f 8 0 9\n")
    assert re.search(r"cbz +x0, 0x\w+\n  -> block 2, taken: 9 .*bl +0x\w+ <_start>",
                     cfg(binary, "f", "-p", "p"), re.S)


def test_dot_is_read_by_graphviz_and_names_stay_text():
    name = 'a"b\\N&lt;}'
    binary, profile = loop_program(".", name)
    dot = cfg(binary, "outer", "-p", profile, "--dot")
    graph = json.loads(run("dot", "-Tjson", input=dot).stdout)
    assert [(edge["tail"], edge["head"], edge["label"].split()[0].removesuffix("\\n"))
            for edge in graph["edges"]] == [(0, 1, "10"), (1, 1, "990"), (1, 2, "10")]
    drawn = [step["text"] for step in graph["objects"][1]["_ldraw_"] if step["op"] == "T"]
    assert drawn[0] == "block 1 at +0x1: count 1,000" and drawn[1].endswith(f"<{name}>")


def test_probes_have_their_inline_context(probed):
    text = cfg(probed, "zoo::paint")
    assert "; block probe 1 of zoo::paint\n" in text
    assert re.search(r"; call probe \d+ of zoo::stripe, inlined at zoo::pattern:2, "
                     r"inlined at zoo::paint:2\n +\w+  call .* <zoo::feed> +; menagerie.cpp:\d+",
                     text)


def test_exceptions_and_jump_tables(probed):
    pad = re.search(r"-> block (\d+), on an exception", cfg(probed, "census"))[1]
    assert re.search(rf"^block {pad} at \S+, landing pad$", cfg(probed, "census"), re.M)
    assert cfg(probed, "sound").count(", jump table\n") == 6


def test_ways_to_name_a_function(probed):
    address = symbols(probed)["_ZN3zoo4feedEPKc"]
    for name in ("_ZN3zoo4feedEPKc", "zoo::feed(char const*)", "feed(char const*)",
                 hex(address + 1)):
        assert cfg(probed, name).startswith("zoo::feed(char const*)\n")
    assert cfg(probed, "zoo::Legged<4>::legs").startswith("zoo::Legged<4>::legs(int) const\n")


@pytest.mark.parametrize("name, clues", [
    ("zoo::censsu", ["no function named 'zoo::censsu'", "zoo::census("]),
    ("descendents", ["zoo::descendants(int)"]),
    ("DESCEND", ["zoo::descendants(int)"]),
    ("_ZN3zoo5paintEl", ["zoo::paint(int)"]),
    ("zoo::feed", ["several functions", "zoo::feed(int)", "zoo::feed(char const*)"]),
    ("qqqqqqqq", ["or anything like it"]),
    ("0x1", ["no function at 0x1"]),
])
def test_an_unknown_name_gets_near_matches(probed, name, clues):
    message = refusal("cfg", probed, "--function", name, status=BAD_USAGE)
    assert all(clue in message for clue in clues), message


def test_a_name_needs_no_abi_tag_and_no_unique_number():
    names = {"tagged": "_Z6taggedB5cxx11v", "unique": "unique.__uniq.1234567890"}
    binary = assemble("program", "".join(f"func {name}; ret; end {name}\n"
                                         for name in names.values()))
    for typed, name in names.items():
        assert f"symbol   {name}\n" in cfg(binary, typed)


def test_a_compilers_suffix_may_be_left_out():
    binary = assemble("clones", "".join(f"func {name}; ret; end {name}\n" for name in (
        "step.part.0.isra.0", "_ZN1a4walkEv", "_ZN1a4walkEv.cold")))
    assert cfg(binary, "step").startswith("step.part.0.isra.0\n")
    assert cfg(binary, "walk").startswith("a::walk()\n")
