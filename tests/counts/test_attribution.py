"""The rules by which a trace becomes fdata lines, each on a small assembly program."""
import re
from pathlib import Path

import pytest
from harness import assemble, build_id, compile_program, hotweld, lines, perf2bolt, symbols

SOURCE = """
func f
    test %edi, %edi     # 0
    je 1f               # 2
    inc %eax            # 4
    call g              # 6
1:  dec %eax            # b
    nop                 # d
2:  dec %esi            # e
    jne 2b              # 10
    ret                 # 12
end f

func g
    ret
end g

func twice
    call g              # 0
.globl second
second:
    dec %eax            # 5
    ret                 # 7
end twice

func recursive
    test %edi, %edi     # 0
    je 1f               # 2
    call recursive      # 4
1:  ret                 # 9
end recursive

func tail
    test %edi, %edi     # 0
    jne g               # 2
    inc %eax            # 4
    jmp 1f              # 6
    nop                 # 8
1:  jmp g               # 9
end tail
"""

THROWER = """
func main
    .cfi_startproc
    .cfi_lsda 0x1b, 8f
1:  call puts@PLT       # 0
2:  dec %eax            # 5, a landing pad
    jne 3f              # 7
    call puts@PLT       # 9
3:  ret                 # e
    .cfi_endproc
end main
    .section .gcc_except_table, "a"
8:  .byte 0xff, 0xff, 0x01, 4
    .uleb128 1b - main, 2b - 1b, 2b - main, 0
"""


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return assemble(tmp_path_factory.mktemp("attribution") / "program", SOURCE)


@pytest.fixture(scope="module")
def thrower(tmp_path_factory):
    folder = tmp_path_factory.mktemp("thrower")
    (folder / "empty.c").write_text("int puts(const char *text) { return !text; }")
    library = compile_program(folder / "libputs.so", folder / "empty.c", "-shared", "-fPIC")
    return assemble(folder / "thrower", THROWER, library)


def convert(binary, records, *flags, like_oracle=True):
    """Converts records whose addresses are spelled `f+b`. The oracle must give the same lines."""
    addresses = symbols(binary)
    text = re.sub(r"(\w+)\+(\w+)", lambda m: f"{addresses[m[1]] + int(m[2], 16):x}", records)
    Path("in").write_text(text + "\n")
    done = hotweld("convert", binary, "-p", "in", "-o", "ours", "--allow-empty", *flags)
    convert.summary = done.stderr
    if like_oracle:
        perf2bolt(binary, "in", "theirs", *flags)
        assert lines("ours") == lines("theirs")
    return lines("ours")


def test_trace_is_a_branch_and_a_fall_through(program):
    assert convert(program, "T 0 f+0 f+6 5") == ["0 [unknown] 0 1 f 0 0 5", "1 f 2 1 f 4 0 5"]
    assert convert(program, "T f+6 g+0 g+0 5") == ["1 f 6 1 g 0 0 5"]


def test_local_origin_does_not_credit_the_call(program):
    assert convert(program, "T f+2 f+b f+10 5") == ["1 f 2 1 f b 0 5", "1 f d 1 f e 0 5"]
    assert convert(program, "F f+b f+10 5") == ["1 f d 1 f e 0 5"]


@pytest.mark.parametrize("trace", ["T g+0 f+b f+10", "R 0 f+b f+10", "f f+b f+10", "r f+b f+10"])
def test_external_origin_credits_the_call_continuation(program, trace):
    assert convert(program, f"{trace} 5") == ["1 f 6 1 f b 0 5", "1 f d 1 f e 0 5"]


def test_callee_behind_the_plt_credits_the_call_continuation(thrower):
    assert convert(thrower, "T X:0 main+e main+e 5") == ["0 [unknown] 0 1 main e 0 5",
                                                         "1 main 9 1 main e 0 5"]


def test_secondary_entry_is_credited_only_by_a_known_return(program):
    assert convert(program, "T 0 twice+5 twice+7 5") == ["0 [unknown] 0 1 twice 5 0 5"]
    assert convert(program, "f twice+5 twice+7 5") == []
    assert convert(program, "T g+0 twice+5 twice+7 5") == ["1 twice 0 1 twice 5 0 5"]


def test_landing_pad_is_credited_only_by_a_known_return(thrower):
    assert convert(thrower, "T 0 main+5 main+7 5") == ["0 [unknown] 0 1 main 5 0 5"]
    assert convert(thrower, "R 0 main+5 main+7 5") == ["1 main 0 1 main 5 0 5"]


def test_return_from_recursion_is_local(program):
    assert convert(program, "T recursive+9 recursive+9 recursive+9 5") == []


def test_returns_are_neither_branches_nor_calls(program):
    assert convert(program, "B g+0 f+b 5 0\nB f+12 0 5 0") == []


def test_declared_return_holds_for_the_whole_file(program):
    assert convert(program, "B f+6 g+0 7 0\nR f+6 g+0 g+0 5") == []


def test_conditional_tail_call_counts_as_a_call(program):
    assert convert(program, "T g+0 tail+4 tail+6 5") == ["1 tail 2 1 tail 4 0 5"]


@pytest.mark.parametrize("trace, branch", [
    ("T f+10 f+e f+2", "1 f 10 1 f e 0 5"),  # backwards, as a duplicated last entry makes it
    ("T f+2 f+b g+0", "1 f 2 1 f b 0 5"),  # into the next function
    ("T 0 tail+0 tail+9", "0 [unknown] 0 1 tail 0 0 5"),  # only its first step is an edge
])
def test_malformed_fall_through_leaves_no_partial_counts(program, trace, branch):
    assert convert(program, f"{trace} 5") == [branch]
    assert "5 (100.0%) are not a path" in convert.summary


def test_range_outside_the_binary_is_counted(program):
    assert convert(program, "T f+6 0 0 5") == ["1 f 6 0 [unknown] 0 0 5"]
    assert "5 (100.0%) lie outside" in convert.summary


def test_taken_branch_and_fall_through_with_equal_ends_share_a_line(program):
    assert convert(program, "B f+2 f+4 2 1\nF f+0 f+4 3") == ["1 f 2 1 f 4 1 5"]


def test_imputed_range_is_the_mean_of_the_known_ones(program):
    records = "T 0 f+0 f+2 1\nT 0 f+0 f+10 3\nB 0 f+0 100 0"
    assert "1 f 6 1 f b 0 3" in convert(program, records)
    assert convert(program, records, "--impute-trace-fall-through")[1:] == [
        "1 f 2 1 f 4 0 103", "1 f 6 1 f b 0 103", "1 f d 1 f e 0 3"]


def test_imputed_range_reaches_the_call_continuation(program):
    assert convert(program, "B g+0 f+b 5 0", "--impute-trace-fall-through") == ["1 f 6 1 f b 0 5"]


def test_malformed_range_does_not_spoil_the_imputed_one(program):
    records = "T 0 f+4 f+10 1\nT 0 f+4 f+0 9\nB 0 f+4 100 0"
    assert "1 f d 1 f e 0 101" in convert(program, records, "--impute-trace-fall-through",
                                          like_oracle=False)


def test_foreign_address_is_external(program):
    own = build_id(program).hex()
    for prefix in ("X", "ab" * 20):
        assert convert(program, f"B {own}:f+6 {prefix}:g+0 5 1", like_oracle=False) == [
            "1 f 6 0 [unknown] 0 1 5"]


def test_later_spellings(program):
    records = "T -1 f+b f+10 1\nT -2 f+b f+b 2\nT f+2 f+b -1 4 3\nR -3 f+b f+b 8 1"
    assert convert(program, records, like_oracle=False) == [
        "1 f 2 1 f b 3 4", "1 f 6 1 f b 0 10", "1 f d 1 f e 0 1"]


def test_plain_samples(program):
    assert convert(program, "E cycles\nS f+3 5\nS f+3 1\nS 10 2", "--ba") == [
        "1 f 3 6", "no_lbr cycles"]
    assert "2 (25.0%) lie outside" in convert.summary


def test_samples_among_branches_are_reported(program):
    assert convert(program, "S f+3 7\nB f+6 g+0 5 0") == ["1 f 6 1 g 0 0 5"]
    assert "warning: 7 plain samples are left out" in convert.summary


def test_sums_saturate(program):
    most = 2**63 - 1
    assert convert(program, f"B f+6 g+0 {most} 0\n" * 3, like_oracle=False) == [
        f"1 f 6 1 g 0 0 {most}"]
    assert "have been held there" in convert.summary


@pytest.mark.parametrize("flag", ["--skip-funcs=f,x.*", "-funcs=g|twice"])
def test_excluded_function_keeps_only_its_taken_branches(program, flag):
    assert convert(program, "T f+2 f+b f+10 5", flag) == ["1 f 2 1 f b 0 5"]
