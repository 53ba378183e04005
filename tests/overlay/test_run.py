"""`hotweld run`: who sees the files of an overlay, and what the command keeps."""
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import BAD_DATA, BAD_USAGE, EMULATED, HOTWELD, THRESHOLD, hotweld, refusal, run
from overlays import make_overlay, needs_namespaces, script, start

pytestmark = needs_namespaces
needs_root = pytest.mark.skipif(
    os.geteuid() != 0 or run("setpriv", "--reuid=1", "unshare", "-Um", "true",
                             status=None).returncode != 0,
    reason="needs root, to become a user who may make user namespaces")
ECHOES = ("echo old", "echo new")


def test_only_the_command_sees_the_files():
    make_overlay(app=ECHOES)
    Path("link").symlink_to("app")
    mounts = Path("/proc/self/mounts").read_text()
    with start(HOTWELD, "run", "fast", "--", "sh", "-c", "./link; read _",
               stdin=subprocess.PIPE, stdout=subprocess.PIPE) as running:
        assert running.stdout.readline() == "new\n"
        assert run("./app").stdout == "old\n"
        assert Path("/proc/self/mounts").read_text() == mounts
    nested = hotweld("run", "fast", HOTWELD, "run", "fast", "./app")
    assert (nested.stdout, nested.stderr) == ("new\n", "")


def test_hidden_originals_pass_no_check():
    make_overlay(app=ECHOES)
    inside = ["run", "fast", HOTWELD]
    assert "cannot be seen" in refusal(*inside, "run", "--check", "fast", status=THRESHOLD)
    assert "no file that can be used" in refusal(*inside, "compare", "fast", "--", "./app")


def test_the_command_cannot_write_through_to_the_overlay():
    make_overlay(app=ECHOES)
    assert "Read-only" in hotweld("run", "fast", "sh", "-c", "echo >app", status=2).stderr


@pytest.mark.skipif(EMULATED, reason="qemu catches every signal")
def test_the_command_is_the_process_that_was_started():
    make_overlay(app=ECHOES)
    show = ["grep", "^Sig[BI]", "/proc/self/status"]
    odd = ["env", "--ignore-signal=HUP,XFSZ", "--block-signal=USR1"]
    assert run(*odd, HOTWELD, "run", "fast", "--", *show).stdout == run(*odd, *show).stdout
    assert hotweld("run", "fast", "ls", "/proc/self/fd").stdout == run("ls", "/proc/self/fd").stdout
    assert hotweld("run", "fast", "sh", "-c", "echo $PPID; exit 7", status=7).stdout == \
        f"{os.getpid()}\n"
    hotweld("run", "fast", "sh", "-c", "kill $$", status=-signal.SIGTERM)
    assert "cannot run absent" in refusal("run", "fast", "absent", status=127)
    assert "Permission denied" in refusal("run", "fast", "./fast", status=126)


@pytest.mark.parametrize("change, clue", [
    ("sed -i s/old/fix/ app && touch -r lib app", "app has changed since it was optimized"),
    ("chmod u+s app", "app has changed"),
    ("rm fast$PWD/app", "app: No such file"),
])
def test_a_stale_file_is_never_used(change, clue):
    make_overlay(app=ECHOES, lib=ECHOES)
    run("sh", "-c", change)
    done = hotweld("run", "-q", "fast", "sh", "-c", "./app; ./lib")
    assert done.stdout == run("./app").stdout + "new\n"
    assert clue in done.stderr and "is not used" in done.stderr
    assert hotweld("run", "--check", "fast", status=THRESHOLD).stdout == f"{Path.cwd()}/lib\n"


def test_a_reinstalled_file_is_still_current():
    make_overlay(app=ECHOES)
    run("sh", "-c", "cp app again && mv again app")
    assert hotweld("run", "fast", "./app").stdout == "new\n"
    hotweld("run", "fast", "--check")


@pytest.mark.parametrize("line, clue", [
    ("file /a/../b 1 1 1", "manifest:3: '/a/../b' is not a plain absolute path"),
    ("file /a 1", "manifest:3: "),
    ("file /a%2 1 1 1", "two hex digits"),
    ("link /a", "expected profile, file or extra"),
])
def test_a_damaged_manifest_is_refused(line, clue):
    make_overlay(app=ECHOES)
    with open("fast/.hotweld/manifest", "a") as manifest:
        manifest.write(f"\r\n{line}\r\n")
    assert clue in refusal("run", "fast", "true", status=BAD_DATA)


def test_other_directories_are_refused():
    assert "not a directory that hotweld made" in refusal("run", ".", "true")
    assert "the command is missing" in refusal("run", ".", status=BAD_USAGE)


@pytest.fixture
def program(monkeypatch):
    """A copy of hotweld, in a working directory that other users can reach."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        monkeypatch.chdir(folder)
        yield shutil.copy(HOTWELD, folder)


@needs_root
@pytest.mark.skipif(EMULATED, reason="qemu has threads, so no user namespace")
def test_an_ordinary_user_keeps_identity_and_groups(program):
    make_overlay(app=ECHOES)
    os.chown(script("shared", "echo group"), 0, 4343)
    os.chmod("shared", 0o750)
    as_user = ["setpriv", "--reuid=4242", "--regid=4242", "--groups=4343", program, "run", "fast"]
    said = run(*as_user, "sh", "-c", "./app; ./shared; id -u; id -g; grep CapEff /proc/$$/status")
    assert said.stdout.split() == ["new", "group", "4242", "4242", "CapEff:", 16 * "0"]
    os.chmod(shutil.copy("/bin/true", "raises"), 0o4755)
    assert "would lose its privileges" in run(*as_user, "./raises", status=BAD_DATA).stderr


@needs_root
@pytest.mark.skipif(EMULATED, reason="qemu has threads, so no user namespace")
def test_the_root_of_a_container_can_still_change_its_user(program):
    make_overlay(app=ECHOES)
    said = run("setpriv", "--bounding-set=-sys_admin", program, "run", "fast", "setpriv",
               "--reuid=4242", "--regid=4242", "--clear-groups", "sh", "-c", "./app; id -u")
    assert said.stdout.split() == ["new", "4242"]
