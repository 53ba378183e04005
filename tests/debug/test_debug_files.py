"""An input with a separate debug file gives an output with one, at once or later."""
import shutil
from pathlib import Path

import pytest

import application
from debuggers import count, crash_in_gdb, debuggee, hits, weld
from elffile import Elf
from harness import BAD_USAGE, build_id, hotweld, refusal, run


def separate(program, *flags):
    run("objcopy", "--only-keep-debug", *flags, program, f"{program}.debug")
    run("objcopy", "--strip-all", f"--add-gnu-debuglink={program}.debug", program)
    return program


@pytest.fixture
def stripped():
    return separate(debuggee(), "--compress-debug-sections")


def debug_file(folder="."):
    found, = Path(folder).glob("before.*.debug")
    return found


def test_it_lies_beside_the_output(stripped):
    Path("out").mkdir()
    welded = weld(stripped, out="out/we")
    assert build_id(debug_file("out")) == build_id(welded) != build_id(stripped)
    assert crash_in_gdb(welded) == crash_in_gdb(stripped)
    assert hits(welded, ["step", "scaled"]) == {"step": 20, "scaled": 20}
    step = run("nm", debug_file("out")).stdout.split(" t step\n")[0].split()[-1]
    for tool in ("addr2line", "eu-addr2line", "llvm-symbolizer-22"):
        assert "debuggee.c:" in run(tool, "-e", welded, f"0x{step}").stdout, tool


def test_the_one_made_later_is_the_same_and_needs_no_input(stripped):
    weld(stripped)
    expected = debug_file().read_bytes()
    debug_file().unlink()
    Path("before.debug").rename("kept")
    assert weld(stripped, out="second").read_bytes() == Path("welded").read_bytes()
    assert not list(Path().glob("*.debug"))
    stripped.unlink()
    assert "--debug-file" in refusal("debug-file", "second")
    hotweld("debug-file", "second", "--debug-file", "kept")
    assert debug_file().read_bytes() == expected


def test_the_input_before_stripping_will_do():
    expected = crash_in_gdb(debuggee())
    run("strip", "before", "-o", "bare")
    run("strip", weld("bare"))
    hotweld("debug-file", "welded", "--debug-file", "before")
    assert crash_in_gdb("welded") == expected


def test_one_without_symbols_will_do(stripped):
    run("llvm-objcopy-22", "-R", ".symtab", "-R", ".strtab", "before.debug")
    assert hits(weld(stripped), ["step"]) == {"step": 20}


def test_the_wrong_files_are_refused(stripped):
    weld(stripped)
    other = debuggee("-O1", out="other")
    assert "but welded was made from" in refusal("debug-file", "welded", "--debug-file", other)
    assert "has not optimized it" in refusal("debug-file", other)
    assert "its own debug information" in refusal("debug-file", weld(other, out="whole"))
    kept = Path("before.debug").read_bytes()
    assert "before.debug" in refusal("debug-file", "welded", "--debug-file", "before.debug",
                                     "-o", "before.debug", status=BAD_USAGE)
    assert Path("before.debug").read_bytes() == kept


def test_a_damaged_one_does_not_stop_the_optimizer(stripped):
    file = Elf("before.debug")
    at = file.sections[".debug_info"].offset + 40
    file.bytes[at:at + 50] = bytes(50)
    file.save()
    said = hotweld("optimize", stripped, "-p", count(stripped), "-o", "welded").stderr
    assert "before.debug: .debug_info is damaged" in said
    assert run("./welded").stdout == run("./before").stdout


def test_all_puts_them_where_a_distribution_would():
    program = application.build("-g")
    for name in ("app", "libsteps.so"):
        separate(name)
    application.record("data", program)
    hotweld("optimize", "--all", "-p", "data", "-o", "fast")
    expected = hits(program, ["mix", "odd"], arguments=["30"])
    for name in ("app", "libsteps.so"):
        shutil.copy(application.mirrored("fast", name), name)
    assert hits(program, ["mix", "odd"], arguments=["30"],
                debug_folder=Path("fast/usr/lib/debug").absolute()) == expected
    assert min(expected.values()) > 10
