"""`hotweld record` for AArch64 under Debian's Linux 6.1, in an emulated machine."""
import re
import shutil
from pathlib import Path

import pytest
from arm import GCC
from arm_machine import OLD_CPU, boot, make_root
from harness import PROGRAMS, compile_program, hotweld, perf2bolt, run
from recording import entry_counts

CPUS = ["new", "old"]
RECORD = "/bin/hotweld record --rate=1000 --burst=2000"
LONG_BURSTS = "/bin/hotweld record --rate=500 --burst=20000"
PRIVILEGED = {"setuid": 4755, "unreadable": 4111, "arm": 4111, "thumb": 4111}
JOBS = {
    "ratio": f"{RECORD} recorded ratio",
    "default": "hotweld record recorded threads",
    "library": f"{LONG_BURSTS} a64_recorded library",
    "keeps_x7": f"{RECORD} a64_recorded keeps_x7",
    "syscall": f"{LONG_BURSTS} recorded after syscall",
    "patches": f"{RECORD} recorded patches",
    "signals": f"{RECORD} recorded signals",
    "blocks": f"{RECORD} recorded blocks 60",
    "is_interrupted": f"{RECORD} --rate=5000 a64_recorded is_interrupted",
    "on_own_stack": f"{RECORD} --rate=5000 a64_recorded is_interrupted on_own_stack",
    "ignores": f"{RECORD} --rate=5000 recorded ignores",
    "pid": f"sleep 0.3 | recorded waits & sleep 0.05; {RECORD} --pid $! && wait $!",
    "leaks": f"sleep 0.4 | asan_recorded listens & sleep 0.2; {RECORD} --pid $! --duration=0.1;"
             "kill -9 $!",
    **{name: f"chown 65533 /bin/{name}; chmod {mode} /bin/{name};"
             f"a64_recorded {RECORD} --rate=5000 /bin/recorded execs /bin/{name} 15 0"
       for name, mode in PRIVILEGED.items()},
}
ON_THE_OLD_CPU = ["ratio", "library"]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = make_root(tmp_path_factory.mktemp("root"))
    for name in "recorded", "a64_recorded":
        compile_program(root / "bin" / name, PROGRAMS / f"{name}.c", "-O3", "-pthread", "-lm",
                        "-mbranch-protection=standard", compiler=GCC)
    compile_program(root / "bin/asan_recorded", PROGRAMS / "recorded.c", "-fsanitize=address",
                    compiler=GCC)
    for name in "libasan.so.8", "libgcc_s.so.1":
        shutil.copy(run(GCC, f"-print-file-name={name}").stdout.strip(), root / "lib")
    for name in "setuid", "unreadable":
        shutil.copy(root / "bin/recorded", root / "bin" / name)
    for name in "arm", "thumb":
        compile_program(root / "bin" / name, PROGRAMS / "privileged32.c", "--target=armv7-linux",
                        f"-m{name}", "-static", "-nostdlib", "-fuse-ld=lld", compiler="clang-22")
    return root


@pytest.fixture(scope="module")
def recorded(root):
    """Gives a job's output and its counts of calls, and leaves its recording in perf.data."""
    done = {"new": boot(root, JOBS),
            "old": boot(root, {name: JOBS[name] for name in ON_THE_OLD_CPU}, OLD_CPU)}

    def results(job, cpu="new"):
        output, status, data = done[cpu][job]
        print(output)
        assert status == 0, output
        if " 0 branches" in output:
            return output, None
        Path("perf.data").write_bytes(data)
        program = re.search(r"\w*recorded(?= \w)", JOBS[job])[0]
        hotweld("convert", root / "bin" / program, "-p", "perf.data", "-o", "out.fdata")
        return output, entry_counts("out.fdata")
    return results


@pytest.mark.parametrize("cpu", CPUS)
def test_every_reader_sees_calls_in_their_true_ratio(recorded, root, cpu):
    _, ours = recorded("ratio", cpu)
    log = perf2bolt(root / "bin/recorded", "perf.data", "bolt.fdata").stdout
    assert "mismatching disassembled function contents: 0 " in log
    for counts in ours, entry_counts("bolt.fdata"):
        assert counts["seldom"] > 100
        assert counts["often"] / counts["seldom"] == pytest.approx(3, rel=0.05)


@pytest.mark.parametrize("cpu", CPUS)
def test_bursts_get_through_the_c_library(recorded, cpu):
    output, counts = recorded("library", cpu)
    assert counts["use_strings"] / counts["use_numbers"] == pytest.approx(4, rel=0.2)
    assert counts["never"] == 0
    assert sum(map(float, re.findall(r"([\d.]+)% at", output))) < 5


def test_threads_at_the_default_rate(recorded):
    _, counts = recorded("default")
    assert counts["in_main"] and counts["in_thread"] and counts["in_masked_thread"]


def test_a_burst_goes_on_after_a_system_call(recorded):
    _, counts = recorded("syscall")
    assert counts["often"] / counts["seldom"] == pytest.approx(1, abs=0.1)


def test_the_register_that_the_kernel_borrows_is_not_believed(recorded):
    output, counts = recorded("keeps_x7")
    assert counts["never"] == 0 and not re.search(r" 0.0% at an unknown", output)


def test_code_that_changes_is_read_again(recorded):
    _, counts = recorded("patches")
    assert 0 < counts["seldom"] < counts["often"]


def test_a_leak_check_meets_no_tracer(recorded):
    output, counts = recorded("leaks")
    assert "LeakSanitizer" in output and counts is None


@pytest.mark.parametrize("job", ["signals", "blocks", "is_interrupted", "on_own_stack", "ignores",
                                 "pid", *PRIVILEGED])
def test_the_program_cannot_tell(recorded, job):
    output, _ = recorded(job)
    assert int(re.search(r"(\d+) branches", output)[1]) > 0
