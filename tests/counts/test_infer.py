"""`hotweld convert --infer`: plain samples become branch counts."""
import random
import re
from pathlib import Path

import pytest
from harness import compile_program, hotweld, lines, run
from releases import (AARCH64, X86_64, Call, If, Loop, Release, Work, assert_conserved, blocks,
                      edge_overlap, edges, random_statements)


def infer(binary, samples, *flags):
    return hotweld("convert", binary, "-p", samples, "--infer", "-o", "out.fdata",
                   "-w", "out.yaml", *flags).stderr


@pytest.mark.parametrize("cpu", [X86_64, AARCH64], ids=["x86-64", "aarch64"])
def test_dense_samples_give_the_true_flow(cpu):
    rng = random.Random(1)
    release = Release("program", {"main": [*random_statements(rng, 8), Call("leaf")],
                                  "leaf": random_statements(rng, 4)}, cpu)
    samples = release.sample(rng, 30000)
    infer(release.binary, samples, "--threads=1")
    assert_conserved("out.yaml")
    assert edge_overlap(release.yaml, "out.yaml") > 0.8
    first = lines("out.fdata")
    infer(release.binary, samples, "--threads=3")
    assert lines("out.fdata") == first


def test_warm_code_without_samples_is_not_cold():
    body = [If(i, 0.5, []) for i in range(20)]
    release = Release("program", {"main": [*body, If(99, 0, [Call("abort")], True)], "abort": []})
    infer(release.binary, release.sample(random.Random(1), 8))
    inferred, true = edges("out.yaml"), edges(release.yaml)
    assert inferred.keys() <= true.keys()
    assert len(inferred) > 0.9 * len(true)


def test_a_callee_s_samples_tell_which_call_ran():
    busy = [Loop(5, 50, [Work(3)])]
    release = Release("program", {"main": [If(1, 0, [Call("idle")]), If(2, 1, [Call("busy")])],
                                  "idle": busy, "busy": busy})
    infer(release.binary, release.sample(random.Random(1), 100))
    calls = {line.split()[4]: int(line.split()[7]) for line in lines("out.fdata")
             if line.split()[1] == "main"}
    assert calls["busy"] > 3 * calls.get("idle", 0)


def test_a_function_with_ten_thousand_blocks():
    rng = random.Random(1)
    release = Release("program", {"main": random_statements(rng, 5500, depth=0)})
    infer(release.binary, release.sample(rng, 30000))
    assert_conserved("out.yaml")
    assert edge_overlap(release.yaml, "out.yaml") > 0.6


def test_branches_are_left_as_they_are():
    release = Release("program", {"main": [If(1, 0.25, [])]})
    assert "no plain samples" in infer(release.binary, release.preagg)
    assert lines("out.fdata") == lines(release.fdata)


def test_a_real_recording_gives_llvm_bolt_a_branch_profile():
    Path("spin.c").write_text("""
        volatile long sink;
        __attribute__((noinline)) void spin(long n) { while (n--) if (n & 7) sink += n; }
        int main(void) { for (int i = 0; i < 40; i++) spin(1000000); }
    """)
    binary = compile_program("spin", "spin.c")
    run("perf", "record", "-e", "cpu-clock:u", "-o", "perf.data", "./spin")
    infer(binary, "perf.data")
    assert max(edges("out.yaml").items(), key=lambda item: item[1])[0][0] == "spin"
    assert any(block.entered for block in blocks("out.yaml") if block.function == "spin")
    done = run("llvm-bolt-22", binary, "-data", "out.fdata", "-o", "bolted", "-v=1",
               "--reorder-blocks=ext-tsp", "--split-functions")
    assert not re.search("possibly stale|did not match", done.stdout + done.stderr)
    run("./bolted")
