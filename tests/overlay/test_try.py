"""`hotweld try`, and a second round under `hotweld run`."""
import json
import os
import shlex
import signal
import subprocess
from pathlib import Path

import pytest
from harness import BAD_DATA, BAD_USAGE, HOTWELD, PROGRAMS, compile_program, hotweld, refusal, run
from overlays import make_overlay, needs_namespaces, start, wait_until

pytestmark = needs_namespaces
TRY = ["try", "-o", "fast", "--max-time=0.001", "--allow-short"]


@pytest.fixture
def calculator():
    return compile_program("calc", PROGRAMS / "calculator.c", "-s", relocations=False).absolute()


def test_from_a_command_to_a_verdict_and_on_to_a_second_round(calculator):
    make_overlay(earlier=("", ""))
    command = ["sh", "-c", "./calc 300; stat -c 'it'\\''s %s' calc"]
    done = hotweld(*TRY, "--json", "--throughput=it's", "--", *command)
    optimized = Path(f"fast{calculator}")
    assert done.stderr.startswith("This runs the command many times")
    assert json.loads(done.stdout)["speedup"] == pytest.approx(
        optimized.stat().st_size / calculator.stat().st_size, 1e-5)
    assert sorted(os.listdir()) == ["calc", "earlier", "fast"]
    assert not Path(f"fast{Path.cwd()}/earlier").exists()
    advice = next(line for line in done.stderr.splitlines() if "use them:" in line)
    assert shlex.split(advice)[2:] == ["hotweld", "run", "fast", "--", *command]

    again = hotweld("record", "--rate=1000", "--", HOTWELD, "run", "fast", "--", "./calc", "5000")
    assert again.stdout == run(calculator, "5000").stdout
    assert f"{calculator} (again" in hotweld("optimize", "--all", "-p", "perf.data",
                                             "-o", "fast").stderr
    assert hotweld("run", "fast", "./calc", "5000").stdout == again.stdout


def test_files_that_change_the_output_are_not_kept(calculator):
    make_overlay(earlier=("echo old", "echo new"))
    assert "the output changed" in refusal(*TRY, "--", "sh", "-c", "./calc 300; wc -c calc")
    assert sorted(os.listdir()) == ["calc", "earlier", "fast"]
    assert hotweld("run", "fast", "./earlier").stdout == "new\n"


@pytest.mark.parametrize("command, clue", [
    ("echo no >&2; exit 3", "the command exited with status 3; it ended with:\n  no\n"),
    ("date +%N", "prints something new each time"),
])
def test_a_command_that_cannot_be_checked_is_not_recorded(command, clue):
    done = hotweld(*TRY, "--", "sh", "-c", command, status=BAD_DATA)
    assert clue in done.stderr and "recording" not in done.stderr
    assert not done.stdout and not os.listdir()


def test_a_foreign_directory_is_refused_before_anything_runs():
    Path("fast/mine").mkdir(parents=True)
    assert "which hotweld did not make" in refusal(*TRY, "touch", "ran", status=BAD_USAGE)
    assert os.listdir() == ["fast"]


def test_ctrl_c_while_recording_leaves_nothing():
    hangs_when_recorded = "sleep 0.1; echo >>runs; [ $(wc -l <runs) -lt 3 ] && exit; " \
        "setsid sleep 600 & echo $$ $! >new; mv new pids; wait"
    with start("env", "--default-signal", HOTWELD, *TRY, "--", "sh", "-c", hangs_when_recorded,
               stderr=subprocess.PIPE, start_new_session=True) as running:
        wait_until(Path("pids").exists)
        os.killpg(running.pid, signal.SIGINT)
        assert running.wait() == -signal.SIGINT and "[2/4]" in running.stderr.read()
    assert not any(Path("/proc", pid).exists() for pid in Path("pids").read_text().split())
    assert sorted(os.listdir()) == ["pids", "runs"]
