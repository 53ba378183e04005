"""`hotweld record`: what it writes, and that the recorded program cannot tell."""
import collections
import os
import pty
import random
import re
import resource
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import pytest
from harness import (BAD_USAGE, HOTWELD, SYSTEM, build_id, compile_program, hotweld, perf2bolt,
                     refusal, run)
from recording import (NOBODY, RECORD, await_state, build, calls, command_of, entry_counts, record,
                       started)

PTRACE, PERF_EVENT_OPEN, PROCESS_VM_READV = 101, 298, 310


def test_every_reader_sees_calls_in_their_true_ratio(program):
    summary = record(program, "ratio").stderr
    log = perf2bolt(program, "out.data", "bolt.fdata").stdout
    assert "matched build-id and file name" in log
    assert "mismatching disassembled function contents: 0 " in log
    assert re.search(r"and (\d+) brstack", log)[1] == re.search(r"(\d+) branches", summary)[1]
    hotweld("convert", program, "-p", "out.data", "-o", "ours.fdata")
    run("llvm-profgen-22", f"--binary={program}", "--perfdata=out.data", "--format=text",
        "--output=out.prof")
    profgen = {name: int(count) for name, count in
               re.findall(r"(?m)^(\w+):\d+:(\d+)$", Path("out.prof").read_text())}
    for counts in calls(), entry_counts("bolt.fdata"), entry_counts("ours.fdata"), profgen:
        assert counts["seldom"] > 100
        assert counts["often"] / counts["seldom"] == pytest.approx(3, rel=0.05)


def test_the_default_rate_gives_way_to_costly_bursts(program):
    def bursts(*flags):
        done = hotweld("record", "--method=emulate", "-o", "out.data", "--burst=1000000", *flags,
                       "--", "sh", "-c", 'for i in $(seq 8); do "$0" ratio; done', program)
        return int(re.search(r"in (\d+) bursts", done.stderr)[1])
    assert 0 < bursts() < bursts("--rate=100") * 0.7


@pytest.mark.parametrize("flags, longest", [([], 120000), (["--rate=100"], 32000),
                                            (["--burst=5000"], 5000)])
def test_new_code_gets_long_bursts_unless_a_flag_fixes_them(flags, longest):
    gaps = random.Random(1).choices(range(30), k=100000)
    jumps = "".join(f"jmp 1f; .skip {gap}; 1:\n" for gap in gaps)
    Path("large.s").write_text(
        f".globl main; main: mov $200, %eax; 0: {jumps} dec %eax; jnz 0b; ret\n")
    run("gcc", "large.s", "-z", "noexecstack", "-o", "large")

    def longest_burst():
        hotweld("record", "--method=emulate", "-o", "out.data", *flags, "--", "./large")
        stacks = run("perf", "script", "-i", "out.data", "--ns", "-F", "time,brstack").stdout
        bursts = collections.Counter()
        for time_stamp, *branches in map(str.split, stacks.splitlines()):
            bursts[time_stamp] += len(branches)
        return max(bursts.values())

    # By chance, all later bursts of a run may start in code that the first has seen.
    assert any(longest_burst() == pytest.approx(longest, abs=2) for _ in range(10))


@pytest.mark.parametrize("flags", [[], ["--rate=50"]])
def test_the_periods_of_the_samples_add_up_to_the_time_in_user_code(program, flags):
    done = hotweld("record", "-q", "--method=emulate", "-o", "out.data", *flags, "--", "bash", "-c",
                   'TIMEFORMAT=%U; time for i in $(seq 20); do "$0" ratio; done', program)
    periods = run("perf", "script", "-i", "out.data", "-F", "period").stdout.split()
    assert sum(map(int, periods)) / 1e9 == pytest.approx(float(done.stderr), rel=0.3)


def test_threads_are_recorded_whatever_signals_they_block(program):
    record(program, "threads")
    assert {"in_main", "in_thread", "in_masked_thread"} <= calls().keys()


def test_a_process_that_blocks_every_signal_is_recorded(program):
    record(program, "masked", input="")
    assert calls()["in_main"]


def test_children_are_followed_through_fork_exec_and_dlopen(program, tmp_path):
    library = build(tmp_path, "library.so", "-shared", "-fPIC")
    record(program, "forks", program, "loads", library)
    assert {"in_main", "in_child", "in_orphan", "in_library"} <= calls().keys()
    listed = run("perf", "buildid-list", "-i", "out.data").stdout
    assert f"{build_id(library).hex()} {library}" in listed


def test_a_static_stripped_program(tmp_path):
    static = build(tmp_path, "static", "-static")
    run("strip", static, "-o", "stripped")
    record("./stripped", "ratio")
    hotweld("convert", static, "-p", "out.data", "-o", "out.fdata")
    counts = entry_counts("out.fdata")
    assert counts["often"] / counts["seldom"] == pytest.approx(3, rel=0.05)


def test_code_that_changes_is_read_again(program):
    record(program, "patches")
    assert 0 < calls()["seldom"] < calls()["often"]


def test_handlers_get_their_own_signals_and_no_others(program):
    record(program, "signals")
    assert calls()["in_handler"]


def test_an_ignored_signal_ends_no_wait(program):
    record(program, "ignores")
    assert calls()["in_main"]


def test_blocking_calls_are_neither_interrupted_nor_cut_short(program):
    assert record(program, "blocks", 500).stdout == "ready\nunharmed\n"
    assert calls()["in_main"]


def test_streams_and_exit_status_are_the_commands():
    done = hotweld(*RECORD, "-q", "sh", "-c", "cat; echo $0 >&2; exit 42", "-o", input="text",
                   status=42)
    assert (done.stdout, done.stderr.splitlines()[0]) == ("text", "-o")


def test_the_command_inherits_what_the_recorder_did():
    def unusual():
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
        resource.setrlimit(resource.RLIMIT_NOFILE, (200, 400))

    script = ("import os, resource, signal as s; print(os.listdir('/proc/self/fd'), os.environ, "
              "os.getpgrp(), s.pthread_sigmask(0, []), resource.getrlimit(resource.RLIMIT_NOFILE), "
              "list(map(s.getsignal, s.valid_signals()))); raise SystemExit(5)")
    command = ["/usr/bin/python3", "-S", "-c", script]
    assert (record(*command, preexec_fn=unusual, status=5).stdout ==
            run(*command, preexec_fn=unusual, status=5).stdout)


def test_a_reader_sees_the_end_of_the_commands_output():
    with started(HOTWELD, *RECORD, "sh", "-c", "echo ready; exec cat >&-") as recorder:
        assert recorder.stdout.read() == ""
        assert recorder.poll() is None


@pytest.mark.parametrize("name", ["SEGV", "KILL", "PIPE"])
def test_the_recorder_dies_as_the_command_did(name):
    record("sh", "-c", f"ulimit -c 0; kill -{name} $$", status=-signal.Signals[f"SIG{name}"])
    assert "sh" in run("perf", "script", "-i", "out.data", "--show-task-events").stdout


def test_a_signal_arrives_once_whether_it_is_for_the_recorder_or_the_group(program):
    numbers = [signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGRTMIN + 1]
    with started(HOTWELD, *RECORD, program, "listens", *map(int, numbers)) as recorder:
        for number in numbers:
            for send in os.kill, os.killpg:
                send(recorder.pid, number)
                assert int(recorder.stdout.readline()) == number
        assert recorder.communicate()[0] == ""
    assert recorder.returncode == 0


def test_ctrl_c_at_a_terminal_leaves_a_valid_file(program):
    pid, terminal = pty.fork()
    if not pid:
        os.execv(HOTWELD, [HOTWELD, *RECORD, "sh", "-c", f"test -t 0 && exec {program} listens"])
    assert os.read(terminal, 5) == b"ready"
    os.write(terminal, b"\x03")
    assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == -signal.SIGINT
    os.close(terminal)
    assert calls()["in_main"]


def test_the_recorder_stops_and_continues_with_the_command(program):
    with started(HOTWELD, *RECORD, program, "listens") as recorder:
        job = (os.killpg, recorder.pid)
        alone = (os.kill, recorder.pid)
        command = (os.kill, command_of(recorder))
        for send, pid in job, alone, command:
            send(pid, signal.SIGTSTP)
            assert os.WSTOPSIG(os.waitpid(recorder.pid, os.WUNTRACED)[1]) == signal.SIGTSTP
            await_state(command[1], "T")
            send(pid, signal.SIGCONT)
            await_state(command[1], "RS")
            await_state(recorder.pid, "S")
    assert recorder.returncode == 0


def test_the_program_runs_on_when_the_recorder_is_killed(program):
    moments = random.Random(7)
    for _ in range(12):
        with started(HOTWELD, *RECORD, "--burst=5000", program, "blocks") as recorder:
            time.sleep(moments.uniform(0, 0.02))
            recorder.kill()
            recorder.wait()
            time.sleep(0.005)
            assert recorder.communicate()[0] == "unharmed\n"


def test_a_thread_that_mostly_sleeps(program):
    assert int(re.search(r"in (\d+) bursts", record(program, "naps").stderr)[1]) >= 6


def test_a_running_process_for_a_duration(program):
    with started(program, "blocks") as job:
        hotweld(*RECORD, "--pid", job.pid, "--duration=0.3")
        assert job.communicate()[0] == "unharmed\n"
    assert calls()["in_main"]
    assert "matched build-id" in perf2bolt(program, "out.data", "out.fdata").stdout
    assert entry_counts("out.fdata")["in_main"]


def test_a_long_recording_comes_in_rounds_that_keep_its_order(program):
    with started(program, "blocks") as job:
        hotweld(*RECORD, "--pid", job.pid, "--duration=1.2")
        job.communicate()
    stats = run("perf", "report", "-f", "-i", "out.data", "--stats").stdout
    assert int(re.search(r"FINISHED_ROUND events: +(\d+)", stats)[1]) >= 2
    assert calls()["in_main"]


@pytest.mark.parametrize("ending", ["interrupt", "exit"])
def test_a_running_process_until_either_ends(program, ending):
    with started(program, "listens") as job:
        recorder = subprocess.Popen([HOTWELD, *RECORD, f"--pid={job.pid}"])
        while not os.path.exists("out.data"):
            assert recorder.poll() is None
            time.sleep(0.01)
        recorder.send_signal(signal.SIGINT) if ending == "interrupt" else job.stdin.close()
        assert recorder.wait() == 0
    assert job.returncode == 0 and calls()["in_main"]


def test_no_privileges_are_needed(program):
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        copies = [shutil.copy(path, folder) for path in (HOTWELD, program)]
        user = {"cwd": folder} | ({"user": NOBODY, "group": NOBODY} if os.geteuid() == 0 else {})
        run(copies[0], *RECORD, copies[1], "threads", **user)
        assert {"in_main", "in_masked_thread"} <= calls(f"{folder}/out.data").keys()
        with started(program, "listens") as job:
            if "user" in user:
                message = run(copies[0], *RECORD, "--pid", job.pid, status=SYSTEM, **user).stderr
                assert "belongs to another user" in message


@pytest.mark.parametrize("call, fix", [(PTRACE, "SYS_PTRACE"), (PROCESS_VM_READV, "SYS_PTRACE"),
                                       (PERF_EVENT_OPEN, "PERFMON")])
def test_a_forbidden_system_call_is_explained_before_the_command_runs(program, call, fix):
    Path("out.data").write_text("old")
    message = run(program, "forbids", call, HOTWELD, *RECORD, "touch", "ran", status=SYSTEM,
                  env=os.environ | {"ASAN_OPTIONS": "detect_leaks=0"}).stderr
    assert f"--cap-add {fix}" in message
    assert os.listdir() == ["out.data"] and Path("out.data").read_text() == "old"


@pytest.mark.parametrize("arguments, status, clue", [
    ([], BAD_USAGE, "the command to record, or --pid, is missing"),
    (["no-such-program"], 127, "it is not in PATH"),
    (["/dev/null"], 126, "a file that you may execute"),
    (["--pid=2147483647"], SYSTEM, "there is no process"),
    (["--pid=5000000000"], BAD_USAGE, "not a process id"),
    (["--pid=5,x"], BAD_USAGE, "'x' is not a process id"),
    (["--pid="], BAD_USAGE, "not a process id"),
    (["--cgroup=no-such-unit.service"], SYSTEM, "there is no cgroup"),
    (["--pid=5", "true"], BAD_USAGE, "not both"),
    (["--duration=1", "true"], BAD_USAGE, "needs --pid"),
    (["--rate=0", "true"], BAD_USAGE, "--rate must be between 1 and"),
    (["--burst=9999999", "true"], BAD_USAGE, "--burst must be between 1 and"),
    (["-o", "-", "true"], BAD_USAGE, "name a file"),
    (["-o", "missing/out.data", "touch", "ran"], SYSTEM, "cannot write missing/out.data"),
])
def test_bad_requests(arguments, status, clue):
    assert clue in refusal(*RECORD, *arguments, status=status)
    assert os.listdir() == []


def test_the_output_may_not_replace_the_program(program):
    assert "would replace" in refusal("record", "-o", program, program, status=BAD_USAGE)


def test_a_full_disk_does_not_disturb_the_program(program):
    done = record(program, "blocks", 300, status=SYSTEM,
                  preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)))
    assert done.stdout == "ready\nunharmed\n" and "cannot write out.data" in done.stderr
    assert os.listdir() == []


@pytest.fixture
def with_hardware(tmp_path):
    """An environment whose kernel seems to accept branch stacks, and whose PATH is this folder."""
    Path("shim.c").write_text("""
        #include <dlfcn.h>
        #include <linux/perf_event.h>
        #include <sys/syscall.h>
        long syscall(long number, struct perf_event_attr *attr, long b, long c, long d, long e) {
            if (number == SYS_perf_event_open && attr->branch_sample_type)
                *attr = (struct perf_event_attr){1, sizeof *attr, .exclude_kernel = 1};
            return ((typeof(syscall) *)dlsym(RTLD_NEXT, "syscall"))(number, attr, b, c, d, e);
        }""")
    shim = compile_program(tmp_path / "shim.so", "shim.c", "-shared", "-fPIC", "-D_GNU_SOURCE")
    return {"LD_PRELOAD": shim, "PATH": tmp_path, "ASAN_OPTIONS": "verify_asan_link_order=0"}


def install_perf(script):
    Path("perf").write_text(f"#!/bin/sh\n{script}\n")
    Path("perf").chmod(0o755)


def test_branch_hardware_is_left_to_perf(with_hardware):
    install_perf('test "$1" = --version && exit; printf "%s|" "$@"; exit 7')
    flags = "record|-e|cycles:u|-j|any,u|-o|perf.data|"
    done = hotweld("record", "--", "server", "a b", env=with_hardware, status=7)
    assert done.stdout == flags + "--|server|a b|"
    assert "recording with branch hardware: perf record" in done.stderr


@pytest.mark.parametrize("flags, frequency", [(["--rate=10"], 1250), (["--burst=8000"], 1000),
                                              (["--rate=200", "--burst=4000"], 3125)])
def test_perf_gets_the_descendants_and_as_many_branches_as_bursts_have(program, flags, frequency):
    install_perf('printf "%s|" "$@"')
    with started(program, "serves") as job:
        done = hotweld("record", "--method=hardware", "--pid", job.pid, "--duration=1.5", *flags,
                       env={"PATH": "."})
    assert re.search(rf"\|-F\|{frequency}\|-z\|--buildid-mmap\|"
                     rf"-p\|{job.pid},\d+,\d+\|--\|sleep\|1.5\|$",
                     done.stdout)


@pytest.mark.parametrize("is_stub", [False, True])
def test_branch_hardware_without_perf_falls_back_to_emulation(with_hardware, program, is_stub):
    if is_stub:
        install_perf("echo WARNING: perf not found for kernel >&2; exit 2")
    message = hotweld("record", program, "ratio", env=with_hardware).stderr
    assert "cannot run perf" in message and "emulating instead" in message
    assert calls("perf.data")["often"]
