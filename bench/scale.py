#!/usr/bin/env python3
"""Shows that reading recordings takes linear time and flat memory.

The records of a recording are sent through a pipe once and ten times over. Then some of its
branches are sampled in each of 1,000 and of 10,000 processes, which all have the code at different
addresses.
"""
import itertools
import os
import struct
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from measure import HOTWELD, argument_parser

MMAP2, SAMPLE, ROUND, ATTR = 10, 9, 68, 64
IP_TID_TIME_BRANCHES = 0x807
SAMPLES_PER_PROCESS = 100
PIECE = 1 << 20


def record(kind: int, body: bytes = b"") -> bytes:
    return struct.pack("<IHH", kind, 2, 8 + len(body)) + body


def repeated(recording: Path, times: int) -> Iterator[bytes]:
    """The recording without its features, and with all from its first sample on repeated."""
    with recording.open("rb") as file:
        header = file.read(104)
        start, size = struct.unpack_from("<QQ", header, 40)
        first, end = start, start + size
        while (found := struct.unpack("<I2xH", os.pread(file.fileno(), 8, first)))[0] != SAMPLE:
            first += found[1]
        size += (end - first) * (times - 1)
        yield header[:48] + struct.pack("<Q", size) + bytes(48) + file.read(start - 104)
        for begin in [start] + [first] * (times - 1):
            file.seek(begin)
            for at in range(begin, end, PIECE):
                yield file.read(min(PIECE, end - at))


def hot_branches(binary: Path, recording: Path) -> list[tuple[int, int]]:
    command: list[str | Path] = [HOTWELD, "convert", binary, "-p", recording, "-o", "-", "--quiet",
                                 "--profile-format=preagg"]
    rows = map(str.split, subprocess.check_output(command, text=True).splitlines())
    pairs = ((row[1], row[2]) for row in rows if row[0] == "T" and "X:0" not in row)
    return [(int(source.split(":")[-1], 16), int(target.split(":")[-1], 16))
            for source, target in itertools.islice(pairs, 32 * SAMPLES_PER_PROCESS)]


def text_segments(binary: Path) -> list[tuple[int, int, int]]:
    with binary.open("rb") as file:
        table, count = struct.unpack("<32xQ16xH", file.read(58))
        file.seek(table)
        rows = struct.iter_unpack("<IIQQQQQQ", file.read(56 * count))
    return [(row[2], row[3], row[6]) for row in rows if row[0] == 1 and row[1] & 1]


def crowd(binary: Path, branches: list[tuple[int, int]], processes: int) -> Iterator[bytes]:
    """A pipe-mode recording in which the samples of each process precede its mappings."""
    attr = struct.pack("<IIQQQQQ24xQ48x", 0, 128, 0, 1, IP_TID_TIME_BRANCHES, 0, 1 << 18, 8)
    yield b"PERFILE2" + struct.pack("<Q", 16) + record(ATTR, attr)
    name = bytes(binary.resolve())
    name += bytes(8 - len(name) % 8)
    segments = text_segments(binary)

    # Treated as one number, the samples take on a bias and a pid in two multiplications.
    def template(words: list[int], entry: list[int] | None) -> int:
        stacks = (itertools.islice(itertools.cycle(branches), 32 * n, 32 * n + 32)
                  for n in range(SAMPLES_PER_PROCESS))
        samples = (words + [word for branch in stack for word in entry or (*branch, 0)]
                   for stack in stacks)
        return int.from_bytes(b"".join(struct.pack("<101Q", *each) for each in samples), "little")

    fixed = template([SAMPLE | 2 << 32 | 808 << 48, 0, 0, 2, 32], None)
    per_bias = template([0] * 5, [1, 1, 0])
    per_pid = template([0, 0, 1 | 1 << 32, 2, 0], [0, 0, 0])
    for pid in range(1, processes + 1):
        bias = 0x550000000000 + pid * 0x7000
        samples = fixed + per_bias * bias + per_pid * pid
        yield samples.to_bytes(808 * SAMPLES_PER_PROCESS, "little") + record(ROUND)
        for offset, address, size in segments:
            mapping = struct.pack("<IIQQQ24xII", pid, pid, bias + address, size, offset, 5, 2)
            yield record(MMAP2, mapping + name + struct.pack("<IIQ", pid, pid, 2 * pid + 1))


def convert(label: str, binary: Path, stream: Iterable[bytes]) -> tuple[float, float]:
    """Prints and returns hotweld's CPU seconds, which leave out the writer's, and its megabytes."""
    with tempfile.NamedTemporaryFile("r") as figures:
        command: list[str | Path] = [
            "/usr/bin/time", "-f", "%U %S %M", "-o", figures.name,
            HOTWELD, "convert", binary, "-p", "-", "-o", "/dev/null", "--quiet"]
        with subprocess.Popen(command, stdin=subprocess.PIPE) as hotweld:
            assert hotweld.stdin
            size = sum(map(hotweld.stdin.write, stream))
        if hotweld.returncode:
            sys.exit(f"{label}: hotweld failed")
        user, system, kilobytes = map(float, figures.read().split())
    print(f"{label}, {size / 1e9:.2f} GB: {user + system:.2f} s of CPU, {kilobytes / 1024:.0f} MB")
    return user + system, kilobytes / 1024


def grow(small: tuple[float, float], large: tuple[float, float]) -> None:
    print(f"  at ten times the size: {large[0] / small[0]:.1f} times the time, "
          f"{large[1] / small[1]:.2f} times the memory", flush=True)


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("recording", type=Path, help="an uncompressed perf.data file of the binary")
    args = parser.parse_args()
    binary, recording = args.binary, args.recording
    grow(*(convert(f"records x {times}", binary, repeated(recording, times)) for times in (1, 10)))
    branches = hot_branches(binary, recording)
    grow(*(convert(f"{count} processes", binary, crowd(binary, branches, count))
           for count in (1000, 10000)))


if __name__ == "__main__":
    main()
