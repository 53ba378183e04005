"""Profiles of BOLT's output, translated back to its input; and pseudo probes, with and without."""
import re
from pathlib import Path

import pytest
from harness import hotweld, lines, perf2bolt, refusal, run, symbols
from profiles import load_yaml, outlines
from synthetic import exhaustive_profile, random_profile, shapes

PROBED = ["-g", "-fpseudo-probe-for-profiling", "-fuse-ld=lld"]
WITH_PROBES = "--profile-write-pseudo-probes"


def bolt(binary, out, *flags):
    """Optimizes from a sparse profile, so that functions are split and some are left alone."""
    sparse = random_profile(binary, 1, f"{out}.training", count=120)
    run("llvm-bolt-22", binary, "--pa", "-p", sparse, "-o", out, "--reorder-blocks=ext-tsp",
        "--reorder-functions=cdsort", "--split-functions", "--split-all-cold", "--split-eh",
        "--lite", *flags)
    return out


@pytest.fixture(scope="module")
def probed(tmp_path_factory):
    return shapes(tmp_path_factory.mktemp("bat") / "probed", *PROBED, compiler="clang++-22")


@pytest.fixture(scope="module")
def bolted(probed):
    return bolt(probed, probed.with_name("bolted"), "--enable-bat")


def assert_like_oracle(binary, profile, *flags):
    hotweld("convert", binary, "-p", profile, "-o", "ours", "-w", "ours.yaml", *flags)
    perf2bolt(binary, profile, "theirs", "-w", "theirs.yaml", *flags)
    assert lines("ours") == lines("theirs")
    assert outlines("ours.yaml") == outlines("theirs.yaml")


def with_section(binary, name, change):
    run("llvm-objcopy-22", f"--dump-section={name}=section", binary, "/dev/null")
    old = Path("section").read_bytes()
    new = change(old)
    assert len(new) == len(old)
    Path("changed").write_bytes(Path(binary).read_bytes().replace(old, new))
    return "changed"


@pytest.mark.parametrize("seed", [2, 3])
def test_translation(bolted, seed):
    assert any(".cold" in name for name in symbols(bolted))
    assert_like_oracle(bolted, random_profile(bolted, seed))
    assert Path("ours").read_text().startswith("boltedcollection\n")
    assert ".cold" not in Path("ours").read_text()


def test_translation_on_aarch64():
    bolted = bolt(shapes("arm", compiler="aarch64-linux-gnu-g++"), "bolted", "--enable-bat")
    moved = symbols(bolted)["choose"] >> 20
    traces = lines(random_profile(bolted, 2))  # the oracle sees no return in the old .init
    Path("in").write_text("".join(f"{line}\n" for line in traces
                                  if int(line.split()[1], 16) >> 20 == moved))
    assert_like_oracle(bolted, "in")


def test_fragments_that_the_compiler_made():
    """The oracle cannot always open these, so the input's own names and hashes are the truth."""
    binary = shapes("gcc")
    bolted = bolt(binary, "bolted", "--enable-bat")
    hotweld("convert", bolted, "-p", random_profile(bolted, 2), "-w", "translated")
    hotweld("convert", binary, "-p", exhaustive_profile(binary), "-w", "direct")
    translated, direct = outlines("translated"), outlines("direct")
    for name in ("main", "guarded", "choose"):
        assert translated[name]["hash"] == direct[name]["hash"]


@pytest.mark.parametrize("kind", ["fdata", "yaml"])
def test_llvm_bolt_takes_the_translation_for_the_input(probed, bolted, kind):
    hotweld("convert", bolted, "-p", random_profile(bolted, 4), "-o", "out",
            "--profile-format", kind)
    done = run("llvm-bolt-22", probed, "-data", "out", "-o", "/dev/null", "-v=1")
    assert int(re.search(r"(\d+) out of \d+ functions", done.stdout)[1]) > 3
    assert "hash mismatch" not in done.stdout + done.stderr


def test_sample_in_a_cold_fragment_goes_to_its_block(probed, bolted):
    cold = symbols(bolted)["main.cold.0"]
    Path("samples").write_text(f"E cycles\nS {cold:x} 5\n")
    Path("branch").write_text(f"B 0 {cold:x} 5 0\n")
    perf2bolt(bolted, "branch", "theirs")
    offset = lines("theirs")[0].split()[5]
    hotweld("convert", bolted, "-p", "samples", "-o", "ours", "-w", "ours.yaml")
    assert Path("ours").read_text() == f"no_lbr cycles\nboltedcollection\n1 main {offset} 5\n"
    assert [block["events"] for block in outlines("ours.yaml")["main"]["blocks"]] == [5]
    for profile in ("ours", "ours.yaml"):
        assert "1 out of" in run("llvm-bolt-22", probed, "-data", profile, "-o", "/dev/null").stdout


def test_rewritten_binary_without_the_table(probed):
    Path("in").write_text("T 1 2 3 4\n")
    assert "--enable-bat" in refusal("convert", bolt(probed, "bare"), "-p", "in", "-o", "out")


@pytest.mark.parametrize("change", [
    lambda data: data[:8] + b"\7" + data[9:],
    lambda data: data[:4] + b"\x30\0\0\0" + data[8:],
    lambda data: data[:40] + b"\xff" * 20 + data[60:],
])
def test_damaged_table(bolted, change):
    message = refusal("convert", with_section(bolted, ".note.bolt_bat", change), "-p",
                      random_profile(bolted, 2), "-o", "out")
    assert re.search(r"changed: \.note\.bolt_bat is damaged at offset 0x", message)


def test_probes(probed):
    assert_like_oracle(probed, random_profile(probed, 5), WITH_PROBES)
    main = outlines("ours.yaml")["main"]
    assert len(main["inline_tree"]) > 10 and any(block["probes"] for block in main["blocks"])
    assert "ind: true" in Path("ours.yaml").read_text()


def test_probes_over_all_fragments(bolted):
    assert_like_oracle(bolted, random_profile(bolted, 6), WITH_PROBES)
    assert outlines("ours.yaml")["main"]["inline_tree"]


def test_probes_survive_conversion(probed):
    hotweld("convert", probed, "-p", random_profile(probed, 5), "-w", "first", WITH_PROBES)
    hotweld("convert", probed, "-p", "first", "-w", "mask", "--probe-encoding=bitmask")
    hotweld("convert", probed, "-p", "mask", "-w", "again")
    assert "blx:" in Path("mask").read_text() and "pp:" not in Path("mask").read_text()
    assert load_yaml("again") == load_yaml("first")


def test_probes_with_discriminators_that_bolt_drops():
    binary = shapes("probed", *PROBED, "-mllvm", "-enable-fs-discriminator", compiler="clang++-22")
    bolted = bolt(binary, "bolted", "--enable-bat")
    hotweld("convert", binary, "-p", random_profile(binary, 7), "-w", "direct", WITH_PROBES)
    hotweld("convert", bolted, "-p", random_profile(bolted, 7), "-w", "translated", WITH_PROBES)
    trees = [sorted(node[0] for node in outlines(name)["choose"]["inline_tree"])
             for name in ("direct", "translated")]
    assert trees[0] == trees[1] and len(trees[0]) > 1


@pytest.mark.parametrize("section, change", [
    (".pseudo_probe", lambda data: data[:-30] + b"\xff" * 30),
    (".pseudo_probe", lambda data: b"\1" + data[1:]),
    (".pseudo_probe_desc", lambda data: data[:16] + b"\xff\xff\x7f" + data[19:]),
])
def test_damaged_probes(probed, section, change):
    message = refusal("convert", with_section(probed, section, change), "-p",
                      random_profile(probed, 5), "-w", "out", WITH_PROBES)
    assert f"changed: {section} is damaged at offset 0x" in message
    assert not Path("out").exists()
