"""What the targets in tests/fuzz have found, each as the smallest input of its kind."""
import struct
from pathlib import Path

import pytest
from harness import assemble, refusal, run, symbols
from loop import make_loop


def test_code_too_far_apart():
    assemble("far", """
        func near; ret; end near
        .section .far, "ax"
        func far; ret; end far
    """, "-Wl,--section-start=.far=0x400000000000")
    at = symbols("far")
    Path("in").write_text("".join(f"B {at[name]:x} X:0 1 0\n" for name in ("near", "far")))
    assert "more than 4 GiB apart" in refusal("convert", "far", "-p", "in", "-o", "out")


def uleb(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + uleb(value >> 7)


@pytest.mark.parametrize("block_count, step, clue", [
    (3, 0, "gives two blocks of spin number 0"),
    (1 << 40, 1, "gives spin more than 4194304 blocks"),
])
def test_bat_with_impossible_blocks(block_count, step, clue):
    make_loop()
    # Each has its hash, and the distance from the last block's number.
    a, b, c = (bytes([n] * 8) + uleb(step) for n in range(3))
    table = (uleb(1) + uleb(symbols("loop")["spin"]) + bytes(8) + uleb(block_count) +
             bytes([0, 3, 3, 0]) + uleb(0) + a + uleb(2) + b + uleb(2) + c + uleb(0))
    Path("bat").write_bytes(struct.pack("<III8s", 5, len(table), 1, b"BOLT") + table)
    run("llvm-objcopy-22", "--add-section=.note.bolt_bat=bat", "--no-verify-note-sections", "loop")
    assert clue in refusal("convert", "loop", "-p", "loop.preagg", "-w", "out")
