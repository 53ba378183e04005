"""Programs that could tell that they are recorded, and code that could be overlooked."""
import os
import random
import re
import shutil
import subprocess
import time
from pathlib import Path

import pytest
from harness import HOTWELD, PROGRAMS, compile_program, hotweld, run
from recording import NOBODY, RECORD, await_state, build, calls, record, record_as_nobody, started


def test_a_running_process_that_blocks_every_signal_is_recorded(program):
    with started(program, "deaf") as job:
        hotweld(*RECORD, "--pid", job.pid, "--duration=0.2")
    assert calls()["in_main"]


def test_a_process_that_blocks_signals_and_waits_for_them_gets_none(program):
    with started(program, "waits") as job:
        hotweld(*RECORD, "--pid", job.pid, "--duration=0.5")
        assert job.communicate()[0] == "unharmed\n"
    assert calls()["in_main"]


def test_a_killed_recorder_leaves_no_process_stopped(program):
    moments = random.Random(3)
    with started(program, "deaf") as job:
        for _ in range(12):
            command = [HOTWELD, *RECORD, "--rate=5000", f"--pid={job.pid}"]
            with subprocess.Popen(command) as recorder:
                time.sleep(moments.uniform(0.02, 0.03))
                recorder.kill()
            time.sleep(0.002)
            await_state(job.pid, "RS")


@pytest.mark.parametrize("mode", [0o4755, 0o4111], ids=oct)
@pytest.mark.parametrize("bits", [64, 32])
def test_a_set_user_id_program_keeps_its_privileges(program, bits, mode):
    privileged = program if bits == 64 else compile_program(
        "narrow", PROGRAMS / "privileged32.c", "-m32", "-static", "-nostdlib")
    record_as_nobody(program, privileged, mode, "./program", "execs", "./setuid", 60, 0)


def test_a_privileged_command_that_cannot_be_recorded_is_named(program):
    message = record_as_nobody(program, program, 0o4755, "./setuid", "privileged", "word").stderr
    assert "setuid is a privileged program" in message and "--rate" not in message


def test_root_records_a_set_user_id_program(program):
    if os.geteuid() != 0:
        pytest.skip("not root")
    shutil.copy(program, "setuid")
    os.chown("setuid", NOBODY, NOBODY)
    os.chmod("setuid", 0o4755)
    record("./setuid", "threads")
    assert calls()["in_thread"]


def test_a_leak_check_meets_no_tracer(tmp_path):
    checked = build(tmp_path, "checked", "-fsanitize=leak")
    env = {"PATH": os.environ["PATH"]}
    assert "LeakSanitizer" in record(checked, "ratio", env=env).stderr
    assert calls()["often"] == 0
    record(checked, "ratio", env=env | {"LSAN_OPTIONS": "detect_leaks=0"})
    assert calls()["often"]


@pytest.mark.parametrize("event", ["clock", "syscall"])
def test_code_counts_the_same_just_after_an_event_as_just_before(program, event):
    record_flags = [*RECORD, "--rate=500", "--burst=20000"]
    hotweld(*record_flags, program, "after", event)
    counts = calls()
    assert counts["often"] / counts["seldom"] == pytest.approx(1, abs=0.1)


def test_a_burst_goes_on_through_exceptions_and_lazy_binding():
    Path("throws.cpp").write_text("""
        #include <cstdlib>
        [[gnu::noipa]] void thrower() { throw std::labs(-1); }
        int main() { for (int i = 0; i < 20000; i++) try { thrower(); } catch (long) {} }""")
    run("g++", "-O1", "-fno-builtin", "-z", "lazy", "throws.cpp", "-o", "throws")
    summary = hotweld(*RECORD, "--rate=300", "--burst=50000", "env", "LD_BIND_NOT=1",
                      "./throws").stderr
    branches, bursts = map(int, re.search(r"(\d+) branches in (\d+)", summary).groups())
    assert branches / bursts > 3000
