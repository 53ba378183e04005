"""`hotweld report` as text and JSON."""
import collections
import random
import re
from pathlib import Path

import pytest
from harness import (BAD_USAGE, PROGRAMS, assemble, compile_program, hotweld, perf2bolt, refusal,
                     run, symbols)
from perfdata import Recording
from reporting import loop_program, report, verdict
from synthetic import disassemble

COMPILERS = {"gcc": ("g++", "-fno-pie", "-no-pie"), "clang": ("clang++-22", "-Os"),
             "aarch64": ("aarch64-linux-gnu-g++",)}


@pytest.fixture(scope="module")
def loop(tmp_path_factory):
    return loop_program(tmp_path_factory.mktemp("loop"))


@pytest.fixture(scope="module")
def menageries(tmp_path_factory):
    folder = tmp_path_factory.mktemp("menagerie")
    return {name: compile_program(folder / name, PROGRAMS / "menagerie.cpp", "-g", *flags,
                                  compiler=compiler)
            for name, (compiler, *flags) in COMPILERS.items()}


def optimizable(binary):
    """The addresses of the functions that llvm-bolt measures. hotweld measures all."""
    printed = run("llvm-bolt-22", binary, "-o", "/dev/null", "--lite=0", "--print-cfg").stdout
    return {int(address, 16) for address in
            re.findall(r"^  Address +: (\w+)\n(?:  .*\n)*?  IsSimple +: 1", printed, re.M)}


def random_traces(binary, seed):
    """Random counts on those functions. A block loses some of its flow, and gains none."""
    chance = random.Random(seed)
    simple = optimizable(binary)
    text = disassemble(binary, "-j", ".text")
    functions = [insns for insns in text if insns[0].address in simple]
    others = {insn.address for insns in text if insns not in functions for insn in insns}
    starts = [insns[0].address for insns in functions]
    lines = []
    for insns in functions:
        flow, arrivals = chance.randrange(10**5, 10**6), collections.Counter()
        lines.append(f"B 0 {insns[0].address:x} {flow} 0")
        for insn, following in zip(insns, insns[1:]):
            flow += arrivals[insn.address]
            taken = chance.randint(flow // 3, flow // 2)
            if insn.mnemonic in ("callq", "blr") and not insn.target:
                lines += [f"B {insn.address:x} {callee:x} {taken} 0"
                          for callee in chance.sample(starts, 2) if taken]
            elif insn.target and insn.target != insns[0].address and taken:
                if insn.target not in others:
                    lines.append(f"B {insn.address:x} {insn.target:x} {taken} 0")
                if insn.mnemonic not in ("callq", "bl"):
                    arrivals[insn.target] += taken
                    flow -= taken
            if insn.mnemonic in ("jmp", "jmpq", "retq", "b", "br", "ret"):
                flow = 0
            flow -= chance.randint(0, flow // 50)
            lines += [f"F {insn.address:x} {following.address:x} {flow}"] * (flow > 0)
    path = Path(f"random{seed}.preagg")
    path.write_text("\n".join(lines) + "\n")
    return path


@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize("seed", range(2))
def test_figures_are_those_of_bolt(menageries, compiler, seed):
    binary = menageries[compiler]
    traces = random_traces(binary, seed)
    converted = perf2bolt(binary, traces, "oracle.fdata").stdout
    said = run("llvm-bolt-22", binary, "-data", "oracle.fdata", "-o", "/dev/null",
               "--dyno-stats").stdout
    dyno = {label: int(count) for count, label in re.findall(r"^ +(\d+) : ([\w -]+)$", said, re.M)
            if "veneer" not in label}
    quality = re.search(r"metrics for the hottest (\d+) functions \(.*?\)(.*)", said)
    percents = [float(figure) for figure in re.findall(r"([\d.]+)%", quality[2])]
    assert len(dyno) == 18 and dyno["indirect calls"] and all(percents[1:4])

    for profile in (traces, "oracle.fdata"):
        ours = report(binary, profile)
        assert ours["dyno_stats"] == dyno
        assert list(ours["quality"].values()) == pytest.approx([int(quality[1]), *percents],
                                                               abs=0.006)
    density = float(re.search(r"density >= ([\d.]+)", converted)[1])
    assert report(binary, traces)["profile"]["density"] == pytest.approx(density, abs=0.06)


def test_rankings(loop):
    figures = report(*loop)
    outer = symbols(loop[0])["outer"]
    assert [(f["name"], f["heat"], f["calls"], f["mispredicts"], f["size"], f["address"])
            for f in figures["functions"]] == [
        ("inner", 2 * 1000 + 250 + 1000, 1000, 200, 7, hex(outer + 0x1000)),
        ("outer", 10 + 3 * 1000 + 2 * 10, 10, 10, 12, hex(outer))]
    assert figures["calls"] == [
        {"caller": "outer", "callee": "inner", "count": 1000, "address": hex(outer + 1)}]
    assert [(b["function"], b["offset"], b["mispredicts"], b["executed"])
            for b in figures["mispredicts"]] == [("inner", 2, 200, 1000), ("outer", 8, 10, 1000)]
    assert len(report(*loop, "--top=1")["functions"]) == 1


def test_text(loop):
    text = hotweld("report", loop[0], "-p", loop[1]).stdout
    for row in (r"good +The profile fits", r"51\.8% +51\.8% +3,250 +1,000 +7  inner",
                r"1,000  outer -> inner", r"200 +1,000 +20\.0%  inner\+0x2",
                r"100% +19 B +2 -> 1 +2 -> 1 +1 -> 1", r"6,280  executed instructions"):
        assert re.search(row, text), row


def test_footprint_counts_what_the_hottest_code_touches():
    binary = assemble("spread", """
        .p2align 12
        .fill 60, 1, 0xcc
        func straddling; .fill 7, 1, 0x90; ret; end straddling
        func neighbour; ret; end neighbour
        .p2align 13
        func rare; .fill 4999, 1, 0x90; ret; end rare
    """)
    calls = {"straddling": 1000000, "neighbour": 500000, "rare": 1}
    Path("p.fdata").write_text("".join(f"0 [unknown] 0 1 {name} 0 0 {count}\n"
                                       for name, count in calls.items()))
    assert [(level["bytes"], *level["cache_lines"].values(), *level["pages"].values())
            for level in report(binary, "p.fdata")["footprint"]] == [
        (8, 2, 1, 1, 1), (9, 2, 1, 1, 1), (5009, 2 + 79, 79, 3, 2)]


@pytest.mark.parametrize("kind", ["fdata", "yaml"])
def test_every_kind_of_profile_gives_the_same_report(loop, kind):
    hotweld("convert", loop[0], "-p", loop[1], "-o", "converted", f"--profile-format={kind}")
    direct, converted = report(*loop), report(loop[0], "converted")
    for part in ("functions", "calls", "mispredicts", "footprint", "dyno_stats"):
        assert converted[part] == direct[part]


def test_plain_samples(loop):
    at = symbols(loop[0])
    Path("samples").write_text(f"S {at['outer'] + 6:x} 900\nS {at['inner']:x} 100\n")
    figures = report(loop[0], "samples")
    assert [(f["name"], f["heat"]) for f in figures["functions"]] == [
        ("outer", 900), ("inner", 100)]
    assert figures["dyno_stats"] is None and "samples" in verdict(figures)
    Path("few").write_text(f"S {at['inner']:x} 1\n")
    assert "density" not in verdict(report(loop[0], "few"))
    assert "call edges" not in hotweld("report", loop[0], "-p", "samples").stdout


@pytest.mark.parametrize("kind", ["preagg", "fdata"])
@pytest.mark.parametrize("rounds, level", [(5, "problem"), (40, "note"), (400, None)])
def test_a_thin_profile_is_told_how_much_longer_to_record(loop, kind, rounds, level):
    at = symbols(loop[0])
    jne, je = at["outer"] + 8, at["inner"] + 2
    Path("p").write_text(f"B {jne:x} {at['outer'] + 1:x} {rounds - 1} 0\nB {je:x} {je + 4:x} 1 0\n")
    hotweld("convert", loop[0], "-p", "p", "-o", "thin", f"--profile-format={kind}")
    findings = verdict(report(loop[0], "thin"))
    assert findings.get("density", {}).get("level") == level
    assert ("usable" in findings) == (level != "problem")
    if level == "note":
        assert "70% of the possible gain; for 90%, record about 4 times" in \
            findings["density"]["text"]


def test_stale_counts_are_told_to_remap(loop):
    Path("old.fdata").write_text("1 inner 2 1 inner 6 0 7700\n1 gone 2 1 gone 6 0 2000\n"
                                 "1 outer 3 1 outer 7 0 300\n")
    figures = report(loop[0], "old.fdata")
    assert figures["verdict"][0] == {"level": "problem", "topic": "stale",
                                     "text": "23% of the counts are stale: run remap."}
    assert [(f["name"], f["stale"]) for f in figures["functions"]] == [
        ("inner", False), ("outer", True)]


def test_a_function_with_another_hash_is_still_ranked(loop):
    hotweld("convert", loop[0], "-p", loop[1], "-o", "p.yaml", "--profile-format=yaml")
    fresh = Path("p.yaml").read_text()
    Path("p.yaml").write_text(re.sub(r"(?m)^(    hash: +)\w+", r"\g<1>0x1", fresh))
    figures = report(loop[0], "p.yaml")
    assert verdict(figures)["stale"]["text"].startswith("100% of the counts are stale")
    assert {f["name"] for f in figures["functions"] if f["stale"]} == {"inner", "outer"}


@pytest.mark.parametrize("compiler", COMPILERS)
def test_source_lines_and_cpp_names(menageries, compiler):
    binary = menageries[compiler]
    figures = report(binary, random_traces(binary, 0), "--top=0")
    source = (PROGRAMS / "menagerie.cpp").read_text().splitlines()
    paint = next(f for f in figures["functions"] if f["name"] == "zoo::paint(int)")
    assert paint["symbol"] == "_ZN3zoo5paintEi" and paint["file"].endswith("menagerie.cpp")
    assert source[paint["line"] - 2] == "APART int paint(int seed)"

    places = [row for row in figures["mispredicts"] + figures["calls"] if "line" in row]
    answers = run("llvm-addr2line-22", "-e", binary, *(row["address"] for row in places)).stdout
    assert len(places) > 40
    assert [f"{Path(row['file']).name}:{row['line']}" for row in places] == [
        Path(answer.split()[0]).name for answer in answers.splitlines()]


def test_a_stripped_binary_has_its_exported_names():
    Path("library.c").write_text("""
        __attribute__((noinline)) static int hidden(int x) { return x * 3; }
        int __shown_alias(int x) { return hidden(x) + 1; }
        int shown(int) __attribute__((alias("__shown_alias")));
    """)
    at = symbols(compile_program("full.so", "library.c", "-shared", "-fPIC", "-g",
                                 relocations=False))
    run("llvm-strip-22", "full.so", "-o", "stripped.so")
    Path("p").write_text(f"B 0 {at['shown']:x} 900 0\nB 0 {at['hidden']:x} 1 0\n")
    figures = report("stripped.so", "p")
    assert [f["name"] for f in figures["functions"]] == ["shown", f"sub_{at['hidden']:x}"]
    assert {"stripped", "relocations"} <= set(verdict(figures))

    run("llvm-objcopy-22", "--only-keep-debug", "full.so", "library.debug")
    hidden = report("stripped.so", "p", "--debug-file=library.debug")["functions"][1]
    assert (hidden["name"], hidden["line"]) == ("hidden", 2)


def test_rust_names():
    figures = report(*loop_program(".", "_ZN4core3fmt5write17h0123456789abcdefE"))
    assert figures["functions"][0]["name"] == "core::fmt::write"


def test_a_rewritten_binary_is_described_as_it_runs(loop):
    hotweld("convert", loop[0], "-p", loop[1], "-o", "p.fdata")
    run("llvm-bolt-22", loop[0], "-data", "p.fdata", "-o", "bolted", "--enable-bat")
    inner = symbols("bolted")["inner"]
    Path("new").write_text(f"T 0 {inner:x} {inner + 6:x} 5000\n")
    figures = report("bolted", "new")
    assert [(f["address"], f["heat"]) for f in figures["functions"]] == [(hex(inner), 20000)]
    assert "rewritten" in verdict(figures)
    assert "was made from" in refusal("report", "bolted", "-p", "p.fdata")


def test_the_cold_original_of_a_moved_function_does_not_count_for_the_density(loop):
    hotweld("optimize", loop[0], "-p", loop[1], "-o", "fast")
    at = symbols("fast")
    call, jne, je = at["outer"] + 1, at["outer"] + 8, at["inner.org.0"] + 2
    Path("new").write_text(f"T {jne:x} {call:x} {jne:x} 500\nT {je:x} {je + 4:x} {je + 4:x} 20\n")
    figures = report("fast", "new")
    assert [f["name"] for f in figures["functions"]] == ["outer", "inner.org.0"]
    assert figures["profile"]["density"] > 60 and "density" not in verdict(figures)


@pytest.mark.parametrize("outside, share", [(100, None), (33660, "90%")])
def test_time_in_other_objects_is_pointed_out(loop, outside, share):
    Path("p").write_text(f"{loop[1].read_text()}T X:1 X:2 X:3 {outside}\n")
    finding = verdict(report(loop[0], "p")).get("elsewhere")
    assert (finding and finding["text"].split()[0]) == share
    summary = hotweld("optimize", loop[0], "-p", "p", "-o", "fast").stderr
    assert ("hotweld inspect" in summary) == bool(share)


def test_the_profile_of_another_program_is_told_from_a_stale_one(loop):
    Path("p").write_text("1 other 0 1 other 4 0 90\n1 outer 1 1 inner 0 0 10\n")
    assert "functions that this binary lacks" in verdict(report(loop[0], "p"))["stale"]["text"]


def test_names_stay_text():
    name = 'a"b\\c\x1b[2J'
    binary, profile = loop_program(".", name)
    assert report(binary, profile)["functions"][0]["name"] == name
    assert 'a"b\\c\\x1b[2J' in hotweld("report", binary, "-p", profile).stdout


def test_huge_counts_saturate(loop):
    Path("huge").write_text(f"0 [unknown] 0 1 inner 0 0 {2**63 - 1}\n")
    figures = report(loop[0], "huge")
    assert figures["profile"]["heat"] == figures["dyno_stats"]["executed instructions"] == 2**63 - 1
    assert "overflow" in verdict(figures)


def test_any_thread_count_gives_the_same_page(menageries):
    binary = menageries["gcc"]
    traces = random_traces(binary, 0)
    assert len({hotweld("report", binary, "-p", traces, "--html=-", f"--threads={count}").stdout
                for count in (1, 7)}) == 1


def test_an_empty_profile_is_a_problem(loop):
    Path("empty").write_text("")
    assert "--allow-empty" in refusal("report", loop[0], "-p", "empty")
    assert report(loop[0], "empty", "--allow-empty")["verdict"][0]["topic"] == "empty"


def test_computed_gotos_are_heat_but_no_calls():
    binary = assemble("goto", "func f; jmp *%rax; nop; nop; jmp *%rcx; end f")
    Path("p").write_text("1 f 0 1 f 2 0 1\n1 f 4 1 f 2 0 99\n")
    figures = report(binary, "p")
    assert (figures["functions"][0]["heat"], figures["calls"]) == (1 + 3 * 100, [])


def test_bad_usage(loop):
    binary, profile = loop
    assert "--json" in refusal("report", binary, "-p", profile, "--html=x", "--json",
                               status=BAD_USAGE)
    before = profile.read_bytes()
    refusal("report", binary, "-p", profile, "--html", profile, status=BAD_USAGE)
    assert profile.read_bytes() == before


@pytest.mark.parametrize("bursts, level", [(2, "problem"), (15, "note"), (40, None)])
def test_a_few_bursts_are_thin_however_often_they_repeat_themselves(loop, bursts, level):
    at = symbols(loop[0])
    recording = Recording()
    recording.load(loop[0])
    for i in range(400):
        recording.sample(branches=[(at["outer"] + 8, at["outer"] + 1)] * 8,
                         time=2000 + i * bursts // 400)
    recording.save()
    assert verdict(report(loop[0], "perf.data")).get("density", {}).get("level") == level
