"""No count is lost or repeated, however processes come and go, or what is in the file's way."""
import os
import resource
import subprocess
import time
from pathlib import Path

import pytest

from counting import edges, entries, instrument
from harness import BUILD, PROGRAMS, compile_program, run

SOURCE = PROGRAMS / "lives.c"
NOBODY = 65534
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="it gives files to another user")


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """Maps each way to link to the program, and to the one that counts into the current folder."""
    folder = tmp_path_factory.mktemp("lives")
    programs = {name: compile_program(folder / name, SOURCE, "-w", *flags, relocations=False)
                for name, flags in (("dynamic", []), ("static", ["-static"]),
                                    ("no PLT", ["-fno-plt"]))}
    return {name: (path, instrument(path, out=f"{path}.counting"))
            for name, path in programs.items()}


def ticks(*paths):
    return entries(*paths or ["counts"])["tick"]


def await_ticks(count):
    deadline = time.monotonic() + 60
    while not Path("counts").exists() or ticks() != count:
        assert time.monotonic() < deadline, ticks()
        time.sleep(0.02)


@pytest.mark.parametrize("link", ["dynamic", "static", "no PLT"])
@pytest.mark.parametrize("how, count", [
    ("destructor", 110), ("_exit", 100), ("quick_exit", 100), ("pthread_exit", 100), ("exec", 200),
    ("failed exec", 110), ("chdir", 100), ("daemon", 110),
])
def test_ways_to_end(built, link, how, count):
    assert run(built[link][1], how).stderr == ""
    assert ticks() == count and os.listdir() == ["counts"]


@pytest.mark.parametrize("link", ["dynamic", "static"])
@pytest.mark.parametrize("how, count", [("threads", 8000100), ("forks", 7000100)])
def test_threads_and_forks(built, link, how, count):
    run(built[link][1], how)
    assert ticks() == count and (None, 0, "tick", 0) not in edges("counts")


@pytest.mark.parametrize("flags", [[], ["--append-pid"]])
def test_calls_during_a_save_count_once(built, flags):
    run(instrument(built["static"][0], *flags), "churn")
    files = list(Path().glob("counts*"))
    assert ticks(*files) == 1600100 and (None, 0, "ticks", 0) not in edges(*files)


def test_a_file_for_each_process(built):
    run(BUILD / "drop-in" / "llvm-bolt", built["dynamic"][0], "-instrument", "-o", "counting",
        "--instrumentation-file-append-pid", f"-instrumentation-file={Path.cwd()}/prof")
    with subprocess.Popen(["./counting", "forks"]) as first:
        pass
    files = list(Path().glob("prof.*.fdata"))
    assert len(files) == 3 and Path(f"prof.{first.pid}.fdata") in files
    Path("counts").write_text(run("merge-fdata-22", *files).stdout)
    assert ticks() == 7000100


def test_many_runs_at_once_add_up(built):
    run(built["dynamic"][1])
    once = edges("counts")
    for process in [subprocess.Popen([built["dynamic"][1]]) for _ in range(24)]:
        assert process.wait() == 0
    assert edges("counts") == {edge: 25 * count for edge, count in once.items()}
    assert len(Path("counts").read_text().splitlines()) == len(once) + 1
    assert os.listdir() == ["counts"]


def test_the_counts_of_another_build_are_replaced(built):
    run(built["static"][1])
    assert run(built["dynamic"][1]).stderr == ""
    assert ticks() == 100


def test_a_library_that_is_loaded_again_and_again(built):
    library = compile_program("library.so", SOURCE, "-w", "-shared", "-fPIC", "-Wl,-Bsymbolic")
    counting = instrument(library, out="counting.so")
    run(built["dynamic"][0], "load", counting)
    assert ticks() == 30 and edges("counts")[None, 0, "ticks", 0] == 3


def test_two_binaries_that_write_to_one_name(built):
    run(built["static"][1])
    os.utime("counts", (0, time.time() + 1000))  # as if while the next one ran
    assert "another binary" in run(built["dynamic"][1]).stderr
    assert ticks() == ticks(*Path().glob("counts.*.fdata")) == 100


def test_a_program_and_its_library_share_a_prefix(built):
    """As in clang's training."""
    library = compile_program("library.so", SOURCE, "-w", "-shared", "-fPIC", "-Wl,-Bsymbolic")
    program = instrument(built["dynamic"][0], "--append-pid", counts="prof")
    library = instrument(library, "--append-pid", counts="prof", out="counting.so")
    assert run(program, "load", library).stderr == ""
    assert sorted(map(ticks, Path().glob("prof.*.fdata"))) == [30, 100]


@pytest.mark.parametrize("flags, after_second", [
    (["--instrumentation-no-counters-clear", "--instrumentation-wait-forks"], 130), ([], 20),
], ids=["all", "the last interval"])
def test_a_server_that_is_killed(built, flags, after_second):
    run(BUILD / "drop-in" / "llvm-bolt", built["dynamic"][0], "-instrument", "-o", "counting",
        "--instrumentation-file=counts", "--instrumentation-sleep-time=1", *flags)
    with subprocess.Popen(["./counting", "serve"], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          text=True, bufsize=1) as server:
        for request, expected in (10, 110), (20, after_second):
            print(request, file=server.stdin)
            assert server.stdout.readline() == "done\n"
            await_ticks(expected)
        assert server.communicate("4\n")[0] == "done\n"
    await_ticks(after_second + 4)


def test_own_links_are_followed(built):
    Path("folder").mkdir()
    Path("way").symlink_to(Path("folder").absolute())
    Path("counts").symlink_to("way/real")
    for _ in range(2):
        assert run(built["dynamic"][1]).stderr == ""
    assert Path("counts").is_symlink() and ticks("folder/real") == 200


@as_root
@pytest.mark.parametrize("planted", ["link", "file", "pipe"])
def test_what_another_user_has_planted_is_left_alone(built, planted):
    os.chmod(".", 0o1777)
    Path("victim").write_text("precious")
    {"link": lambda: os.symlink("victim", "counts"), "file": Path("counts").touch,
     "pipe": lambda: os.mkfifo("counts")}[planted]()
    os.lchown("counts", NOBODY, NOBODY)
    before = os.lstat("counts")
    assert "another user" in run(built["dynamic"][1]).stderr
    assert os.lstat("counts") == before and Path("victim").read_text() == "precious"
    assert ticks(*Path().glob("counts.*.fdata")) == 100


@as_root
def test_a_planted_link_to_a_folder(built):
    os.chmod(".", 0o1777)
    Path("private").mkdir()
    os.symlink("private", "folder")
    os.lchown("folder", NOBODY, NOBODY)
    assert "another user" in run(instrument(built["dynamic"][0], counts="folder/counts")).stderr
    assert os.listdir("private") == []


def test_a_file_that_cannot_be_written_is_reported_and_changes_nothing_else(built):
    assert "no such folder" in run(instrument(built["dynamic"][0], counts="gone/counts")).stderr
    run(built["dynamic"][1])
    said = run(built["dynamic"][1],
               preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (64, 64))).stderr
    assert "cannot write the counts" in said
    assert ticks() == 100 and sorted(os.listdir()) == ["counting", "counts"]
