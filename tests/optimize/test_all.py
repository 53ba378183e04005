"""`optimize --all`: every file of a recording that is worth it, as an overlay."""
import os
import shutil
from pathlib import Path

import pytest

from application import build, install, mirrored, record
from harness import BAD_USAGE, HOTWELD, build_id, hotweld, refusal, run
from overlays import needs_namespaces


@pytest.fixture
def app():
    program = build()
    record("first.data", program)
    return program


def optimize(*profiles, out="fast", **options):
    return hotweld("optimize", "--all", "-o", out, "-p", *profiles, **options).stderr


def line_of(summary, name):
    return next(line for line in summary.splitlines() if f"  {Path(name).absolute()}" in line)


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in Path(folder).rglob("*")
            if path.is_file()}


def test_each_file_is_what_optimizing_it_alone_gives(app):
    summary = optimize("first.data")
    for name in ("app", "libsteps.so"):
        hotweld("optimize", Path(name).absolute(), "-p", "first.data", "-o", "alone")
        assert mirrored("fast", name).read_bytes() == Path("alone").read_bytes()
        assert "left" not in line_of(summary, name)
        assert f"file {Path(name).absolute()} " in Path("fast/.hotweld/manifest").read_text()
    assert run(mirrored("fast", "app"), 9999).stdout == run(app, 9999).stdout
    optimize("first.data", "-j1", out="serial")
    assert contents("serial") == contents("fast")


def test_a_file_that_is_gone_or_refused_is_a_line_and_the_rest_go_on(app):
    Path("root", *app.parts[1:-1]).mkdir(parents=True)
    os.rename("libsteps.so", mirrored("root", "libsteps.so"))
    summary = optimize("first.data")
    assert "is neither there nor" in line_of(summary, "libsteps.so") and "--symfs" in summary
    assert mirrored("fast", "app").exists() and not mirrored("fast", "libsteps.so").exists()

    Path("note").write_text("by BOLT")
    run("objcopy", "--add-section", ".note.bolt_info=note", app)
    summary = optimize("first.data", "--symfs", "root")
    assert "already optimized" in line_of(summary, "app")
    assert mirrored("fast", "libsteps.so").exists() and not mirrored("fast", "app").exists()


def test_mapped_code_that_is_no_elf_file_is_not_called_missing():
    Path("image").write_bytes(bytes.fromhex("b900000008 ffc9 75fc c3"))  # a loop that counts down
    Path("loader.c").write_text("""
        #include <fcntl.h>
        #include <sys/mman.h>
        int main(void) { ((void (*)(void))mmap(0, 10, PROT_READ | PROT_EXEC, MAP_PRIVATE,
                                               open("image", O_RDONLY), 0))(); }""")
    run("gcc", "loader.c", "-o", "loader")
    hotweld("record", "--rate", 500, "-o", "image.data", "--", "./loader")
    said = optimize("image.data", status=1)
    assert "no ELF program" in line_of(said, "image") and "--symfs" not in said


def test_a_file_of_which_much_stays_says_why(app):
    assert "of it stays" not in optimize("first.data")
    lines = optimize("first.data", "--skip-funcs", "step.*").splitlines()
    assert any(line.endswith("in functions that were excluded by name") for line in lines), lines


def test_a_failure_leaves_the_old_directory(app):
    optimize("first.data")
    before = contents("fast")
    Path("app").unlink()
    Path("libsteps.so").unlink()
    said = optimize("first.data", "-q", "--skip-funcs=.*", status=1)
    assert "no file that can be optimized" in said and "neither there" in line_of(said, "app")
    assert contents("fast") == before


def test_wrong_requests(app):
    hotweld("convert", app, "-p", "first.data", "-o", "app.fdata")
    assert "is no recording" in optimize("app.fdata", status=BAD_USAGE)
    assert "finds the binaries itself" in optimize("first.data", app, status=BAD_USAGE)
    assert "--shuffle" in optimize("first.data", "--shuffle=1", status=BAD_USAGE)
    Path("mine").mkdir()
    Path("mine/notes").write_text("kept")
    assert "mine" in refusal("optimize", "--all", "-p", "first.data", "-o", "mine", status=None)
    assert contents("mine") == {Path("notes"): b"kept"} and not Path("fast").exists()


def test_a_recorded_path_cannot_lead_out_of_the_directory(app):
    data = Path("plain.data")
    run("perf", "record", "-e", "cpu-clock:u", "-F9999", "-N", "--buildid-mmap", "-o", data, app)
    Path("sub").mkdir()
    os.rename("libsteps.so", "l.so")
    data.write_bytes(data.read_bytes().replace(b"/libsteps.so", b"/sub/../l.so"))
    summary = optimize(data, "--symfs", "/")
    assert "left as it is" in line_of(summary, "sub/../l.so")
    assert mirrored("fast", "app").exists() and not list(Path("fast").rglob("l.so"))


@needs_namespaces
@pytest.mark.parametrize("out", ["fast", "faster"])
def test_round_two_is_the_same_command(app, out):
    optimize("first.data")
    record("second.data", HOTWELD, "run", "fast", "--", app)
    hotweld("convert", "--all", "-p", "first.data", "-o", "old", "-w", "old")
    summary = optimize("second.data", "first.data", "old/libsteps.so.fdata", "old/app.yaml",
                       out=out)
    for name in ("app", "libsteps.so"):
        assert "again, from its original" in line_of(summary, name)
    done = hotweld("run", out, "--", app, 9999)
    assert (done.stdout, done.stderr) == (run(app, 9999).stdout, "")


def test_round_two_of_files_that_ran_from_the_directory(app):
    optimize("first.data")
    record("second.data", mirrored("fast", "app"))
    summary = optimize("second.data")
    assert "again" in line_of(summary, "app") and "again" in line_of(summary, "libsteps.so")
    assert run(mirrored("fast", "app"), 9999).stdout == run(app, 9999).stdout


def test_an_output_whose_original_has_been_upgraded_is_left(app):
    optimize("first.data")
    record("second.data", mirrored("fast", "app"))
    old = build_id(app)
    shutil.copy("libsteps.so", "kept.so")
    assert build_id(build(version=2)) != old
    install("kept.so", "libsteps.so")
    assert "is already optimized" in line_of(optimize("second.data"), "app")
