"""Instrumenting a program, and reading what it has counted."""
import collections
from pathlib import Path

from harness import hotweld, lines


def instrument(binary, *flags, out="counting", counts="counts"):
    hotweld("instrument", binary, "-o", out, "--counts", counts, *flags)
    return Path(out).absolute()


def edges(*paths):
    """Maps (function, offset, function, offset) to its count. The function outside is None."""
    counts = collections.Counter()
    for words in (line.split() for path in paths for line in lines(path)):
        places = [(name.split("/")[0] if kind == "1" else None, int(offset, 16))
                  for kind, name, offset in (words[:3], words[3:6])]
        counts[places[0] + places[1]] += int(words[7])
    return +counts


def entries(*paths):
    """How often each function was entered."""
    counts = collections.Counter()
    for (_, _, function, offset), count in edges(*paths).items():
        counts[function] += count * (offset == 0)
    return counts
