"""Which binary an address of a recording belongs to, and where in it."""
import random
import shutil
from collections import Counter
from pathlib import Path

import pytest

from harness import build_id, refusal, run
from hops import HOP_COUNT, OUTSIDE, Counts, Hops
from perfdata import MISPREDICTED, PIE_BASE, PLAIN, Event, Recording

A, B = PIE_BASE, 0x7f0000000000
HUGE = 2 << 20


@pytest.fixture(scope="module")
def pie(tmp_path_factory):
    return Hops(tmp_path_factory.mktemp("pie") / "hops", "-pie")


@pytest.fixture(scope="module")
def rebuilt(tmp_path_factory):
    return Hops(tmp_path_factory.mktemp("rebuilt") / "hops", "-pie", padding=32)


@pytest.fixture(scope="module")
def long_text(tmp_path_factory):
    return Hops(tmp_path_factory.mktemp("long") / "hops", "-pie", padding=HUGE)


def plain(**options):
    return Recording(Event(fields=PLAIN, **options))


def test_many_processes_under_aslr(pie):
    recording = plain()
    for pid in range(1, 301):
        bias = recording.load(pie, pid, A + pid * 0x3000)
        recording.sample(bias + pie[pid % 3], pid=pid)
    assert Counts(pie, recording).samples == {pie[0]: 100, pie[1]: 100, pie[2]: 100}


def test_fork_inherits_and_exec_forgets(pie):
    recording = plain()
    recording.load(pie, pid=1)
    recording.fork(1, 2)
    recording.fork(2, 3)
    recording.fork(3, 3, tid=30)
    recording.sample(A + pie[2], pid=2)
    recording.exec("other", pid=2)
    recording.sample(A + pie[9], pid=2)
    recording.load(pie, pid=1, base=B)
    recording.sample(A + pie[3], pid=3, tid=30)
    recording.sample(B + pie[9], pid=3)
    counts = Counts(pie, recording)
    assert counts.samples == {pie[2]: 1, pie[3]: 1, OUTSIDE: 1}
    assert "dropped 1 (25.0%) in processes that did not map the binary" in counts.log


def test_a_reused_pid_starts_afresh(pie):
    recording = plain()
    recording.mmap("/bin/shell", B, 0x10000, pid=1)
    recording.load(pie, pid=5)
    recording.sample(A + pie[1], pid=5)
    recording.fork(1, 5)
    recording.sample(A + pie[9], pid=5)
    recording.load(pie, pid=5, base=A + 0x100000)
    recording.sample(A + 0x100000 + pie[2], pid=5)
    assert Counts(pie, recording).samples == {pie[1]: 1, pie[2]: 1}


def test_a_long_line_of_descendants(pie):
    recording = plain()
    recording.load(pie, pid=1)
    for pid in range(1, 30000):
        recording.fork(pid, pid + 1)
    recording.sample(A + pie[1], pid=30000)
    assert Counts(pie, recording).samples == {pie[1]: 1}


@pytest.mark.parametrize("successor", ["/lib/other.so", "//anon"])
def test_a_library_that_is_closed_and_opened_again(pie, successor):
    recording = plain()
    recording.mmap("/bin/host", 0x400000, 0x1000)
    recording.load(pie, base=A)
    recording.sample(A + pie[1])
    recording.mmap(successor, A, 0x10000)
    recording.sample(A + pie[9])
    recording.load(pie, base=B)
    recording.sample(B + pie[2])
    recording.sample(A + pie[9])
    assert Counts(pie, recording).samples == {pie[1]: 1, pie[2]: 1, OUTSIDE: 1}


def test_code_that_is_moved_to_huge_pages(pie):
    recording = plain()
    recording.load(pie)
    recording.mmap("//anon", A, 2 << 20)
    recording.sample(A + pie[1])
    assert Counts(pie, recording).samples == {pie[1]: 1}


@pytest.mark.parametrize("start, size, is_copy", [
    (0x1000, 3 * HUGE, True),  # all of it
    (HUGE, HUGE, True),  # a huge page of it
    (0, 4 * HUGE, True),  # the huge pages that it touches
    (0x2000, 2 * HUGE, True),  # most of it
    (HUGE + 0x1000, 0x10000, False),  # a JIT's chunk, where it was
    (0, 64 * HUGE, False),
])
def test_a_library_that_is_moved_to_huge_pages(long_text, start, size, is_copy):
    recording = plain()
    recording.mmap("/bin/host", 0x400000, 0x1000)
    recording.mmap(long_text, A + 0x1000, 3 * HUGE, 0x1000)
    recording.sample(A + long_text[1])
    recording.mmap("//anon", A + start, size)
    recording.sample(A + long_text[2])
    assert (long_text[2] in Counts(long_text, recording).samples) == is_copy


@pytest.mark.parametrize("head, tail", [(True, True), (True, False), (False, True)])
def test_code_that_was_moved_before_the_recording(long_text, head, tail):
    recording = plain()
    if head:
        recording.mmap(long_text, A + 0x1000, HUGE - 0x1000, 0x1000, time=0)
    recording.mmap("/anon_hugepage (deleted)", A + HUGE, HUGE, time=0)
    if tail:
        recording.mmap(long_text, A + 2 * HUGE, 0x1000, 2 * HUGE, time=0)
    recording.sample(A + long_text[2])
    assert Counts(long_text, recording).samples == {long_text[2]: 1}


def test_a_mapping_that_is_split_keeps_both_ends(pie):
    recording = plain()
    recording.load(pie)
    recording.mmap("/lib/wedge.so", A + pie[10], 20)
    for n in (9, 10, 19, 20):
        recording.sample(A + pie[n])
    assert Counts(pie, recording).samples == {pie[9]: 1, pie[20]: 1, OUTSIDE: 2}


def test_two_text_mappings_of_one_file(pie):
    recording = Recording()
    recording.load(pie, base=A)
    recording.load(pie, base=B)
    recording.sample(branches=[(B + pie[4], A + pie[5]), (A + pie[1], B + pie[2])] * 4)
    assert Counts(pie, recording).traces == {
        (pie[4], pie[5], None): 1, (pie[4], pie[5], pie[1]): 3, (pie[1], pie[2], pie[4]): 4}


@pytest.mark.parametrize("flags, page", [
    (["-no-pie"], 0x1000),
    (["-pie", "-Wl,-z,max-page-size=65536"], 0x1000),
    (["-pie", "-Wl,-z,max-page-size=65536,-z,noseparate-code"], 0x10000),
    (["-pie", "-B/usr/lib/llvm-22/bin", "-fuse-ld=lld"], 0x1000),
    (["-pie", "-B/usr/lib/llvm-22/bin", "-fuse-ld=lld", "-Wl,-z,max-page-size=65536"], 0x10000),
])
@pytest.mark.parametrize("old", [False, True])
def test_segment_layouts(flags, page, old):
    """lld's segments share a page of the file, so a read-only mapping has the same offset."""
    program = Hops("hops", *flags)
    recording = plain()
    recording.mmap(Path("hops").resolve(), A, page, prot=1, old=old)
    bias = recording.load(program, page=page, old=old)
    recording.sample(bias + program[7])
    assert Counts(program, recording).samples == {program[7]: 1}


def test_objects_beyond_four_gigabytes(pie):
    recording = Recording()
    recording.mmap("/lib/huge.so", B, 5 << 30)
    recording.load(pie)
    recording.sample(branches=[(A + pie[1], A + pie[2], MISPREDICTED)] * 8 + [(B, A + pie[0])])
    counts = Counts(pie, "-", stdin=recording.as_pipe())
    assert counts.traces == {(pie[1], pie[2], None): 1, (pie[1], pie[2], pie[1]): 7,
                             (OUTSIDE, pie[0], pie[1]): 1}
    assert counts.mispredicts == {(pie[1], pie[2]): 8}


def test_samples_before_their_mappings(pie):
    recording = plain()
    recording.sample(A + pie[1], pid=2, time=50)
    recording.sample(A + pie[9], pid=2, time=70)
    recording.sample(A + pie[9], pid=1, time=5)
    recording.end_round()
    recording.exec("other", pid=2, time=60)
    recording.fork(1, 2, time=20)
    recording.load(pie, pid=1, time=10)
    assert Counts(pie, recording).samples == {pie[1]: 1}
    assert Counts(pie, "-", stdin=recording.as_pipe()).samples == {pie[1]: 1}


def test_without_times_the_file_gives_the_order(pie):
    recording = plain(id_all=False)
    recording.sample(A + pie[9], time=90)
    recording.load(pie)
    recording.sample(A + pie[1], time=80)
    recording.exec("other")
    recording.sample(A + pie[9], time=70)
    assert Counts(pie, recording).samples == {pie[1]: 1}


def test_a_mapping_that_comes_many_rounds_late(pie):
    recording = plain()
    recording.load(pie, pid=2)
    recording.sample(A + pie[2], pid=2)
    recording.sample(A + pie[1], time=100)
    recording.end_round()
    recording.records[-2:] *= 30000
    recording.load(pie, time=10)
    counts = Counts(pie, recording)
    assert counts.samples == {pie[1]: 30000, pie[2]: 1} and "warning" not in counts.log
    assert "read 30001 samples, and used 30001" in counts.log
    assert "save it to a plain file" in Counts(pie, "-", stdin=recording.as_pipe()).log


def simulate(pie, seed, rounds):
    """Processes fork, exec and map at random on four CPUs, whose buffers are copied in turn."""
    rng = random.Random(seed)
    recording, buffers = Recording(), [[] for _ in range(4)]
    biases, expected, written = {1: []}, Counter(), []
    hops = [pie[n] for n in range(HOP_COUNT)]
    for step in range(6000):
        pid, action = rng.choice(list(biases)), rng.random()
        bias = A + rng.randrange(3) * 0x100000
        if action < 0.02:
            child = rng.choice([other for other in range(1, 12) if other != pid])
            recording.fork(pid, child)
            biases[child] = list(biases[pid])
        elif action < 0.025:
            recording.exec("other", pid)
            biases[pid] = []
        elif action < 0.035:
            recording.mmap("/lib/other.so", bias, 0x10000, pid=pid)
            biases[pid] = [other for other in biases[pid] if other != bias]
        elif action < 0.07:
            recording.load(pie, pid, bias)
            biases[pid].append(bias)
        else:
            own = rng.choices(hops, k=2 * rng.randrange(29, 35))
            moved = [bias if rng.random() < 0.9 else A for _ in own]
            addresses = [address + by for address, by in zip(own, moved)]
            recording.sample(pid=pid, branches=list(zip(addresses[::2], addresses[1::2])))
            seen = [address if by in biases[pid] else OUTSIDE for address, by in zip(own, moved)]
            expected.update(zip(seen[::2], seen[1::2], [None] + seen[::2]))
        rng.choice(buffers).append(recording.records.pop())
        if step % 200 == 199:
            written += buffers[step // 200 % 4]
            buffers[step // 200 % 4].clear()
            if rounds and step // 200 % 4 == 3:
                recording.end_round()
                written.append(recording.records.pop())
    recording.records = written + sum(buffers, [])
    return recording, {trace: count for trace, count in expected.items() if any(trace)}


@pytest.mark.parametrize("rounds", [True, False])
def test_random_histories_in_every_form(pie, rounds):
    recording, expected = simulate(pie, 1 + rounds, rounds)
    counts = Counts(pie, recording, "--threads=1")
    assert {trace: count for trace, count in counts.traces.items() if any(trace)} == expected
    assert Counts(pie, "perf.data", "--threads=3").text == counts.text
    assert Counts(pie, "-", "--threads=4", stdin=recording.as_pipe()).text == counts.text
    assert Counts(pie, "-", "--threads=2", stdin=recording.as_file()).text == counts.text


def one_sample(program, **options):
    recording = plain()
    recording.sample(recording.load(program, **options) + program[1])
    return recording


@pytest.mark.parametrize("path", ["/gone/renamed", "/gone/hops (deleted)", "/my apps/a b"])
def test_found_by_build_id_under_any_name(pie, path):
    recording = one_sample(pie, path=path)
    assert Counts(pie, recording).samples == {pie[1]: 1}
    assert Counts(pie, "-", stdin=recording.as_file()).samples == {pie[1]: 1}
    in_mapping = one_sample(pie, path=path, listed=False, build_id=build_id(pie))
    assert Counts(pie, in_mapping).samples == {pie[1]: 1}


@pytest.mark.parametrize("name, path", [("a b", "/x y/a b"), ("hops", "/gone/hops (deleted)")])
def test_found_by_name_without_build_ids(pie, name, path):
    shutil.copy(pie, name)
    Path("link").symlink_to(name)
    for binary in (name, "link"):
        assert Counts(binary, one_sample(pie, path=path, listed=False)).samples == {pie[1]: 1}


def test_found_by_the_file_at_the_recorded_path(pie, rebuilt):
    recording = one_sample(pie, listed=False)
    recording.sample(recording.load(rebuilt, pid=2, listed=False) + rebuilt[1], pid=2)
    for name in ("hops", "renamed"):
        assert Counts(shutil.copy(pie, name), recording).samples == {pie[1]: 1}


@pytest.mark.parametrize("size, has_size", [(8, True), (8, False), (16, False), (32, True)])
def test_build_ids_of_any_length(size, has_size):
    program = Hops("hops", "-pie", f"-Wl,--build-id=0x{'a7' * size}")
    recording = one_sample(program, path="/gone/renamed")
    if not has_size:
        recording.build_ids["/gone/renamed"] += bytes(20 - size)
    assert Counts(program, recording).samples == {program[1]: 1}


def test_another_build_is_refused_with_a_list(pie, rebuilt):
    recording = one_sample(pie)
    recording.mmap("/lib/libc.so.6", B, 0x1000)
    message = refusal("convert", rebuilt, "-p", recording.save(), "-o", "out")
    assert build_id(rebuilt).hex() in message and f"{build_id(pie).hex()} {pie}" in message
    assert "/lib/libc.so.6" in message and "--ignore-build-id" in message
    assert not Path("out").exists()
    assert Counts(rebuilt, recording, "--ignore-build-id", "--allow-empty").samples == {pie[1]: 1}


def test_an_optimized_namesake_is_not_taken_for_its_original(pie):
    recording = one_sample(pie, path="/gone/hops", listed=False)
    recording.mmap("/gone/hops", B, 0x1000, offset=0x100000)
    for _ in range(20):
        recording.sample(B + 16)
    assert "95% of what ran lies where it has no code" in refusal(
        "convert", pie, "-p", recording.save(), "-o", "out")
    assert Counts(pie, recording, "--ignore-build-id").samples[pie[1]] == 1


def test_two_builds_at_one_path(pie, rebuilt):
    recording = one_sample(pie, path="/app", listed=False, build_id=build_id(pie))
    recording.load(rebuilt, pid=2, path="/app", listed=False, build_id=build_id(rebuilt))
    recording.sample(A + rebuilt[2], pid=2)
    assert Counts(pie, recording).samples == {pie[1]: 1}
    assert Counts(rebuilt, recording).samples == {rebuilt[2]: 1}

    recording = one_sample(pie, path="/app")
    recording.build_ids[Path("/app")] = build_id(rebuilt)
    assert "several builds were at /app" in Counts(pie, recording).log


def test_a_file_that_was_replaced_before_the_recording(pie, rebuilt):
    """One process still runs the old build, and another the new one, which is at the path now."""
    recording = plain()
    recording.sample(recording.load(pie, path=f"{rebuilt} (deleted)", listed=False) + pie[1])
    recording.sample(recording.load(rebuilt, pid=2) + rebuilt[2], pid=2)
    assert Counts(rebuilt, recording).samples == {rebuilt[2]: 1}
    assert Counts(pie, recording).samples == {pie[1]: 1}


def test_a_program_that_is_rebuilt_during_the_recording(pie):
    """perf lists only the build-id of the file that is at the path in the end."""
    earlier = Hops("hops", "-pie", padding=1)
    recording = plain()
    for pid, program in enumerate((earlier, pie, pie), 1):
        recording.load(program, pid=pid, path="/app", listed=program is pie, inode=pid)
        for n in range(20):
            recording.sample(A + program[n], pid=pid)
    counts = Counts(pie, recording)
    assert counts.samples == {pie[n]: 2 for n in range(20)}
    assert "another build also ran as /app" in counts.log


def test_a_stripped_twin_ran(pie):
    run("strip", pie, "-o", "stripped")
    recording = plain()
    recording.sample(recording.load("stripped") + pie[1])
    assert Counts(pie, recording).samples == {pie[1]: 1}
