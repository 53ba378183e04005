"""The program under the name llvm-bolt, with the command lines of real builds."""
from pathlib import Path

import pytest
from application import build, record
from counting import entries
from harness import BUILD, hotweld, lines, run, symbols

BOLT = BUILD / "drop-in" / "llvm-bolt"

LAYOUT = "-reorder-blocks=ext-tsp -split-functions -split-eh -dyno-stats -use-gnu-stack"
CPYTHON = (f"-o out -data=app.fdata {LAYOUT} -reorder-functions=cdsort -icf=1 -inline-all "
           "-reorder-functions-use-hot-size -peepholes=none -jump-tables=aggressive -frame-opt=hot")
CLANG = f"-o out -data app.fdata {LAYOUT} -reorder-functions=cdsort -split-all-cold"
CARGO_PGO = (f"-data app.fdata -o out {LAYOUT} -reorder-functions=hfsort -split-functions=2 "
             "-jump-tables=move -lite=1 -relocs")


@pytest.fixture(autouse=True)
def profiled(in_own_folder):
    record("app.data", build())
    hotweld("convert", "app", "-p", "app.data", "-o", "app.fdata")
    hotweld("optimize", "app", "-p", "app.fdata", "-o", "expected")


def bolt(flags, *more, **options):
    return run(BOLT, "app", *flags.split(), *more, **options)


def is_expected(path="out"):
    return Path(path).read_bytes() == Path("expected").read_bytes()


def moved():
    return {name.removesuffix(".org.0") for name in symbols("out") if name.endswith(".org.0")}


def test_builds_work_and_are_told_what_is_not_done():
    for flags, named in [(CPYTHON, ["-icf=1", "-inline-all", "-frame-opt=hot"]),
                         (f"{CLANG} -hugify -update-debug-sections", []),
                         (CARGO_PGO, ["-reorder-functions=hfsort"]),
                         (f"{CLANG} -split-eh=0 --icf none -hot-data",
                          ["-split-eh=0", "-hot-data"])]:
        done = bolt(flags, "")
        assert [line.split()[2] for line in done.stderr.splitlines()] == named
        assert is_expected() and "taken branches" in done.stdout
    Path("out").unlink()
    assert "-insert-retpolines is not" in bolt(CLANG, "-insert-retpolines", status=1).stderr
    assert not Path("out").exists()


@pytest.mark.parametrize("flags, named", [
    ("-instrument -instrumentation-file-append-pid -instrumentation-file=prof -o counting "
     "-update-debug-sections -skip-funcs=_PyEval_EvalFrameDefault,sre_ucs1_match/1",
     ["-update-debug-sections"]),
    ("-o counting -instrument --instrumentation-file-append-pid --instrumentation-file=prof", []),
    ("-instrument --instrumentation-file-append-pid --instrumentation-file prof -o counting "
     "-instrument-hot-only", ["-instrument-hot-only"]),
], ids=["CPython", "clang", "cargo-pgo"])
def test_builds_train_with_an_instrumented_binary(flags, named):
    assert [line.split()[2] for line in bolt(flags).stderr.splitlines()] == named
    expected = run("./app", 9).stdout
    assert run("./counting", 9).stdout == run("./counting", 9).stdout == expected
    merged = run(BOLT.with_name("merge-fdata"), *Path().glob("prof.*.fdata")).stdout
    Path("app.fdata").write_text(merged)
    assert entries("app.fdata")["main"] == 2
    bolt(CLANG)
    assert "main" in moved() and run("./out", 9).stdout == expected


def test_profiles_in_and_out():
    bolt("--aggregate-only -p app.data -o again.fdata")
    assert lines("again.fdata") == lines("app.fdata")
    bolt("-data app.fdata -w app.yaml -o /dev/null")
    hotweld("convert", "app", "-p", "app.fdata", "-w", "expected.yaml")
    assert lines("app.yaml") == lines("expected.yaml")
    assert "plain copy" in bolt("-o copy").stderr
    assert Path("copy").read_bytes() == Path("app").read_bytes() and run("./copy", 9).stdout


def test_a_profile_may_be_of_several_binaries():
    with open("app.fdata", "a") as both:
        both.write("1 elsewhere 10 1 elsewhere 20 0 1000000000\n")
    assert "remapped" not in bolt(CLANG).stdout and is_expected()


def test_lists_of_functions():
    Path("list").write_text("mi.\r\n\r\n")
    for flags, expected in [("-skip-funcs=x,mix -skip-funcs y", {"main"}),
                            ("-skip-funcs-file=list", {"main"}), ("-funcs-file list", {"mix"}),
                            ("-funcs-no-regex=main,mi.", {"main"})]:
        bolt(f"{CLANG} {flags}")
        assert moved() & {"main", "mix"} == expected


def test_the_summary_names_exports_and_passes_over_the_plt():
    run("strip", "libsteps.so")
    said = hotweld("optimize", "libsteps.so", "-p", "app.data", "--skip-funcs",
                   f"__BOLT_FDE_FUNCat{exported():x}", "-o", "out").stderr
    assert "1 that were excluded by name, such as steps\n" in said
    assert "left alone" not in hotweld("optimize", "app", "-p", "app.data", "-o", "out").stderr
    record("other.data", "./app", 3000000)
    changes = hotweld("diff", "--binary", "libsteps.so", "app.data", "other.data").stdout
    assert "  steps\n" in changes and "BOLT" not in changes


def exported():
    return int(run("nm", "-D", "--defined-only", "libsteps.so").stdout.split()[0], 16)
