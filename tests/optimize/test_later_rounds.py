"""A recording of an optimized file counts for the file that it was made from."""
import json
import os
from pathlib import Path

import pytest

from application import build, record
from harness import hotweld, lines, refusal, run


@pytest.fixture
def app():
    """Leaves ./fast and its recording, beside the program and its own."""
    program = build()
    record("first.data", program)
    hotweld("optimize", "app", "-p", "first.data", "-o", "fast")
    record("second.data", "./fast")
    return program


def overlap(*profiles):
    return json.loads(hotweld("diff", "--binary", "app", "--json", *profiles).stdout)["overlap"]


def branches(*profiles):
    """The conditional branches that optimize finds to have run."""
    said = hotweld("optimize", "app", "-o", "out", "-p", *profiles).stderr
    row = next(line for line in said.splitlines() if line.endswith("all conditional branches"))
    return int(row.split()[0].replace(",", ""))


@pytest.mark.parametrize("how", [["-p", "first.data"], ["--shuffle=1"], ["--shuffle=2"]])
def test_the_counts_are_those_of_the_original(how):
    record("first.data", build())
    hotweld("optimize", "app", *how, "-o", "fast")
    record("second.data", "./fast")
    hotweld("convert", "app", "-p", "first.data", "-w", "first.yaml")
    said = hotweld("convert", "app", "-p", "second.data", "-w", "second.yaml").stderr
    assert "not a path" not in said and overlap("first.yaml", "second.yaml") > 0.95


@pytest.mark.parametrize("strip", ["true", "strip", "llvm-strip-22"])
def test_the_same_command_replaces_the_file_that_ran(app, strip):
    run(strip, "fast")
    record("second.data", "./fast")
    assert overlap("first.data", "second.data") > 0.95
    hotweld("optimize", "app", "-p", "second.data", "--skip-funcs=main", "-o", "fast")
    assert run("./fast", 9999).stdout == run(app, 9999).stdout
    assert "is gone or has been replaced" in refusal("optimize", "app", "-p", "second.data",
                                                     "-o", "fast")


def test_an_output_stands_for_its_original(app):
    hotweld("optimize", "app", "-p", "second.data", "-o", "expected")
    hotweld("optimize", "fast", "-p", "second.data", "-o", "out")
    assert Path("out").read_bytes() == Path("expected").read_bytes()
    assert "would replace" in refusal("optimize", "fast", "-p", "second.data", "-o", "app",
                                      status=2)
    build(version=2)
    assert "no longer there" in refusal("optimize", "fast", "-p", "second.data", "-o", "out")


def test_an_output_of_the_first_release_has_only_its_translation_table(app):
    hotweld("optimize", "app", "-p", "first.data", "--skip-funcs=main", "-o", "fast")  # no guard
    run("objcopy", "--rename-section", ".hotweld.input=.other", "--strip-all", "fast")
    record("second.data", "./fast")
    assert overlap("first.data", "second.data") > 0.95


def test_files_without_a_build_id():
    record("first.data", build("-Wl,--build-id=none"))
    hotweld("optimize", "app", "-p", "first.data", "-o", "fast")
    record("second.data", "./fast")
    assert overlap("first.data", "second.data") > 0.95


def test_profiles_of_all_kinds_and_rounds_add_up(app):
    hotweld("convert", "app", "-p", "first.data", "-o", "first.fdata", "-w", "first.yaml")
    hotweld("convert", "fast", "-p", "second.data", "-o", "second.fdata")
    Path("empty").write_text("")
    profiles = "first.data", "second.data", "first.fdata", "first.yaml", "second.fdata"
    assert branches(*profiles, "empty") == pytest.approx(sum(map(branches, profiles)), rel=0.01)


def test_traces_as_text_are_translated_too(app):
    hotweld("convert", "fast", "-p", "second.data", "--profile-format=preagg", "-o", "text")
    hotweld("optimize", "app", "-p", "second.data", "-o", "expected")
    hotweld("optimize", "app", "-p", "text", "-o", "fast")
    assert Path("fast").read_bytes() == Path("expected").read_bytes()


def test_an_output_of_another_build_does_not_count(app):
    os.rename("app", "old")
    build(version=2)
    assert "is not a recording of app" in refusal("optimize", "app", "-p", "second.data", "-o", "x")
    hotweld("optimize", "app", "-p", "second.data", "--old-binary", "old", "-o", "next")
    assert run("./next", 9999).stdout == run("./app", 9999).stdout


def test_a_debug_file_stands_for_its_program_under_symfs(app):
    run("objcopy", "--only-keep-debug", "app", "symbols")
    Path("root", *app.parts[1:-1]).mkdir(parents=True)
    run("strip", "app", "-o", f"root{app}")
    app.unlink()
    hotweld("optimize", "symbols", "-p", "first.data", "--symfs", "root", "-o", "out")
    assert run("./out", 9999).stdout == run("./fast", 9999).stdout


def test_commas_part_profiles_unless_they_are_in_a_name(app):
    os.link("first.data", "a,b")
    os.link("first.data", "a")
    hotweld("convert", "app", "-p", "a", "-o", "once")
    hotweld("convert", "app", "-p", "a", "a", "-o", "twice")
    for given, expected in [("a,b", "once"), ("a,a", "twice"), ("a,b,a", "twice"),
                            ("a,a,b", "twice")]:
        hotweld("convert", "app", "-p", given, "-o", "out")
        assert lines("out") == lines(expected)
    assert "error: c: " in refusal("convert", "app", "-p", "a,c", "-o", "out", status=3)
