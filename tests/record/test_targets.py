"""Which processes `hotweld record` follows."""
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest
from harness import HOTWELD, build_id, hotweld, run
from recording import RECORD, calls, started


def await_calls(recorder, name):
    """Returns the branches so far. perf fails if it comes in the middle of a write."""
    while True:
        assert recorder.poll() is None
        branches = run("perf", "script", "-i", "out.data", "-F", "brstacksym", status=None).stdout
        if name in branches:
            return branches
        time.sleep(0.05)


def test_a_process_comes_with_the_descendants_that_it_has_already(program):
    with started(program, "serves") as job:
        hotweld(*RECORD, "--pid", job.pid, "--duration=0.3")
    assert {"in_child", "in_orphan"} <= calls().keys()


def test_several_processes_are_each_followed_once(program):
    with started(program, "serves") as first, started(program, "listens") as second:
        hotweld(*RECORD, "--pid", first.pid, f"--pid={second.pid},{first.pid}", "--duration=0.3")
    assert {"in_child", "in_main"} <= calls().keys()
    assert run("perf", "script", "-i", "out.data", "--show-task-events", "-F",
               "pid").stdout.count("PERF_RECORD_COMM") == 4


def test_the_recorder_may_be_a_descendant_of_its_target(program):
    done = run("sh", "-c", f'"$@" --pid $$ --duration=0.3 & {program} ratio; wait', "sh", HOTWELD,
               *RECORD)
    assert "warning" not in done.stderr
    assert "hotweld" not in run("perf", "script", "-i", "out.data", "-F", "comm").stdout


@pytest.mark.parametrize("ending", ["interrupt", "exit"])
def test_a_daemon_is_followed_until_it_ends_or_the_recorder_is_told_to(program, ending):
    with started(HOTWELD, *RECORD, "sh", "-c", '"$0" serves alone; exit 9', program,
                 stderr=subprocess.PIPE) as recorder:
        assert "has left a daemon" in recorder.stderr.readline()
        recorder.send_signal(signal.SIGINT) if ending == "interrupt" else recorder.stdin.close()
        assert recorder.wait() == 9
    assert {"in_child", "in_orphan"} <= calls().keys()


def test_daemons_can_be_left_alone(program):
    with started(HOTWELD, *RECORD, "--no-daemons", program, "serves", "alone") as recorder:
        assert recorder.wait() == 0


@pytest.fixture
def cgroup():
    """A new cgroup, with one more below it."""
    mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
    roots = [path for _, path, kind, *_ in mounts if kind == "cgroup2" and os.access(path, os.W_OK)]
    if not roots:
        pytest.skip("no cgroup can be made")
    folder = Path(roots[0], f"hotweld-test-{os.getpid()}.service")
    (folder / "inner").mkdir(parents=True)
    yield folder
    while "populated 1" in (folder / "cgroup.events").read_text():
        time.sleep(0.01)
    (folder / "inner").rmdir()
    folder.rmdir()


def joining(folder):
    return {"preexec_fn": lambda: (folder / "cgroup.procs").write_text("0")}


def test_a_cgroup_is_followed_with_its_newcomers_until_it_is_empty(program, cgroup):
    with started(program, "waits"), started(program, "serves", **joining(cgroup / "inner")):
        recorder = subprocess.Popen([HOTWELD, *RECORD, "--rate=200", "--cgroup", cgroup.name])
        assert "in_main" not in await_calls(recorder, "in_child")
        with started(program, "listens", **joining(cgroup)):
            await_calls(recorder, "in_main")
    assert recorder.wait() == 0


def test_a_container_is_named_by_its_own_paths_and_builds(program, cgroup, tmp_path):
    Path("app").write_bytes(Path("/bin/true").read_bytes())
    script = f"mount --bind {program} app && exec ./app listens"
    if subprocess.run(["unshare", "-m", "true"], check=False).returncode:
        pytest.skip("no mount namespace can be made")
    with started("unshare", "-m", "sh", "-c", script, **joining(cgroup)):
        hotweld(*RECORD, "--cgroup", cgroup, "--duration=0.1")
    listed = run("perf", "buildid-list", "-i", "out.data").stdout
    assert f"{build_id(program).hex()} {tmp_path}/app\n" in listed
