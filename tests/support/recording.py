"""Running `hotweld record`, and reading what it has written."""
import collections
import contextlib
import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import pytest
from harness import HOTWELD, PROGRAMS, compile_program, hotweld, lines, run

RECORD = ["record", "--method=emulate", "-o", "out.data", "--rate=2000", "--burst=1000"]
NOBODY = 65534


def build(folder, name, *flags):
    return compile_program(folder / name, PROGRAMS / "recorded.c", "-pthread", "-g", *flags)


def record(*command, **options):
    return hotweld(*RECORD, "--", *command, **options)


def record_as_nobody(program, privileged, mode, *command):
    """The command finds two files: ./program, and ./setuid, which is a third user's."""
    with tempfile.TemporaryDirectory() as folder:
        if os.geteuid() != 0 or os.statvfs(folder).f_flag & os.ST_NOSUID:
            pytest.skip("no set-user-ID program can be made")
        os.chmod(folder, 0o777)
        for path, name in (HOTWELD, "hotweld"), (program, "program"), (privileged, "setuid"):
            shutil.copy(path, Path(folder, name))
        os.chown(f"{folder}/setuid", NOBODY - 1, NOBODY - 1)
        os.chmod(f"{folder}/setuid", mode)
        return run("./hotweld", *RECORD, "--rate=5000", *command, cwd=folder, user=NOBODY,
                   group=NOBODY)


@contextlib.contextmanager
def started(*command, **options):
    """Starts a job that prints "ready", and that ends with its standard input."""
    with subprocess.Popen([str(word) for word in command], stdin=subprocess.PIPE, text=True,
                          stdout=subprocess.PIPE, process_group=0, **options) as job:
        try:
            assert job.stdout.readline() == "ready\n"
            yield job
        except BaseException:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(job.pid, signal.SIGKILL)
            raise


def command_of(recorder):
    return int(Path(f"/proc/{recorder.pid}/task/{recorder.pid}/children").read_text().split()[0])


def await_state(pid, states):
    deadline = time.monotonic() + 30
    while (state := Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]) not in states:
        assert time.monotonic() < deadline, state
        time.sleep(0.005)


def calls(data="out.data"):
    """Counts the branches to each function's start, as `perf script` names them."""
    done = run("perf", "script", "-f", "-i", data, "-F", "brstacksym")
    assert done.stderr == ""
    return collections.Counter(re.findall(r"/(\w+)\+0x0/", done.stdout))


def entry_counts(fdata):
    counts = collections.Counter()
    for words in map(str.split, lines(fdata)):
        counts[words[4]] += int(words[7]) * (words[5] == "0")
    return counts
