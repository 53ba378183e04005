"""A program in which every instruction is a branch, and what hotweld counts in it."""
from collections import Counter
from pathlib import Path

from harness import assemble, hotweld, symbols

HOP_COUNT = 600
OUTSIDE = 0


class Hops:
    """`hops[n]` is the address of the nth jump. `data` and `zeros` are variables."""

    def __init__(self, path, *flags, padding=0):
        self.path = assemble(path, f"""
            .fill {padding}, 1, 0x90
            func hops; .rept {HOP_COUNT}; jmp . + 2; .endr; ret; end hops
            .data; .globl data; .type data, %object; data: .fill 64; .size data, 64
            .bss; .globl zeros; .type zeros, %object; zeros: .skip 1 << 20; .size zeros, 1 << 20
        """, *flags)
        found = symbols(self.path)
        self.start, self.data, self.zeros = found["hops"], found["data"], found["zeros"]

    def __getitem__(self, n):
        return self.start + 2 * n

    def __fspath__(self):
        return str(self.path)

    def __str__(self):
        return str(self.path)


class Counts:
    """Converts a recording, and parses the resulting traces."""

    def __init__(self, binary, recording, *flags, stdin=None):
        if stdin is None and hasattr(recording, "save"):
            recording = recording.save()
        done = hotweld("convert", binary, "-p", recording, "-o", "counts.preagg",
                       "--profile-format=preagg", *flags, input=stdin, text=False)
        self.log = done.stderr.decode(errors="replace")
        self.text = Path("counts.preagg").read_text()
        self.samples, self.traces, self.mispredicts = Counter(), Counter(), Counter()
        self.events = []
        for kind, *words in map(str.split, self.text.splitlines()):
            if kind == "E":
                self.events += words
                continue
            split = {"S": 1, "B": 2, "F": 2, "T": 3}[kind]
            key = tuple([int(word.rpartition(":")[2], 16) for word in words[:split]])
            count, *mispredicts = map(int, words[split:])
            if kind == "S":
                self.samples[key[0]] += count
            elif count:
                self.traces[{"B": (*key, None), "F": (None, *key), "T": key}[kind]] += count
            if mispredicts and mispredicts[0]:
                self.mispredicts[key] += mispredicts[0]
