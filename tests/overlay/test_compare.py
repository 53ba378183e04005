"""`hotweld compare`. Its verdicts are tested on figures that are printed, so no clock decides."""
import json
import os
import signal
import subprocess
from pathlib import Path

import pytest
from harness import BAD_DATA, BAD_USAGE, HOTWELD, SYSTEM, THRESHOLD, hotweld, refusal, run
from overlays import make_overlay, needs_namespaces, start, wait_until

BRIEFLY = ["compare", "--max-time=0.001"]
NAP = "sleep 0.07"  # so that a batch is one round


def compare(*arguments, **options):
    return json.loads(hotweld(*BRIEFLY, "--json", *arguments, **options).stdout)


@pytest.mark.parametrize("flags, second, verdict, speedup, status", [
    ("--throughput=tps --threshold=1.2", 125, "faster", 1.25, 0),
    ("--latency=tps --threshold=0.9", 125, "slower", 0.8, THRESHOLD),
    ("--throughput=tps", 100, "no measurable difference", 1, 0),
])
def test_verdict(flags, second, verdict, speedup, status):
    result = compare(*flags.split(), f"{NAP}; date +%N; echo tps = 100",
                     f"{NAP}; echo tps = {second} >&2", status=status)
    assert (result["verdict"], result["speedup"]) == (verdict, speedup)
    assert [set(side["values"]) for side in result["commands"]] == [{100}, {second}]


def test_runs_take_turns_and_each_is_prepared_and_reads_all_input():
    Path("input").write_text("text\n")
    with open("input") as stream:
        said = hotweld(*BRIEFLY, "--prepare=printf . >>log", "--warmup=1",
                       *(f"{NAP}; printf {side} >>log; grep text; date +%N >&2" for side in "AB"),
                       stdin=stream).stdout
    assert "the same in every run" in said and "with 95% confidence" in said
    log = Path("log").read_text()
    assert set(log[::2]) == {"."} and log[1::2].startswith("AB")
    assert log[1::2][-8:] in ("ABBABAAB", "BAABABBA")


@pytest.mark.parametrize("arguments, status, clue", [
    (["echo why >&2; exit 3", "true"], BAD_DATA, "exited with status 3; it ended with:\n  why"),
    (["true", "kill -SEGV $$"], BAD_DATA, "the exit status changed"),
    (["--ignore-failure", "exit 1", "exit 2"], BAD_DATA, "the exit status changed"),
    (["date +%N", "date +%N"], BAD_DATA, "prints something new each time"),
    (["seq 3", "seq 1 2 5"], BAD_DATA, "differs from that of 'seq 3', first in line 2:\n  - 2\n"),
    (["echo a; seq 200000", "echo b; seq 200000"], BAD_DATA, "the output changed"),
    (["true", "echo warning >&2"], BAD_DATA, "standard error of"),
    (["--throughput=tps", "echo tps = 0", "true"], BAD_DATA, "finds no number above 0"),
    (["--prepare=false", "true", "true"], BAD_DATA, "the preparing command exited"),
    (["--latency=(", "true", "true"], BAD_USAGE, "not a regular expression"),
    (["--latency=a", "--cpu-time", "true", "true"], BAD_USAGE, "only one of"),
    (["true"], BAD_USAGE, "the second command is missing"),
    ([".", "true"], BAD_USAGE, "-- COMMAND is missing"),
    (["--recache=absent", "true", "true"], SYSTEM, "absent: No such file"),
])
def test_no_verdict(arguments, status, clue):
    done = hotweld(*BRIEFLY, *arguments, status=status)
    assert clue in done.stderr and not done.stdout


def test_a_short_command_gets_no_verdict():
    # Only a machine that never once starts a program within 5 ms could see it otherwise.
    done = hotweld(*BRIEFLY, "true", "true", status=None)
    assert "too short to measure" in done.stderr or \
        max(side["min"] for side in compare("--allow-short", "true", "true")["commands"]) > 0.003


@needs_namespaces
def test_an_overlay_against_the_installed_files():
    make_overlay(app=(f"{NAP}; echo 2 ms", f"{NAP}; echo 1 ms"), other=("", ""))
    done = hotweld(*BRIEFLY, "fast", "--latency=(.*) ms", "--", "./app")
    assert "faster: the optimized command is 2.000 times as fast" in done.stdout
    assert f"does not use {Path.cwd()}/other\n" in done.stderr
    assert "the output changed" in refusal(*BRIEFLY, "fast", "--", "./app")
    assert "uses none of the files" in refusal(*BRIEFLY, "fast", "--", "true")
    assert sorted(os.listdir()) == ["app", "fast", "other"]


def test_a_program_that_only_one_command_runs_leaves_the_page_cache():
    if run("stat", "-fc%T", ".").stdout == "tmpfs\n":
        pytest.skip("nothing leaves the cache of a tmpfs")
    run("cp", "/bin/true", "program")
    look = "fincore -nbo RES $(echo prog)ram >>cached"
    refusal(*BRIEFLY, f"{look}; false", "./program")
    refusal(*BRIEFLY, f"./program; {look}; false", "./program")
    first, second = map(int, Path("cached").read_text().split())
    assert first == 0 < second


@needs_namespaces
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_nothing(ending):
    make_overlay(app=("setsid sleep 600 & echo $$ $! >new; mv new pids; wait", ""))
    with start("env", "--default-signal", HOTWELD, "compare", "fast", "--", "./app",
               stderr=subprocess.PIPE) as running:
        wait_until(Path("pids").exists)
        running.send_signal(ending)
        assert (running.wait(), running.stderr.read()) == (-ending, "")
    assert not any(Path("/proc", pid).exists() for pid in Path("pids").read_text().split())
    assert sorted(os.listdir()) == ["app", "fast", "pids"]
