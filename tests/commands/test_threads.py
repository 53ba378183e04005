"""Each threaded path gives the same bytes on one thread and on four.

`make test-tsan` runs these under ThreadSanitizer, so the inputs are large enough to be shared out.
"""
from pathlib import Path

import pytest
from harness import HOTWELD, hotweld, run
from perfdata import Recording
from synthetic import disassemble, shapes

COMMANDS = [
    "convert program -p perf.data",
    "convert program -p pipe.data --profile-format=yaml",
    "convert program -p zstd.data --profile-format=preagg",
    "convert program -p perf.data --ba --infer",
    "convert program -p a.fdata --profile-format=yaml --profile-write-pseudo-probes",
    "convert program -p a.yaml",
    "merge" + " a.fdata" * 16,
    "merge" + " a.yaml" * 16,
    "merge" + " a.preagg" * 16,
    "remap rebuilt -p a.yaml",
    "remap rebuilt -p a.fdata --old-binary program",
    "report program -p a.fdata --json",
    "report program -p a.fdata --html",
    "optimize program -p perf.data",
    "optimize rebuilt -p a.yaml",
]


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("threads")
    flags = ["-g", "-fpseudo-probe-for-profiling", "-fuse-ld=lld", "-static-libstdc++"]
    program = shapes(folder / "program", *flags, compiler="clang++-22")
    shapes(folder / "rebuilt", *flags, "-O1", compiler="clang++-22")

    recording = Recording()
    bias = recording.load(program)
    for insns in disassemble(program)[::2]:
        stack = [(bias + insn.address, bias + insn.target) for insn in insns if insn.target]
        recording.sample(bias + insns[0].address, stack[::-1][:32])
    samples = [record for record in recording.records if record[0] == 9]
    recording.records += samples * ((10 << 20) // sum(map(len, samples)))
    recording.save(folder / "perf.data")
    recording.save(folder / "pipe.data", pipe=True)
    recording.compress()
    recording.save(folder / "zstd.data")
    for kind in ("fdata", "yaml", "preagg"):
        hotweld("convert", "program", "-p", "perf.data", "-o", f"a.{kind}",
                f"--profile-format={kind}", "--profile-write-pseudo-probes", cwd=folder)
    return folder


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
