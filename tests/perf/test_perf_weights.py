"""What a sample counts for: its event, its period, its path, and which recording it is in."""
from pathlib import Path

import pytest

from harness import hotweld, refusal
from hops import Counts, Hops
from perfdata import (BRANCH_STACK, COMMAND, IDENTIFIER, PIE_BASE, PLAIN, PREDICTED, Event,
                      Recording, string)

A = PIE_BASE
CYCLES, MISSES, FAULTS, CLOCK = (0, 0), (0, 5), (1, 2), (1, 0)
WRONG_PATH, RIGHT_PATH = PREDICTED | 1 << 24, PREDICTED | 3 << 24


@pytest.fixture(scope="module")
def pie(tmp_path_factory):
    return Hops(tmp_path_factory.mktemp("pie") / "hops", "-pie")


def sampled(pie, *samples, events=(CYCLES,), stacks=False, names=None):
    """A sample is (event, hop, period)."""
    fields = PLAIN | IDENTIFIER | BRANCH_STACK * stacks
    recording = Recording(*(Event(name, fields, kind=kind, config=config)
                            for name, (kind, config) in zip(names or "ab", events)))
    recording.load(pie)
    for event, hop, period in samples:
        recording.sample(A + pie[hop], [(A + pie[hop], A + pie[hop + 1])], event=event,
                         period=period)
    return recording


def hops_in(pie, counts):
    found = counts.samples or {source: n for (source, _, _), n in counts.traces.items()}
    return {(address - pie[0]) // 2: n for address, n in found.items()}


@pytest.mark.parametrize("stacks", [False, True])
@pytest.mark.parametrize("events, names, used", [
    ((FAULTS, CLOCK), None, [1]),
    ((CYCLES, CLOCK), None, [0]),
    ((MISSES, FAULTS), None, [0]),
    (((0, 4 << 32), (0, 8 << 32)), None, [0, 1]),  # cycles, on two kinds of core
    (((4, 0x20c4), (8, 0xc0c4)), ["cpu_core/taken/u", "cpu_atom/taken/u"], [0, 1]),
])
def test_only_the_main_event_counts(pie, events, names, used, stacks):
    recording = sampled(pie, (0, 0, 9), (1, 1, 9), events=events, stacks=stacks, names=names)
    counts = Counts(pie, recording)
    assert hops_in(pie, counts) == dict.fromkeys(used, 1)
    assert ("dropped 1 (50.0%) of events other than" in counts.log) == (len(used) == 1)


@pytest.mark.parametrize("stacks", [False, True])
def test_an_event_without_samples_is_not_the_main_one(pie, stacks):
    recording = sampled(pie, (1, 1, 9), events=(CYCLES, MISSES), stacks=stacks)
    assert hops_in(pie, Counts(pie, recording)) == {1: 1}


def test_a_plain_sample_weighs_as_much_as_its_period(pie):
    samples = [(0, 1, 1)] * 5 + [(0, 2, 1000)] * 2 + [(0, 3, 3000)] * 2 + [(0, 3, 2000)]
    assert hops_in(pie, Counts(pie, sampled(pie, *samples))) == {2: 2, 3: 8}
    assert hops_in(pie, Counts(pie, sampled(pie, *samples, stacks=True))) == {1: 5, 2: 2, 3: 3}


def test_recordings_of_different_periods_and_events(pie):
    sampled(pie, (0, 1, 100), (0, 1, 100)).save("fine")
    sampled(pie, (0, 2, 1000)).save("coarse")
    assert hops_in(pie, Counts(pie, "fine", "-p", "coarse")) == {1: 2, 2: 10}
    assert hops_in(pie, Counts(pie, "coarse", "-p", "fine")) == {1: 2, 2: 10}
    sampled(pie, (0, 2, 1000), events=[FAULTS], names=["faults"]).save("faults")
    assert "measure different things" in refusal("convert", pie, "-p", "fine", "faults", "-o", "x")


@pytest.mark.parametrize("position", range(9))
def test_a_branch_on_the_wrong_path_did_not_happen(pie, position):
    stack = [(A + pie[n], A + pie[n + 1], RIGHT_PATH) for n in reversed(range(8))]
    clean, speculated = sampled(pie, stacks=True), sampled(pie, stacks=True)
    clean.sample(branches=stack)
    stack.insert(position, (A + pie[50], A + pie[51], WRONG_PATH))
    speculated.sample(branches=stack)
    found = Counts(pie, speculated).traces
    del found[0, 0, 0]  # where entries that do not count are accounted for
    assert found == Counts(pie, clean).traces


@pytest.mark.parametrize("through_pipe", [False, True])
def test_joined_recordings_all_count(pie, through_pipe):
    """They have one pid and the same times, but load the program at different addresses."""
    parts = []
    for n in range(6):
        recording = Recording()
        bias = recording.load(pie, base=A + (n << 24))
        recording.sample(branches=[(bias + pie[n], bias + pie[n + 1])])
        recording.records += recording.records[-1:] * (3999 * n)  # some end far into a block
        parts.append(recording.as_pipe() if n in (1, 2, 5) else recording.as_file() + bytes(n))
    Path("joined").write_bytes(b"".join(parts))
    counts = Counts(pie, "-", stdin=b"".join(parts)) if through_pipe else Counts(pie, "joined")
    assert hops_in(pie, counts) == {n: 3999 * n + 1 for n in range(6)}
    assert "warning" not in counts.log
    hotweld("convert", "--all", "-p", "joined", "-o", "all", "--profile-format=preagg")
    assert Path("all/hops.preagg").read_text() == counts.text


def test_what_follows_a_recording_is_not_dropped_in_silence(pie):
    whole = sampled(pie, (0, 1, 9)).as_file()
    Path("tail").write_bytes(whole + b"junk" * 99)
    assert f"offset {len(whole)}: the recording ends" in Counts(pie, "tail").log
    Path("twice").write_bytes(whole * 2)
    assert "holds several recordings" in hotweld("inspect", "twice").stderr


def test_children_in_the_later_files_of_a_series(pie):
    """Each file lists what the shell maps. Only the first tells of its child, and the second of
    the grandchild."""
    series = [Recording(Event(fields=PLAIN)) for _ in range(3)]
    for n, recording in enumerate(series):
        recording.features[COMMAND] = b"\2\0\0\0" + string("perf") + string("--switch-output=1s")
        recording.clock += 1000 * n
        recording.mmap("/bin/sh", 0x400000, 0x1000, time=0)
    series[0].fork(1, 2)
    series[0].exec("hops", pid=2)
    series[0].load(pie, pid=2)
    series[1].fork(2, 3)
    for n, (recording, pid) in enumerate(zip(series, (2, 2, 3))):
        recording.sample(A + pie[n], pid=pid)
    files = [one.save(f"a[*].data.202601010000000{n}") for n, one in enumerate(series)]
    Path("joined").write_bytes(b"".join(map(Path.read_bytes, files)))

    assert hops_in(pie, Counts(pie, files[2])) == {2: 1}
    assert hops_in(pie, Counts(pie, files[0], "-p", files[2])) == {0: 1, 2: 1}
    assert hops_in(pie, Counts(pie, "joined")) == {0: 1, 1: 1, 2: 1}
    files[0].unlink()
    assert "started in an earlier file" in refusal("convert", pie, "-p", files[2], "-o", "out")
