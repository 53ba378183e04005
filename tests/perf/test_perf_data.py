"""The forms of perf.data, what becomes of each sample, and what is refused."""
import json
import struct
from pathlib import Path

import pytest

from harness import (EMULATED, HOTWELD, SANITIZED, SYSTEM, build_id, hotweld, lines, perf2bolt,
                     refusal, run)
from hops import OUTSIDE, Counts, Hops
from perfdata import (ADDR, BRANCH_ANY, BRANCH_ANY_CALL, BRANCH_CALL_STACK, BRANCH_HW_INDEX,
                      BRANCH_STACK, CALLCHAIN, CPU, ID, IDENTIFIER, MISPREDICTED, PIE_BASE, PLAIN,
                      PREDICTED, RAW, READ, STREAM_ID, TID, Event, Recording, record, u64)

A, LIBC, KERNEL = PIE_BASE, 0x7f0000000000, 0xffffffff81000000
STACKS = PLAIN | BRANCH_STACK


@pytest.fixture(scope="module")
def pie(tmp_path_factory):
    return Hops(tmp_path_factory.mktemp("pie") / "hops", "-pie")


def stack(program, depth, bias=A):
    return [(bias + program[n], bias + program[n + 1]) for n in reversed(range(depth))]


def traces_of(program, depth, count=1):
    return {(program[n], program[n + 1], program[n + 1] if n < depth - 1 else None): count
            for n in range(depth)}


def recorded(program, *events, samples=3, depth=5):
    recording = Recording(*events)
    recording.load(program)
    recording.sample(A + program[0], stack(program, depth))
    recording.records += recording.records[-1:] * (samples - 1)
    return recording


def refused(binary, data, **options):
    Path("bad.data").write_bytes(data)
    return refusal("convert", binary, "-p", "bad.data", "-o", "out", **options)


def patched(data, offset, *values):
    return data[:offset] + u64(*values) + data[offset + 8 * len(values):]


@pytest.mark.parametrize("event", [
    Event(fields=TID | BRANCH_STACK),
    Event(fields=STACKS | IDENTIFIER | ADDR | ID | STREAM_ID | CPU),
    Event(fields=STACKS | READ | CALLCHAIN | RAW),
    Event(branch_type=BRANCH_ANY | BRANCH_HW_INDEX),
])
def test_sample_layouts(pie, event):
    assert Counts(pie, recorded(pie, event)).traces == traces_of(pie, 5, 3)


def test_stacks_of_every_depth_agree_with_perf2bolt(pie):
    recording = Recording()
    recording.load(pie)
    for depth in range(1, 40):
        entries = [(*branch, n % 4) for n, branch in enumerate(stack(pie, depth))]
        entries[depth // 2:0] = [(KERNEL, A + pie[0])] * (depth % 2) + [(A + pie[50], LIBC)]
        recording.sample(branches=entries + [(0, 0)] * (depth % 3))
    hotweld("convert", pie, "-p", recording.save(), "-o", "ours")
    perf2bolt(pie, "perf.data", "theirs")
    assert lines("ours") == lines("theirs")


def test_kernel_entries_are_cut_out_unless_asked_for(pie):
    recording = Recording()
    recording.load(pie)
    recording.sample(branches=[(A + pie[3], A + pie[4]), (KERNEL, A + pie[2]),
                               (A + pie[0], A + pie[1])])
    assert (pie[0], pie[1], pie[3]) in Counts(pie, recording).traces
    assert Counts(pie, recording, "--ignore-interrupt-lbr=0").traces == {
        (pie[3], pie[4], None): 1, (OUTSIDE, pie[2], pie[3]): 1, (pie[0], pie[1], OUTSIDE): 1}


@pytest.mark.parametrize("threads", [1, 2])
def test_large_counts_and_the_deepest_stack(pie, threads):
    recording = Recording()
    recording.load(pie)
    branch = (A + pie[1], A + pie[1])
    recording.sample(branches=[(*branch, MISPREDICTED), (*branch, MISPREDICTED | PREDICTED)] * 1360)
    recording.records += recording.records[-1:] * 69
    counts = Counts(pie, recording, f"--threads={threads}")
    assert counts.traces == {(pie[1], pie[1], None): 70, (pie[1], pie[1], pie[1]): 70 * 2719}
    assert counts.mispredicts == {(pie[1], pie[1]): 70 * 1360}


def test_filtered_stacks_give_no_fall_throughs(pie):
    counts = Counts(pie, recorded(pie, Event(branch_type=BRANCH_ANY_CALL)))
    assert counts.traces == {(pie[n], pie[n + 1], None): 3 for n in range(5)}


@pytest.mark.parametrize("event, depth, flags", [
    (Event(fields=PLAIN), 5, []),
    (Event(), 0, []),
    (Event(branch_type=BRANCH_CALL_STACK), 5, []),
    (Event(), 5, ["--ba"]),
])
def test_plain_samples(pie, event, depth, flags):
    counts = Counts(pie, recorded(pie, event, depth=depth), *flags)
    assert (counts.samples, counts.traces, counts.events) == ({pie[0]: 3}, {}, ["cycles:u:"])


def test_an_unnamed_event_is_named_as_perf2bolt_does(pie):
    recorded(pie, Event(name=None, fields=PLAIN, config=1)).save()
    hotweld("convert", pie, "-p", "perf.data", "-o", "ours")
    perf2bolt(pie, "perf.data", "theirs", "--ba")
    assert lines("ours") == lines("theirs") == ["1 hops 0 3", "no_lbr instructions:uh:"]


def test_every_sample_is_accounted_for(pie):
    recording = recorded(pie, Event(fields=STACKS | IDENTIFIER), Event(fields=PLAIN | IDENTIFIER))
    recording.sample(A + pie[1], event=1)
    recording.records.append(patched(recording.records[-1], 8, 77))
    recording.sample(branches=stack(pie, 2), pid=2)
    recording.sample(branches=stack(pie, 2), pid=3)
    recording.sample(branches=stack(pie, 2))
    log = Counts(pie, recording, "--max-samples=7").log
    for line in ("read 8 samples, and used 3 with 15 branch entries", "1 (12.5%) without a branch",
                 "1 (12.5%) of an unknown event", "2 (25.0%) in processes that did not map",
                 "1 (12.5%) past the limit on samples"):
        assert line in log
    log = Counts(pie, recording, "--pid=1").log
    assert "2 (25.0%) in processes other than the chosen one" in log
    assert "no process 9" in refusal("convert", pie, "-p", "perf.data", "-o", "out", "--pid=9")


def test_several_recordings_add_up(pie):
    recorded(pie, samples=2).save("first.data", pipe=True)
    assert Counts(pie, recorded(pie), "-p", "first.data").traces == traces_of(pie, 5, 5)


def test_memory_events_of_a_pie(pie):
    fields = PLAIN | ADDR | IDENTIFIER
    recording = recorded(pie, Event(fields=fields | BRANCH_STACK), Event("cpu/mem-loads/u", fields),
                         Event("page-faults", fields), samples=1, depth=1)
    for address in (A + pie.data + 8, A + pie.data + 8, A + pie.zeros + 0x80000, LIBC):
        recording.sample(A + pie[2], event=1, address=address)
        recording.sample(A + pie[3], event=2, address=address)
    own = ["1 hops 0 1 hops 2 0 1", "4 hops 4 4 data 8 2", "4 hops 4 4 zeros 80000 1"]
    for flag, expected in (("--quiet", own), ("--parse-mem-profile=0", own[:1]),
                           ("--filter-mem-profile=0", own + [f"4 hops 4 3 [unknown] {LIBC:x} 1"])):
        hotweld("convert", pie, "-p", recording.save(), "-o", "out", flag)
        assert lines("out") == sorted(expected)


def test_memory_events_beside_plain_samples(pie):
    recording = Recording(Event("cpu/mem-loads/u", PLAIN | ADDR))
    recording.sample(recording.load(pie) + pie[2], address=A + pie.data)
    samples = ["1 hops 4 1", "no_lbr cpu/mem-loads/u:"]
    for flag, expected in (("--quiet", samples + ["4 hops 4 4 data 0 1"]), ("--ba", samples)):
        hotweld("convert", pie, "-p", recording.save(), "-o", "out", flag)
        assert lines("out") == sorted(expected)


def test_skylake_loses_two_entries_only_in_a_rewritten_binary():
    original = Hops("hops")
    run("llvm-bolt-22", "hops", "-o", "rewritten", "--enable-bat", "--relocs=0")
    for binary, model, depth in (("rewritten", 85, 6), ("rewritten", 106, 8), ("hops", 85, 8)):
        recording = Recording(cpuid=f"GenuineIntel,6,{model},4")
        recording.load(binary)
        recording.sample(branches=stack(original, 8, bias=0))
        for source, stdin in ((recording, None), ("-", recording.as_file())):
            counts = Counts(binary, source, "--allow-empty", stdin=stdin)
            assert counts.traces == traces_of(original, depth)


def test_foreign_records_and_payloads_are_skipped(pie):
    recording = recorded(pie, samples=1)
    decoy = recording.records[-1]
    recording.records += [
        record(250, b"odd"), decoy,
        record(66, u64(len(decoy))) + decoy,
        record(71, u64(4000 * len(decoy)) + bytes(32)) + 4000 * decoy, decoy,
    ]
    assert Counts(pie, recording).traces == traces_of(pie, 5, 3)
    parting = b"[ perf record: Captured and wrote 0.0 MB - ]\n"
    counts = Counts(pie, "-", stdin=recording.as_pipe() + parting)
    assert counts.traces == traces_of(pie, 5, 3) and "cut short" not in counts.log


@pytest.mark.parametrize("kind", [81, 83])
def test_compressed_records(pie, kind):
    recording = recorded(pie, samples=5000)
    recording.compress(piece=37, kind=kind)
    recording.records.insert(3, record(68))
    assert Counts(pie, recording).traces == traces_of(pie, 5, 5000)
    assert Counts(pie, "-", stdin=recording.as_pipe()).traces == traces_of(pie, 5, 5000)


def test_a_file_that_is_compressed_whole(pie):
    run("zstd", recorded(pie, samples=5000).save())
    assert Counts(pie, "perf.data.zst").traces == traces_of(pie, 5, 5000)


@pytest.mark.parametrize("through_pipe", [False, True])
def test_a_cut_file_gives_its_intact_records(pie, through_pipe):
    recording = recorded(pie, samples=10)
    whole, size = recording.as_file(), len(recording.records[-1])
    start, length = struct.unpack_from("<QQ", whole, 40)
    end = start + length
    for data, count, warning in (
        (whole[:end - 2 * size - 5], 7, f"{3 * size} of its {length} bytes of records"),
        (whole[:-9], 10, "the records are whole, but at least 9 bytes"),
        (whole[:end], 10, "the records are whole"),
        (patched(whole, 48, 0)[:end - 5], 9, "the recorder did not finish"),
        (patched(whole, 48, 0)[:end] + bytes(4096), 10, "not the last 4096"),
        (recording.as_pipe()[:-5], 9, f"the last {size - 5} bytes are left out"),
    ):
        Path("cut.data").write_bytes(data)
        counts = Counts(pie, "-", stdin=data) if through_pipe else Counts(pie, "cut.data")
        assert counts.traces == traces_of(pie, 5, count) and warning in counts.log


def test_damage_is_located(pie):
    recording = recorded(pie)
    offset, sample = len(recording.as_pipe()), recording.records[-1]
    for damage, cause in (
        (bytes(8), "a record claims to have 0 bytes"),
        (patched(sample, 40, 6), "too short for its fields"),
        (patched(sample, 40, (1 << 64) // 24 + 1), "too short for its fields"),
        (record(10, bytes(16)), "a record of type 10 is too short"),
        (record(81, b"not zstd"), "damaged zstd data"),
        (record(83, u64(99)), "a record of type 83 is too short"),
        (record(80, u64(3) + struct.pack("<I", 99)), "feature 3 runs past its end"),
    ):
        message = refused(pie, recording.as_pipe() + damage + sample)
        assert f"bad.data: offset {offset}: " in message and cause in message
    assert "cut short before the end of the header" in refused(pie, recording.as_file()[:50])


def test_foreign_recordings_are_refused(pie):
    whole = recorded(pie).as_file()
    assert "big-endian" in refused(pie, b"2ELIFREP" + whole[8:])
    assert "first version" in refused(pie, b"PERFFILE" + whole[8:])
    assert "simpleperf" in refused(pie, patched(whole, 88, 0b11))
    assert "simpleperf" in refused(pie, b"SIMPLEPERF\1\0" + bytes(100))
    Path("folder").mkdir()
    assert "not one from `perf record --threads`" in refusal(
        "convert", pie, "-p", "folder", "-o", "out", status=SYSTEM)


def test_limits(pie):
    whole, pipe = recorded(pie).as_file(), Recording().as_pipe()
    features = sum(struct.unpack_from("<QQ", whole, 40))
    bomb = Recording()
    bomb.records = [record(250, bytes(65000))] * 2000
    bomb.compress()
    many_ids = record(64, Event().attr + u64(1) * 8000)
    for data, clue in (
        (patched(whole, 32, 1 << 40), "the event table of 1099511627776 bytes is past the limit"),
        (patched(whole, 16, 0), "in entries of 0"),
        (patched(whole, 112 + 136, 1 << 62), "a list of event ids of"),
        (patched(whole, features + 8, 1 << 33), "a feature of 8589934592 bytes is past the limit"),
        (pipe + record(64, Event().attr) * 65536, "more than 65536 events"),
        (pipe + many_ids * 525, "more than 4194304 event ids"),
        (bomb.as_file(), "expands more than 1000 times"),
    ):
        Path("bad.data").write_bytes(data)
        limit = "" if SANITIZED or EMULATED else "ulimit -v 300000;"  # those reserve far more
        assert clue in run("sh", "-c", limit + 'exec "$@"', "sh", HOTWELD, "convert", pie, "-p",
                           "bad.data", "-o", "out", "--threads=1", status=1, timeout=20).stderr


def test_a_recording_without_samples(pie):
    recording = Recording()
    recording.load(pie)
    recording.save()
    message = refusal("convert", pie, "-p", "perf.data", "-o", "out")
    assert "perf.data has no samples at all: record for longer" in message


@pytest.mark.skipif(EMULATED, reason="the preloaded library is the host's")
def test_a_recording_that_shrinks(pie):
    """A preloaded pread cuts the file once the reading of its records is under way."""
    recorded(pie, samples=5000).save()
    shim = Path("shrink.c")
    shim.write_text("""
        #define _GNU_SOURCE
        #include <sys/syscall.h>
        #include <unistd.h>
        ssize_t pread(int fd, void *data, size_t size, off_t offset) {
            if (offset > 200000 && size > 100000 && truncate("perf.data", 300000)) return -1;
            return syscall(SYS_pread64, fd, data, size, offset);
        }""")
    run("gcc", "-shared", "-fPIC", shim, "-o", "shrink.so")
    done = run("env", "LD_PRELOAD=./shrink.so", "ASAN_OPTIONS=verify_asan_link_order=0:exitcode=99",
               HOTWELD, "convert", pie, "-p", "perf.data", "-o", "out", status=SYSTEM)
    assert "perf.data: the file shrank" in done.stderr and not Path("out").exists()


def test_inspect(pie):
    recording = recorded(pie)
    recording.comm('a "b"\x1b')
    recording.mmap("/lib/libc.so.6", LIBC, 0x1000)
    recording.fork(1, 2)
    for ip in (LIBC, KERNEL, 0x1000):
        recording.sample(ip, pid=2)
    recording.add(2, u64(1, 7))
    found = json.loads(hotweld("inspect", recording.save(), "--json").stdout)
    assert (found["format"], found["samples"], found["branch_entries"]) == ("perf", 6, 15)
    assert found["lost_records"] == 7
    assert found["events"] == [{"name": "cycles:u", "samples": 6, "share": 1}]
    assert [(row["pid"], row["name"], row["samples"]) for row in found["processes"]] == [
        (1, 'a "b"\x1b', 3), (2, 'a "b"\x1b', 3)]
    assert [(row["path"], row["build_id"], row["samples"]) for row in found["objects"]] == [
        (str(pie), build_id(pie).hex(), 3), ("/lib/libc.so.6", None, 1), ("[kernel]", None, 1),
        ("[no file]", None, 1)]
    text = hotweld("inspect", "perf.data").stdout
    assert f"3   50.0%  {build_id(pie).hex()} {pie}\n" in text and "\x1b" not in text


@pytest.mark.parametrize("text, kind", [
    ("1 f 0 1 f 2 0 5\n", "fdata"), ("---\nheader:\n", "yaml"), ("T 1 2 3 4\n", "preagg")])
def test_inspect_names_a_text_format(text, kind):
    assert json.loads(hotweld("inspect", "-", "--json", input=text).stdout) == {"format": kind}
