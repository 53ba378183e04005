"""Arm SPE, from packets that are built here and that `perf report -D` vouches for."""
import re
import struct

import pytest

from harness import assemble, hotweld, run, symbols
from hops import Counts
from perfdata import ARCH, CPU, IDENTIFIER, PLAIN, Event, Recording, record, string, u64

NOBODY = 0xffffffff
NON_SECURE = 1 << 63
RETIRED, NOT_TAKEN, MISPREDICTED = 1 << 1, 1 << 6, 1 << 7
UNIT = 11


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    path = assemble(tmp_path_factory.mktemp("spe") / "loop", """
        func loop; nop; cbz x0, 1f; ldr x0, [x1]; 1: cbnz x1, loop; ret; end loop
    """, compiler="aarch64-linux-gnu-gcc")
    return path, symbols(path)["loop"]


def packets(pc, target=None, previous=None, events=RETIRED, tid=None, ticks=None):
    data = b"\xb0" + u64(pc | NON_SECURE)
    if tid:
        data += b"\x64" + struct.pack("<I", tid)
    data += b"\x4a\x01" if target else b"\x49\x00"  # a conditional branch, or a load
    data += b"\x52" + struct.pack("<H", events) + b"\x98\x0c\x00"
    data += b"\x21\xb1" + u64(0xbad0)  # an address of index 9, whose low bits are a target's
    data += b"\xb1" + u64(target | NON_SECURE) if target else b"\xb2" + u64(0x7000) + b"\x43\x00"
    if previous:
        data += b"\xb4" + u64(previous | NON_SECURE)
    return data + bytes(3) + (b"\x71" + u64(ticks) if ticks else b"\x01")


def spe_recording():
    recording = Recording(Event("arm_spe_0//", PLAIN | CPU | IDENTIFIER, kind=UNIT))
    recording.features[ARCH] = string("aarch64")
    recording.add(70, u64(4, UNIT, 1))
    return recording


def add_aux(recording, payload, tid=NOBODY, cpu=NOBODY):
    payload += bytes(-len(payload) % 8)
    header = struct.pack("<QQQIIII", len(payload), 0, 0, 0, tid, cpu, 0)
    recording.records.append(record(71, header) + payload)


def test_branches_are_what_perf_sees(program):
    path, at = program
    recording = spe_recording()
    recording.load(path)
    add_aux(recording, b"".join([
        packets(at + 12, at, events=RETIRED | MISPREDICTED),
        packets(at + 4, at + 8, previous=at, events=RETIRED | NOT_TAKEN, ticks=9),
        packets(at + 8),
    ]), tid=1)
    dump = run("perf", "report", "-D", "-i", recording.save(), status=None).stdout
    seen = re.findall(r"\b(PC 0x\w+|TGT 0x\w+|NOT-TAKEN|MISPRED|B COND|LD|TS \d+|END)\b", dump)
    assert seen == [
        f"PC {at + 12:#x}", "B COND", "MISPRED", f"TGT {at:#x}", "END",
        f"PC {at + 4:#x}", "B COND", "NOT-TAKEN", f"TGT {at + 8:#x}", "TS 9",
        f"PC {at + 8:#x}", "LD", "END"]

    counts = Counts(path, recording, "--spe")
    assert counts.traces == {(at + 12, at, None): 1, (at + 4, at + 8, None): 1,
                             (None, at, at + 4): 1}
    assert counts.mispredicts == {(at + 12, at): 1}
    assert "dropped 1 (33.3%) without a branch stack" in counts.log
    assert Counts(path, recording, "--ba").samples == {at + 4: 1, at + 8: 1, at + 12: 1}
    assert "Arm SPE" in hotweld("inspect", "perf.data").stdout


def test_a_payload_of_many_blocks(program):
    path, at = program
    recording = spe_recording()
    recording.load(path)
    add_aux(recording, packets(at + 12, at) * 30000, tid=1)
    assert Counts(path, "-", stdin=recording.as_pipe()).traces == {(at + 12, at, None): 30000}


def test_the_process_comes_from_the_context_or_from_switches(program):
    path, at = program
    recording = spe_recording()
    recording.add(79, u64(1, 20, 5000))  # the time is 5000 + 10 * ticks
    recording.load(path, pid=1)
    recording.fork(1, 1, tid=7)
    for time, pid in ((5100, 1), (5200, 2), (5300, 1)):
        recording.add_kernel(15, u64(0), pid, time, cpu=3)
    recording.exec("other", pid=1, time=5400)
    add_aux(recording, b"".join([
        packets(at, ticks=15), packets(at + 4, ticks=25), packets(at + 8, ticks=35),
        packets(at + 12, tid=7, ticks=25), packets(at + 16, tid=7, ticks=45),
    ]), cpu=3)
    assert Counts(path, recording).samples == {at: 1, at + 8: 1, at + 12: 1}


@pytest.mark.parametrize("header", [
    (UNIT, 1), (2, 4, UNIT, 1, 0x1010101010101010, 0, 3, 0, UNIT, 0)])
def test_both_versions_of_the_header_name_the_event(program, header):
    path, at = program
    fields = PLAIN | CPU | IDENTIFIER
    recording = Recording(Event("tracepoint", fields, kind=2), Event("spe", fields, kind=UNIT))
    recording.add(70, u64(4, *header))
    recording.load(path)
    add_aux(recording, packets(at), tid=1)
    assert Counts(path, recording).events == ["spe:"]
