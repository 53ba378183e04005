"""`hotweld remap`: an old profile and a new binary give the profile that the new one has."""
import random
import re
from pathlib import Path

import pytest
from harness import BAD_USAGE, assemble, compile_program, hotweld, lines, refusal, run
from releases import (AARCH64, X86_64, Call, If, Loop, Release, Work, assert_conserved, blocks,
                      edge_overlap, edges, edited, random_statements)
from synthetic import exhaustive_profile, shapes

HELPER = [If(11, 0.3, []), Work(12), Loop(13, 4, [If(14, 0.75, [])]), Work(15), If(16, 0.9, [])]
CHANGED_HELPER = [Work(77), *HELPER]
FIND = "_ZN2db5Table4findEPKc"  # db::Table::find(char const *)


def program(name="helper", helper=HELPER, call=None, before=(), is_far=False):
    main = [Work(1), *before, If(2, 0.2, [Call("leaf")], is_far), Work(3),
            Loop(4, 10, [*(call or [Call(name)]), Work(5), If(6, 0.6, [])]), Work(7)]
    return {"main": main, name: helper, "leaf": [If(21, 0.5, []), Work(22)]}


def remap(old, new, profile="yaml", *flags):
    """Writes out.fdata and out.yaml, and returns the summary."""
    given = ["-p", old.preagg, "--old-binary", old.binary] if profile == "old-binary" else \
        ["-p", getattr(old, profile)]
    return hotweld("remap", new.binary, *given, "-o", "out.fdata", "-w", "out.yaml", *flags).stderr


def matched(summary, method):
    found = re.search(rf"^  {method} +(\d+) ", summary, re.M)
    return int(found[1]) if found else 0


def assert_fresh(binary, profile):
    done = run("llvm-bolt-22", binary, "-data", profile, "-o", "/dev/null", "-v=1")
    log = done.stdout + done.stderr
    assert int(re.search(r"(\d+) out of \d+ functions in the binary", log)[1]) > 0
    assert not re.search("possibly stale|hash mismatch|did not match", log)


@pytest.mark.parametrize("profile", ["yaml", "fdata", "old-binary"])
def test_a_fresh_profile_comes_to_no_harm(profile):
    release = Release("same", program())
    assert matched(remap(release, release, profile), "name") == 3
    assert lines("out.fdata") == lines(release.fdata)


CHANGES = {
    "a new check": program(before=[If(40, 0, [Call("abort")], True)]) | {"abort": []},
    "a branch turned round": program(is_far=True),
    "other instructions": program(helper=CHANGED_HELPER),
    "inlining": program(helper=[], call=HELPER),
}


@pytest.mark.parametrize("profile", ["yaml", "old-binary"])
@pytest.mark.parametrize("change", CHANGES)
def test_the_true_profile_is_recovered(change, profile):
    old, new = Release("old", program()), Release("new", CHANGES[change])
    remap(old, new, profile)
    assert lines("out.fdata") == lines(new.fdata)


def test_an_outlined_function_gets_its_counts_from_its_caller():
    old, new = Release("old", program(call=HELPER)), Release("new", program())
    remap(old, new)
    assert lines("out.fdata") == lines(new.fdata)


def test_fdata_alone_is_matched_by_calls_and_sizes():
    old, new = Release("old", program()), Release("new", program(before=[Work(50)]))
    summary = remap(old, new, "fdata")
    assert "--old-binary" in summary
    assert lines("out.fdata") == lines(new.fdata)


def test_fdata_alone_keeps_the_counts_behind_a_computed_goto():
    handlers = "".join(f".L{op}: call {op}; jmp .Lnext\n" for op in "abc")
    callees = "".join(f"func {op}; ret; end {op}\n" for op in "abc")
    new = assemble("new", f"""
        func run; inc %ecx; inc %edx; .Lnext: lodsb; jmp *(%rbx,%rax,8)
        {handlers}.Lstop: ret; end run
        {callees}.data; .quad .La, .Lb, .Lc, .Lstop""", "-pie")
    # The old build lacked `inc %edx`.
    records = ["0 [unknown] 0 1 run 0 0 10", "1 run 0 1 run 2 0 10", "1 run 3 1 run 1b 0 10"]
    for op, start, count in (("a", 6, 100), ("b", 13, 2000), ("c", 20, 30)):
        records += [f"1 run 3 1 run {start:x} 0 {count}", f"1 run {start:x} 1 {op} 0 0 {count}",
                    f"1 run {start + 5:x} 1 run 2 0 {count}"]
    Path("old.fdata").write_text("\n".join(records))
    hotweld("remap", new, "-p", "old.fdata", "-o", "out.fdata")
    assert {"1 run 8 1 a 0 0 100", "1 run f 1 b 0 0 2000", "1 run 16 1 c 0 0 30"} <= \
        set(lines("out.fdata"))


@pytest.mark.parametrize("old_name, new_name, helper, method", [
    ("step.llvm.123", "step.llvm.98765", CHANGED_HELPER, "name without suffixes"),
    ("_ZN1m4step17h0123456789abcdefE", "_ZN1m4step17hfedcba9876543210E", CHANGED_HELPER,
     "name without suffixes"),
    ("alpha", "omega", HELPER, "hash"),
    (FIND, "_ZN2db5Table4findEPKcm", CHANGED_HELPER, "similar name"),
    ("_ZN2db3MapIiE4findEv", "_ZN2db3MapIlE4findEv", CHANGED_HELPER, "similar name"),
    ("alpha", "omega", CHANGED_HELPER, "call graph"),
])
def test_renamed_functions_are_found(old_name, new_name, helper, method):
    old, new = Release("old", program(old_name)), Release("new", program(new_name, helper))
    assert matched(remap(old, new), method) == 1
    assert lines("out.fdata") == lines(new.fdata)


def test_the_overload_that_is_called_gets_the_counts():
    unused = {"_ZN2db5Table4findEPKcb": CHANGED_HELPER, "_ZN2db5Table4findEPKci": CHANGED_HELPER}
    old = Release("old", program(FIND))
    new = Release("new", unused | program("_ZN2db5Table4findEPKcm", CHANGED_HELPER))
    remap(old, new)
    assert lines("out.fdata") == lines(new.fdata)


def test_one_old_function_feeds_two_new_ones():
    first, second = "_ZN2db3MapIiE4findEv", "_ZN2db3MapIlE4findEv"
    old = Release("old", {"main": [Call(first), Work(1), If(2, 0.3, [Call(first)])], first: HELPER})
    new = Release("new", {"main": [Call(first), Work(1), If(2, 0.3, [Call(second)])],
                          first: CHANGED_HELPER, second: CHANGED_HELPER})
    remap(old, new)
    assert [line for line in lines("out.fdata") if second in line] == \
        [line for line in lines(new.fdata) if second in line]


def test_losses_are_listed():
    gone = {"main": [Call("_Z4gonev"), Work(1), Call("helper")], "helper": HELPER,
            "_Z4gonev": [Loop(90, 3, [If(91, 0.5, [])])]}
    old = Release("old", gone)
    new = Release("new", {"main": [Work(1), Call("helper")], "helper": HELPER})
    assert re.search(r"heaviest losses\n +[\d.]+% +all of +gone\n", remap(old, new))


@pytest.mark.parametrize("cpu", [X86_64, AARCH64], ids=["x86-64", "aarch64"])
@pytest.mark.parametrize("seed", range(3))
def test_random_edits_conserve_flow(seed, cpu):
    rng = random.Random(seed)
    names = [f"f{i}" for i in range(8)]
    functions = {"main": [If(i, 0.9, [Call(name)]) for i, name in enumerate(names)]}
    functions |= {name: random_statements(rng, 6) for name in names}
    old = Release("old", functions, cpu)
    new = Release("new", {name: edited(rng, body, 0.3) for name, body in functions.items()}, cpu)
    remap(old, new, "yaml", "--threads=1")
    assert_conserved("out.yaml")
    assert edge_overlap(new.yaml, "out.yaml") > 0.85
    first = Path("out.yaml").read_bytes()
    remap(old, new, "yaml", "--threads=5")
    assert Path("out.yaml").read_bytes() == first


def test_a_function_with_ten_thousand_blocks():
    rng = random.Random(1)
    body = random_statements(rng, 5500, depth=0)
    old, new = Release("old", {"main": body}), Release("new", {"main": edited(rng, body, 0.1)})
    remap(old, new)
    assert int(re.search(r"nblocks: +(\d+)", Path("out.yaml").read_text())[1]) > 10000
    assert_conserved("out.yaml")
    assert edge_overlap(new.yaml, "out.yaml") > 0.95


def test_huge_counts_keep_their_proportions():
    old = Release("old", program(), runs=10**16)
    new = Release("new", program(helper=CHANGED_HELPER))
    remap(old, new)
    assert_conserved("out.yaml")
    assert edge_overlap(new.yaml, "out.yaml") > 0.9999


def test_plain_samples_stay_samples():
    old, new = Release("old", program()), Release("new", program(before=[If(40, 0, [], True)]))
    old.preagg = old.sample(random.Random(1), 5000)
    remap(old, new, "old-binary")
    assert sum(int(line.split()[-1]) for line in lines("out.fdata") if line[0] == "1") == 5000
    assert {(block.function, block.id) for block in blocks("out.yaml")} <= {
        (name, bid) for name, *ends in edges(new.yaml) for bid in ends}


@pytest.mark.parametrize("compiler, flags", [
    ("g++", []), ("clang++-22", ["-g", "-fpseudo-probe-for-profiling", "-fuse-ld=lld"])])
def test_llvm_bolt_finds_nothing_stale_in_a_compiled_program(compiler, flags):
    old = shapes("old", *flags, "-O1", compiler=compiler)
    new = shapes("new", *flags, compiler=compiler)
    hotweld("convert", old, "-p", exhaustive_profile(old), "-w", "old.yaml",
            "--profile-write-pseudo-probes")
    summary = hotweld("remap", new, "-p", "old.yaml", "-o", "out.fdata", "-w", "out.yaml").stderr
    assert (matched(summary, "pseudo probes") > 0) == bool(flags)
    assert_fresh(new, "out.fdata")
    assert_fresh(new, "out.yaml")
    hotweld("convert", new, "-p", "out.yaml", "-w", "rehashed.yaml")
    borrowed, computed = (set(re.findall(r"hash: +(\w+)", Path(name).read_text()))
                          for name in ("out.yaml", "rehashed.yaml"))
    assert borrowed == computed


def test_stripped_binaries_are_matched_by_their_code():
    Path("walk.c").write_text("""
        volatile int sink;
        __attribute__((noinline)) int walk(int n) {
            for (int i = 0; i < n; i++) if (i % 3) sink += i; else if (sink > 9) sink /= n;
            return sink;
        }
        int main(int argc, char **argv) {
            if (NEW && !argv) sink = 7;
            for (int i = 0; i < argc; i++) if (walk(i) & 4) sink ^= walk(sink); else sink *= 3;
            while (sink % 5) sink -= walk(argc);
        }
    """)
    old, new = (compile_program(name, "walk.c", f"-DNEW={number}", "-nostdlib", "-Wl,-e,main")
                for number, name in enumerate(["old", "new"]))
    traces = exhaustive_profile(old)
    run("strip", old, new)
    summary = hotweld("remap", new, "-p", traces, "--old-binary", old, "-o", "out.fdata").stderr
    assert matched(summary, "similar code") == 1
    assert "all of" not in summary


def test_what_cannot_be_remapped_is_refused():
    old, new = Release("old", program()), Release("new", program(before=[Work(50)]))
    other = Release("other", {"main": [Work(1)]})
    Path("foreign.yaml").write_text(
        re.sub(r"name: +(\w+)", r"name: x\1y", Path(old.yaml).read_text()))
    Path("out").write_text("kept")
    assert "--old-binary" in refusal("remap", new.binary, "-p", old.preagg, "-o", "out",
                                     status=BAD_USAGE)
    assert "another program" in refusal("remap", other.binary, "-p", "foreign.yaml", "-o", "out")
    assert "old binary other" in refusal("remap", new.binary, "-p", old.yaml, "-o", "out",
                                         "--old-binary", other.binary)
    assert Path("out").read_text() == "kept"
    assert "old" in refusal("remap", new.binary, "-p", old.yaml, "--old-binary", old.binary,
                            "-o", old.binary, status=BAD_USAGE)
