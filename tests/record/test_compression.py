"""Recordings are compressed, and say the same to every reader."""
import json
import os

import pytest
from harness import hotweld, lines, perf2bolt, run


def inspected():
    return json.loads(hotweld("inspect", "out.data", "--json").stdout)


@pytest.mark.parametrize("flags", [[], ["--no-compress"]])
def test_perf_and_perf2bolt_read_what_hotweld_reads(program, flags):
    hotweld("record", "--method=emulate", "-o", "out.data", *flags, program, "ratio")
    stacks = run("perf", "script", "-F", "brstack", "-i", "out.data").stdout
    entries = inspected()["branch_entries"]
    assert len(stacks.split()) == entries > 1000
    assert (os.path.getsize("out.data") < 24 * entries / 5) == (not flags)
    hotweld("convert", program, "-p", "out.data", "-o", "ours")
    perf2bolt(program, "out.data", "theirs")
    assert lines("ours") == lines("theirs")
