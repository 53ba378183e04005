"""Builds perf.data files record by record, in any of the forms that perf writes.

    recording = Recording()
    bias = recording.load(binary, pid=7)
    recording.sample(pid=7, branches=[(bias + source, bias + target)])
    recording.save("perf.data")

Each record is later than the one before, unless it is given a `time`. Records stay in the order
in which they were added.
"""
import struct
from pathlib import Path

from harness import build_id, run

IP, TID, TIME, ADDR, READ, CALLCHAIN, ID, CPU, PERIOD, STREAM_ID, RAW, BRANCH_STACK = (
    1 << bit for bit in range(12))
IDENTIFIER = 1 << 16
PLAIN = IP | TID | TIME | PERIOD

BRANCH_ANY, BRANCH_ANY_CALL, BRANCH_CALL_STACK, BRANCH_HW_INDEX = 1 << 3, 1 << 4, 1 << 11, 1 << 17
MISPREDICTED, PREDICTED = 1, 2

BUILD_IDS, ARCH, CPUID, COMMAND, EVENT_NAMES, DIRECTORY = 2, 6, 9, 11, 12, 24
USER = 2
PIE_BASE = 0x555555400000
BRANCH = struct.Struct("<3Q")


def u64(*values):
    return struct.pack(f"<{len(values)}Q", *values)


def padded(text):
    raw = str(text).encode(errors="surrogateescape")
    return raw + bytes(8 - len(raw) % 8)


def string(text):
    return struct.pack("<I", len(padded(text))) + padded(text)


def record(kind, body=b"", misc=0):
    return struct.pack("<IHH", kind, misc, 8 + len(body)) + body


def text_segments(binary):
    """Whether the file can be loaded anywhere, and (offset, address, size) of its code."""
    image = Path(binary).read_bytes()
    kind, table, count = struct.unpack_from("<H14xQ16xH", image, 16)
    rows = struct.iter_unpack("<IIQQQQQQ", image[table:table + 56 * count])
    return kind == 3, [(row[2], row[3], row[6]) for row in rows if row[0] == 1 and row[1] & 1]


class Event:
    def __init__(self, name="cycles:u", fields=PLAIN | BRANCH_STACK, branch_type=BRANCH_ANY,
                 kind=0, config=0, id_all=True):
        self.name, self.fields, self.branch_type, self.id_all = name, fields, branch_type, id_all
        flags = 1 << 5 | 1 << 8 | 1 << 9 | id_all << 18 | 1 << 23  # user only; mmap, comm, mmap2
        self.attr = struct.pack("<IIQQQQQ24xQ48x", kind, 128, config, 1000, fields, 0, flags,
                                branch_type if fields & BRANCH_STACK else 0)

    def pack(self, *parts):
        return b"".join(data for field, data in parts if self.fields & field)


class Recording:
    """Several events need ID or IDENTIFIER among their fields. Event N has the id N + 1."""

    def __init__(self, *events, cpuid=None):
        self.events = events or [Event()]
        self.records = []
        self.build_ids = {}
        self.features = {CPUID: string(cpuid)} if cpuid else {}
        self.clock = 1000

    def tick(self, time=None):
        self.clock += 10
        return self.clock if time is None else time

    def add(self, kind, body=b"", misc=0):
        self.records.append(record(kind, body, misc))

    def add_kernel(self, kind, body, pid, time=None, misc=0, cpu=0):
        event = self.events[0]
        trailer = event.pack((TID, struct.pack("<II", pid, pid)), (TIME, u64(self.tick(time))),
                             (ID, u64(1)), (STREAM_ID, u64(1)), (CPU, u64(cpu)),
                             (IDENTIFIER, u64(1)))
        self.add(kind, body + trailer * event.id_all, misc)

    def mmap(self, path, start, size, offset=0, pid=1, time=None, prot=5, build_id=None,
             old=False, inode=0):
        """An MMAP2 record, or if `old`, an MMAP."""
        body = struct.pack("<IIQQQ", pid, pid, start, size, offset)
        if old:
            return self.add_kernel(1, body + padded(path), pid, time, USER | (~prot & 4) << 11)
        body += struct.pack("<B3x20s", len(build_id), build_id) if build_id else u64(0, inode, 0)
        body += struct.pack("<II", prot, 2)
        self.add_kernel(10, body + padded(path), pid, time, USER | bool(build_id) << 14)

    def load(self, binary, pid=1, base=PIE_BASE, path=None, listed=True, page=4096, **options):
        """Maps the code of `binary` as the loader does, and returns what its addresses moved by.

        `path` is its name in the recording. If `listed`, the build-id table has it.
        """
        path = path or Path(binary).resolve()
        movable, segments = text_segments(binary)
        bias = base if movable else 0
        for offset, address, size in segments:
            slack = address % page
            self.mmap(path, bias + address - slack, -(-(size + slack) // page) * page,
                      offset - slack, pid, **options)
        if listed and path not in self.build_ids and (found := build_id(binary)):
            self.build_ids[path] = found
        return bias

    def comm(self, name, pid=1, time=None, is_exec=False, tid=None):
        self.add_kernel(3, struct.pack("<II", pid, tid or pid) + padded(name), pid, time,
                        is_exec << 13)

    def exec(self, name, pid=1, time=None):
        self.comm(name, pid, time, is_exec=True)

    def fork(self, parent, child, time=None, tid=None):
        time = self.tick(time)
        body = struct.pack("<IIIIQ", child, parent, tid or child, parent, time)
        self.add_kernel(7, body, parent, time)

    def end_round(self):
        self.add(68)

    def sample(self, ip=0, branches=(), pid=1, time=None, event=0, address=0, tid=None,
               period=1000):
        """`branches` are (source, target) or (source, target, flags), newest first."""
        layout = self.events[event]
        stack = u64(len(branches)) + u64(0) * bool(layout.branch_type & BRANCH_HW_INDEX)
        stack += b"".join([BRANCH.pack(*(*branch, PREDICTED)[:3]) for branch in branches])
        self.add(9, layout.pack(
            (IDENTIFIER, u64(event + 1)), (IP, u64(ip)), (TID, struct.pack("<II", pid, tid or pid)),
            (TIME, u64(self.tick(time))), (ADDR, u64(address)), (ID, u64(event + 1)),
            (STREAM_ID, u64(event + 1)), (CPU, u64(0)), (PERIOD, u64(period)),
            (READ, u64(self.clock)), (CALLCHAIN, u64(2, ip, ip)), (RAW, struct.pack("<I12x", 12)),
            (BRANCH_STACK, stack)), USER)

    def compress(self, piece=4000, kind=81):
        """Replaces the records so far with one zstd stream, cut into records of type 81 or 83."""
        packed = run("zstd", "-c", input=b"".join(self.records), text=False).stdout
        self.records = []
        for at in range(0, len(packed), piece):
            part = packed[at:at + piece]
            self.add(kind, part if kind == 81 else u64(len(part)) + part + bytes(-len(part) % 8))

    def build_id_records(self):
        return [record(67, struct.pack("<i20sB3x", -1, raw, min(len(raw), 20)) + padded(path),
                       USER | 1 << 15) for path, raw in self.build_ids.items()]

    def all_features(self):
        features = dict(self.features)
        if all(event.name for event in self.events):
            features[EVENT_NAMES] = struct.pack("<II", len(self.events), 128) + b"".join(
                event.attr + struct.pack("<I", 1) + string(event.name) + u64(number)
                for number, event in enumerate(self.events, 1))
        return features

    def as_pipe(self):
        """What `perf record -o -` writes. Like it, this has no build-id table."""
        attrs = [record(64, event.attr + u64(n)) for n, event in enumerate(self.events, 1)]
        features = [record(80, u64(bit) + data) for bit, data in self.all_features().items()]
        return b"".join([b"PERFILE2", u64(16), *attrs, *features, *self.records])

    def as_file(self):
        features = self.all_features()
        if self.build_ids:
            features[BUILD_IDS] = b"".join(self.build_id_records())
        ids = u64(*range(1, len(self.events) + 1))
        attrs = b"".join(event.attr + u64(104 + 8 * n, 8) for n, event in enumerate(self.events))
        records = b"".join(self.records)
        start = 104 + len(ids) + len(attrs)
        at = start + len(records) + 16 * len(features)
        spans, contents = b"", b""
        for bit in sorted(features):
            spans += u64(at + len(contents), len(features[bit]))
            contents += features[bit]
        header = b"PERFILE2" + u64(104, 144, 104 + len(ids), len(attrs), start, len(records), 0, 0,
                                   sum(1 << bit for bit in features), 0, 0, 0)
        return header + ids + attrs + records + spans + contents

    def save(self, path="perf.data", pipe=False):
        Path(path).write_bytes(self.as_pipe() if pipe else self.as_file())
        return Path(path)
