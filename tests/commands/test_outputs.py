"""Whatever stops a command, the old output stays whole and nothing else is left behind."""
import contextlib
import os
import re
import resource
import signal
import stat
import subprocess
import sys
import time
from pathlib import Path

import pytest
from harness import HOTWELD, SANITIZED, SYSTEM, hotweld, refusal, run
from loop import is_loop_profile, make_loop

CONVERT = "convert loop -p loop.preagg -o".split()
WRITERS = {
    "convert": [*CONVERT],
    "merge": "merge loop.preagg -o".split(),
    "remap": "remap loop --old-binary loop -p loop.preagg -o".split(),
    "report": "report loop -p loop.preagg --html".split(),
    "optimize": "optimize loop -p loop.preagg -o".split(),
}
each_writer = pytest.mark.parametrize("command", WRITERS.values(), ids=WRITERS)


@pytest.fixture(autouse=True)
def earlier_output(in_own_folder):
    make_loop()
    Path("folder").mkdir()
    Path("folder/out").write_text("earlier")


def assert_untouched():
    assert os.listdir("folder") == ["out"] and Path("folder/out").read_text() == "earlier"


@contextlib.contextmanager
def started(*arguments):
    with subprocess.Popen([HOTWELD, *arguments], stdin=subprocess.PIPE, stderr=subprocess.PIPE,
                          text=True, preexec_fn=lambda: signal.signal(signal.SIGINT,
                                                                      signal.SIG_DFL)) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_until_it_opens(process, place):
    """Waits for the process to have a file open whose path starts with `place`."""
    while process.poll() is None:
        with contextlib.suppress(OSError):
            if not Path(f"/proc/{process.pid}/exe").samefile(sys.executable) and any(
                    os.readlink(fd).startswith(os.path.realpath(place))
                    for fd in Path(f"/proc/{process.pid}/fd").iterdir()):
                return
        time.sleep(0.005)
    pytest.fail(process.stderr.read())


@each_writer
def test_full_device(command):
    assert "/dev/full: No space left on device" in refusal(*command, "/dev/full", status=SYSTEM)


def with_tmpfs(place, script, *arguments):
    """Runs a shell script for which alone `place` is a file system of one page."""
    alone = ["unshare", "--user", "--map-root-user", "--mount", "sh", "-c"]
    mount = f"mount -t tmpfs -o size=1 none {place}"
    if run(*alone, mount, status=None).returncode:
        pytest.skip("mounting is not allowed here")
    return run(*alone, f"{mount} && {script}", "sh", *arguments)


@each_writer
def test_full_disk(command):
    done = with_tmpfs("folder", """printf earlier >folder/out; "$@" folder/out
                                   echo $? $(ls -A folder) $(cat folder/out)""", HOTWELD, *command)
    assert done.stdout.split() == [str(SYSTEM), "out", "earlier"]
    assert "folder/out: No space left on device" in done.stderr


@each_writer
def test_file_size_limit(command):
    message = refusal(*command, "folder/out", status=SYSTEM,
                      preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10)))
    assert "folder/out: File too large" in message
    assert_untouched()


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_signal_during_a_write(ending):
    """-o is written but not committed for as long as -w, a full pipe, holds the command up."""
    os.mkfifo("pipe")
    with open("pipe", "r+b", buffering=0) as pipe:
        os.set_blocking(pipe.fileno(), False)
        while pipe.write(bytes(4096)):
            pass
        with started(*CONVERT, "folder/out", "-w", "pipe") as process:
            wait_until_it_opens(process, "pipe")
            wait_until_it_opens(process, "folder")
            process.send_signal(ending)
            assert process.wait() == -ending
    assert_untouched()


def test_killed_recorder():
    with started("record", "--method=emulate", "-o", "folder/out", "cat") as process:
        wait_until_it_opens(process, "folder")
        process.kill()
        assert process.wait() == -signal.SIGKILL
    assert_untouched()


@pytest.mark.parametrize("exists", [True, False])
def test_output_through_symbolic_links(exists):
    Path("folder/near").symlink_to("out")
    Path("far").symlink_to(Path("folder/near").absolute())
    if not exists:
        Path("folder/out").unlink()
    hotweld(*CONVERT, "far")
    assert is_loop_profile(Path("folder/out").read_text())
    assert Path("far").is_symlink() and Path("folder/near").is_symlink()
    assert sorted(os.listdir("folder")) == ["near", "out"]


@pytest.mark.skipif(SANITIZED, reason="the sanitizers need /proc")
def test_without_proc():
    with_tmpfs("/proc", '! "$@" -w /dev/full', HOTWELD, *CONVERT, "folder/out")
    assert_untouched()
    with_tmpfs("/proc", '"$@"', HOTWELD, *CONVERT, "folder/out")
    assert os.listdir("folder") == ["out"] and is_loop_profile(Path("folder/out").read_text())


@pytest.mark.parametrize("name", ["/dev/stdout 1", "/dev/stderr 2", "/dev/fd/3 3"])
def test_descriptor_is_written_in_place(name):
    run("sh", "-c", f'"$@" {name}>>folder/out', "sh", HOTWELD, "convert", "-q", *CONVERT[1:])
    text = Path("folder/out").read_text()
    assert text.startswith("earlier") and is_loop_profile(text.removeprefix("earlier"))


def test_loop_of_symbolic_links():
    Path("self").symlink_to("self")
    assert "self: Too many levels" in refusal(*CONVERT, "self", status=SYSTEM)
    assert Path("self").is_symlink()


def plant(name, owner, target=None):
    """A link or a pipe of `owner`'s, in a folder like /tmp that belongs to user 60001."""
    if os.geteuid():
        pytest.skip("only root can make another user's files")
    Path("tmp").mkdir()
    os.chmod("tmp", 0o1777)
    os.chown("tmp", 60001, 60001)
    os.symlink(target, name) if target else os.mkfifo(name)
    os.lchown(name, owner, owner)


@pytest.mark.parametrize("target, output", [
    ("../folder/out", "tmp/planted"), ("../folder/new", "tmp/planted"), ("../folder/out", "own"),
    ("../folder", "tmp/planted/out"), ("../folder", "own/out"), (None, "tmp/planted")])
def test_what_another_user_planted_is_refused(target, output):
    plant("tmp/planted", 60002, target)
    Path("own").symlink_to("tmp/planted")
    assert "that another user (60002) put" in refusal(*CONVERT, output, status=SYSTEM, timeout=20)
    assert_untouched()


@pytest.mark.parametrize("owner", [0, 60001])
def test_link_of_the_writer_or_the_folders_owner_is_followed(owner):
    plant("tmp/link", owner, "../folder/out")
    hotweld(*CONVERT, "tmp/link")
    assert is_loop_profile(Path("folder/out").read_text())


def test_link_to_a_pipe_without_a_name():
    Path("link").symlink_to("/dev/stdout")
    assert is_loop_profile(hotweld(*CONVERT, "link").stdout)


@each_writer
def test_output_is_synced_before_it_replaces_a_file(command):
    run("strace", "-fo", "calls", "-e", "fsync,/rename", HOTWELD, *command, "folder/out",
        env={**os.environ, "ASAN_OPTIONS": "detect_leaks=0"})  # which needs ptrace itself
    assert re.findall(r"(fsync|rename)\w*\(", Path("calls").read_text()) == ["fsync", "rename"]


def test_private_output_stays_private():
    os.chmod("folder/out", 0o600)
    hotweld(*CONVERT, "folder/out", "-w", "new", umask=0o022)
    assert [stat.S_IMODE(os.stat(path).st_mode) for path in ("folder/out", "new")] == [0o600, 0o644]


def test_reader_of_the_old_output_is_not_disturbed():
    with open("folder/out") as old:
        hotweld(*CONVERT, "folder/out")
        assert old.read() == "earlier"
    assert is_loop_profile(Path("folder/out").read_text())


@pytest.mark.parametrize("command", ["convert", "optimize"])
def test_binary_that_shrinks(command):
    """The binary is opened before the profile, which comes only when the binary has been cut."""
    os.mkfifo("pipe")
    with started(command, "loop", "-p", "pipe", "-o", "folder/out") as process:
        with open("pipe", "w") as pipe:
            os.truncate("loop", 0)
            pipe.write(Path("loop.preagg").read_text())
        assert process.wait() == SYSTEM
        assert "/loop: the file shrank while it was being read\n" in process.stderr.read()
    assert_untouched()
