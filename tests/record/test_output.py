"""What becomes of a recording when things go wrong, and which builds it names."""
import os
import resource
import shutil
import stat
import time
from pathlib import Path

from harness import HOTWELD, SYSTEM, build_id, hotweld, perf2bolt, run
from recording import RECORD, build, calls, entry_counts, record, started


def assert_readable(program):
    assert calls()["in_main"]
    assert hotweld("convert", "-q", program, "-p", "out.data", "-o", "out.fdata").stderr == ""
    perf2bolt(program, "out.data", "bolt.fdata")
    assert entry_counts("out.fdata")["in_main"] and entry_counts("bolt.fdata")["in_main"]


def test_only_its_owner_may_read_a_recording_that_replaces_a_file(program):
    Path("out.data").write_text("earlier")
    record(program, "ratio", umask=0)
    assert stat.S_IMODE(os.stat("out.data").st_mode) == 0o600
    assert os.listdir() == ["out.data"]


def test_a_killed_recorder_leaves_its_recording_and_every_earlier_file(program):
    Path("out.data").write_text("earlier")
    Path("out.data.old").write_text("earliest")
    with started(HOTWELD, *RECORD, program, "listens") as recorder:
        while not (os.path.exists("out.data.old2") and os.path.exists("out.data") and
                   os.path.getsize("out.data") > 100):
            time.sleep(0.01)
        recorder.kill()
    assert Path("out.data.old").read_text() == "earliest"
    assert Path("out.data.old2").read_text() == "earlier"
    assert build_id(program).hex() in hotweld("inspect", "out.data", "--json").stdout
    assert_readable(program)


def test_a_full_disk_leaves_what_has_fitted(program):
    Path("out.data").write_text("earlier")
    done = record(program, "blocks", 800, status=SYSTEM,
                  preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (6000, 6000)))
    assert done.stdout == "ready\nunharmed\n"
    assert "holds what was recorded" in done.stderr and "out.data.old" in done.stderr
    assert Path("out.data.old").read_text() == "earlier"
    assert_readable(program)


def test_a_command_that_deletes_the_recording_does_not_lose_it(program):
    record("sh", "-c", 'until rm out.data; do "$0" listens; done </dev/null', program)
    assert_readable(program)


def test_a_library_that_was_replaced_before_the_recording_keeps_its_build_id(program, tmp_path):
    library = build(tmp_path, "library.so", "-shared", "-fPIC")
    that_ran = build_id(library).hex()
    with started(program, "listens", env={"LD_PRELOAD": library}) as job:
        os.rename(build(tmp_path, "new.so", "-shared", "-fPIC", "-O0"), library)
        hotweld(*RECORD, "--pid", job.pid, "--duration=0.05")
    listed = run("perf", "buildid-list", "-i", "out.data").stdout
    assert f"{that_ran} {library}\n" in listed and build_id(library).hex() not in listed


def test_two_builds_that_ran_at_one_path_are_told_apart(program, tmp_path):
    other = build(tmp_path, "other", "-O0")
    shutil.copy(program, "app")
    record("sh", "-c", "./app ratio; cp other app; ./app listens </dev/null")
    for binary, own, foreign in (program, "often", "in_main"), (other, "in_main", "often"):
        hotweld("convert", binary, "-p", "out.data", "-o", "out.fdata")
        assert entry_counts("out.fdata")[own] and not entry_counts("out.fdata")[foreign]
