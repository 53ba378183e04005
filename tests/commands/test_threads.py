"""Each threaded path gives the same bytes on one thread and on four.

`make test-tsan` runs these under ThreadSanitizer, so the inputs are large enough to be shared out.
"""
from pathlib import Path

import pytest
from every_job import COMMANDS, make_inputs
from harness import HOTWELD, hotweld, run
from perfdata import Recording
from synthetic import disassemble


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    return make_inputs(tmp_path_factory.mktemp("threads"))


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command[:50])
def test_same_bytes(inputs, command):
    outputs = []
    for threads in (1, 4):
        hotweld(*command.split(), *["-o"] * (not command.endswith("--html")),
                Path("out").absolute(), f"-j{threads}", cwd=inputs)
        outputs.append(Path("out").read_bytes())
    assert outputs[0] and outputs[0] == outputs[1]


def test_files_side_by_side(inputs):
    recording = Recording()
    for pid, name in enumerate(("program", "rebuilt"), 1):
        bias = recording.load(inputs / name, pid=pid)
        for insns in disassemble(inputs / name)[::2]:
            stack = [(bias + insn.address, bias + insn.target) for insn in insns if insn.target]
            recording.sample(bias + insns[0].address, stack[::-1][:32], pid=pid)
    for threads in (1, 4):
        hotweld("optimize", "--all", "-p", recording.save(), "-o", threads, f"-j{threads}")
    for name in ("program", "rebuilt"):
        assert Path(f"1{inputs}/{name}").read_bytes() == Path(f"4{inputs}/{name}").read_bytes()


def test_cores_that_come_and_go(inputs):
    """`taskset -p` and resized containers change them. Here every look finds another number."""
    Path("cores.c").write_text("""
        #define _GNU_SOURCE
        #include <sched.h>
        int sched_getaffinity(pid_t pid, size_t size, cpu_set_t *set) {
            static _Atomic int looks;
            CPU_ZERO_S(size, set);
            for (int i = ++looks % 60; i >= 0; i--) CPU_SET_S(i, size, set);
            return 0;
        }""")
    run("gcc", "-shared", "-fPIC", "cores.c", "-o", "cores.so")
    run("env", "LD_PRELOAD=./cores.so", "ASAN_OPTIONS=verify_asan_link_order=0", HOTWELD, "convert",
        inputs / "program", "-p", inputs / "perf.data", "-o", "out")
    assert Path("out").read_bytes() == (inputs / "a.fdata").read_bytes()
