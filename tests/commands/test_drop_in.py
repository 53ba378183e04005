"""The program under the names perf2bolt and merge-fdata, beside the real ones."""
from pathlib import Path

import pytest
import yaml
from harness import BUILD, HOTWELD, hotweld, lines, run
from loop import is_loop_profile, make_loop

OURS = BUILD / "drop-in"
GIVEN = "--pa -p loop.preagg -o out"


@pytest.fixture(autouse=True)
def loop(in_own_folder):
    make_loop()


def both(name, arguments, status=0):
    """Runs BOLT's program, whose `out` becomes `theirs`, and then ours."""
    theirs = run(f"{name}-22", *arguments.split(), status=status)
    if Path("out").exists():
        Path("out").rename("theirs")
    return theirs, run(OURS / name, *arguments.split(), status=status)


@pytest.mark.parametrize("arguments", [
    f"loop {GIVEN}",
    "-pa -perfdata=loop.preagg -o=out -strict=False -v 1 -- loop",
    f"{GIVEN} --reorder-blocks ext-tsp --split-functions loop --icf=all -dyno-stats",
    f"{GIVEN} --align-functions 64 --no-threads loop --update-debug-sections --lite=0",
    "@outer",
])
def test_perf2bolt(arguments):
    Path("outer").write_text("loop\t@inner\r\n-o 'o'\"u\"\\t")
    Path("inner").write_text("--pa -p loop.preagg\n")
    theirs, ours = both("perf2bolt", arguments)
    assert lines("out") == lines("theirs") and is_loop_profile(Path("out").read_text())
    assert "wrote 2 " in theirs.stdout and "wrote 2 " in ours.stdout


def test_options_of_llvm_bolt_get_a_warning_each():
    done = run(OURS / "perf2bolt", "--hugify", "loop", *GIVEN.split(), "--icf=1", "-plt", "all")
    assert done.stderr.splitlines() == [
        f"hotweld: warning: ignoring {flag}" for flag in ("--hugify", "--icf=1", "-plt all")]


def test_perf2bolt_keeps_its_log_out_of_a_piped_profile():
    for out in (["-o", "-"], ["-o=/dev/stdout"]):
        assert is_loop_profile(run(OURS / "perf2bolt", "loop", "-p", "loop.preagg", *out).stdout)


@pytest.mark.parametrize("name, arguments", [
    ("perf2bolt", ""), ("perf2bolt", "loop --pa -p loop.preagg"), ("perf2bolt", f"absent {GIVEN}"),
    ("perf2bolt", "loop -p absent -o out"), ("perf2bolt", f"loop {GIVEN} --pid=x"),
    ("merge-fdata", ""), ("merge-fdata", "absent"), ("merge-fdata", "--unheard-of loop.preagg"),
])
def test_every_failure_exits_with_1(name, arguments):
    assert "error" in both(name, arguments, status=1)[1].stderr


def test_response_file_that_includes_itself():
    Path("self").write_text("@self")
    assert "nested too deeply" in run(OURS / "perf2bolt", "@self", status=1).stderr


@pytest.mark.parametrize("arguments", ["a a", "-q a a", "folder", "@list"])
def test_merge_fdata_writes_to_standard_output(arguments):
    Path("folder").mkdir()
    for name in ("a", "folder/b", "folder/c d"):
        hotweld("convert", "loop", "-p", "loop.preagg", "-o", name)
    Path("list").write_text("a 'folder/c d'")
    theirs, ours = both("merge-fdata", arguments)
    assert sorted(ours.stdout.splitlines()) == sorted(theirs.stdout.splitlines())
    assert ours.stdout.count(" 0 14\n") == 2


def test_merge_fdata_with_yaml():
    hotweld("convert", "loop", "-p", "loop.preagg", "-w", "a")
    both("merge-fdata", "a a -o out")
    ours, theirs = (yaml.safe_load(Path(name).read_text()) for name in ("out", "theirs"))
    assert ours["functions"][0]["blocks"] == theirs["functions"][0]["blocks"]
    theirs, ours = both("merge-fdata", "-q --print=branches a")
    assert ours.stdout == theirs.stdout == ""
    assert "spin : 14" in ours.stderr and "spin : 14" in theirs.stderr


@pytest.mark.parametrize("name, usage", [
    ("perf2bolt-19", "hotweld convert"), ("merge-fdata-23", "hotweld merge"),
    ("perf2bolt/hotweld", "hotweld COMMAND"),
])
def test_any_version_suffix(name, usage):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).symlink_to(HOTWELD)
    assert run(f"./{name}", "--help").stdout.startswith(f"usage: {usage}")
    assert run(f"./{name}", "--version").stdout.startswith("hotweld ")
