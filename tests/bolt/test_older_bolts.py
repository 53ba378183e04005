"""Files that BOLT 16 wrote."""
import re
import struct
from pathlib import Path

import pytest
from harness import hotweld, lines, refusal, run, symbols
from profiles import counts
from synthetic import disassemble, exhaustive_profile, shapes

OLD = Path("/usr/lib/llvm-16/bin")


def old_perf2bolt(binary, out, *flags):
    """Converts every direct branch and step of the program, and returns from its functions."""
    records, main = [], symbols(binary)["main"]
    for insns in disassemble(binary):
        for insn, following in zip(insns, insns[1:]):
            if insn.target:
                records.append(f"B {insn.address:x} {insn.target:x} 5 0")
            if insn.mnemonic not in ("jmp", "jmpq", "retq"):
                records.append(f"F {insn.address:x} {following.address:x} 2")
    Path("steps").write_text("\n".join(records) + "\n")
    returns = [f"B {insn.address:x} {main + 1:x} 900 0\n" for insns in disassemble(binary)
               for insn in insns if insn.mnemonic == "retq" and insns[0].address != main]
    Path("all").write_text(Path("steps").read_text() + "".join(returns))
    run(OLD / "perf2bolt", binary, "-pa", "-p", "all", "-o", out, "-strict=0", *flags)


@pytest.fixture(scope="module")
def binary(tmp_path_factory):
    return shapes(tmp_path_factory.mktemp("old") / "app", "-fno-pie", "-no-pie",
                  "-fno-reorder-blocks-and-partition")


@pytest.fixture(scope="module")
def bolted(binary):
    fdata, out = binary.with_name("fdata"), binary.with_name("bolted")
    steps = exhaustive_profile(binary, binary.with_name("all"))
    hotweld("convert", binary, "-p", steps, "-o", fdata)
    fdata.write_text("".join(f"{line}\n" for line in lines(fdata)[::3]))
    run(OLD / "llvm-bolt", binary, "-data", fdata, "-o", out, "-enable-bat", "-lite=0",
        "-reorder-blocks=ext-tsp", "-split-functions", "-split-all-cold")
    return out


def edges(path):
    return {key: count for key, count in counts(Path(path).read_text()).items() if len(key) == 4}


def test_fdata_with_returns_and_yaml_without_hashes(binary):
    old_perf2bolt(binary, "old.fdata", "-w", "old.yaml")
    assert " main 1 0 900" in Path("old.fdata").read_text()
    for name in ("old.fdata", "old.yaml"):
        assert "not fit" not in hotweld("convert", binary, "-p", name, "-w", f"{name}.new").stderr
    assert edges("old.yaml.new").items() <= edges("old.fdata.new").items()
    assert sum(edges("old.yaml.new").values()) == sum(edges("old.yaml").values()) > 0


def test_yaml_without_hashes_of_another_build(binary):
    old_perf2bolt(binary, "old.fdata", "-w", "old.yaml")
    Path("other").write_text(Path("old.yaml").read_text().replace("build-id: ", "build-id: 00"))
    assert "another build" in refusal("convert", binary, "-p", "other", "-o", "out")


def test_translation(binary, bolted):
    assert any(".cold" in name for name in symbols(bolted))
    old_perf2bolt(bolted, "theirs")
    Path("jumps").write_text("".join(f"{line}\n" for line in lines("steps") if line[0] == "B"))
    run(OLD / "perf2bolt", bolted, "-pa", "-p", "jumps", "-o", "theirs", "-strict=0")
    hotweld("convert", bolted, "-p", "jumps", "-o", "ours")

    def inner(path):
        return [words for words in map(str.split, lines(path))
                if len(words) == 8 and words[1] == words[4]
                and not re.search("/|^__BOLT", words[1])]
    assert inner("ours") == inner("theirs") != []
    assert "with the original" in refusal("convert", bolted, "-p", "jumps", "-w", "yaml")
    hotweld("remap", binary, "--old-binary", bolted, "-p", "steps", "-o", "remapped")
    assert inner("remapped")


def test_table_of_bolt_18_is_not_called_damaged(bolted):
    payload = bytes([1, 0x40, 2, 0, 0, 5, 11, 0])
    note = struct.pack("<III8s", 5, len(payload), 1, b"BOLT") + payload
    data = bytearray(bolted.read_bytes())
    at = data.rindex(note[8:20]) - 8
    data[at:at + len(note)] = note
    Path("eighteen").write_bytes(data)
    Path("in").write_text("B 1 2 3 0\n")
    assert "only BOLT 18" in refusal("convert", "eighteen", "-p", "in", "-o", "out")
