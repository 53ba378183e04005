"""What every command has in common: help, flags and exit statuses."""
import re
import shlex
import subprocess
from pathlib import Path

import pytest
from command_line import COMMANDS, flags_of
from harness import BAD_DATA, BAD_USAGE, HOTWELD, SYSTEM, hotweld, refusal
from loop import FDATA, is_loop_profile, make_loop


def test_overview():
    assert re.findall(r"^  ([\w-]+) ", hotweld("--help").stdout, re.M) == COMMANDS
    assert refusal(status=BAD_USAGE) == hotweld("--help").stdout
    assert re.fullmatch(r"hotweld \d+\.\d+\.\d+\n", hotweld("--version").stdout)


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example_that_parses(command):
    text = hotweld(command, "--help").stdout
    assert hotweld("help", command).stdout == text
    words = shlex.split(text.split("example:\n")[1].split(" | ")[0])
    assert words[:2] == ["hotweld", command]
    assert hotweld(command, "--help", *words[2:]).stdout == text


@pytest.mark.parametrize("command", COMMANDS)
def test_no_flag_is_declared_twice(command):
    assert len(set(flags_of(command))) == len(flags_of(command))


@pytest.mark.parametrize("command", COMMANDS)
def test_unknown_flag_gets_the_nearest(command):
    flag = max(flags_of(command), key=len)
    assert f"the nearest is {flag}\n" in refusal(command, flag[:-2] + flag[-1], status=BAD_USAGE)


@pytest.mark.parametrize("arguments, status, clue", [
    ("covnert", BAD_USAGE, "did you mean 'convert'?"),
    ("--verison", BAD_USAGE, "did you mean '--version'?"),
    ("convert loop -p loop.preagg -o out --pidd=1", BAD_USAGE, "--pidd; the nearest is --pid"),
    ("optimize loop -p loop.preagg --output out", BAD_USAGE, "--output; --help lists the flags"),
    ("inspect -p loop.preagg", BAD_USAGE, "-p; --help lists the flags"),
    ("convert loop -p loop.preagg -o out --pid=x", BAD_USAGE, "--pid: 'x' is not a whole number"),
    ("convert loop -p loop.preagg -o out --profile-format=xml", BAD_USAGE, "fdata|yaml|preagg"),
    ("convert loop -p loop.preagg -o out -j4x", BAD_USAGE, "'4x' is not a whole number"),
    ("convert loop -p loop.preagg -o", BAD_USAGE, "-o needs a value"),
    ("report loop -p loop.preagg --html --json", BAD_USAGE, "--html needs a value"),
    ("report loop -p loop.preagg --tpo 3", BAD_USAGE, "--tpo; the nearest is --top"),
    ("optimize loop -p loop.preagg", BAD_USAGE, "-o OUT is missing\nusage: hotweld optimize"),
    ("-V", BAD_USAGE, "did you mean '--version'?"),
    ("convert loop loop -p loop.preagg -o out", BAD_USAGE, "unexpected argument 'loop'"),
    ("convert -p loop.preagg -o out", BAD_USAGE, "the binary is missing"),
    ("convert loop -p loop.s -o out", BAD_DATA, "loop.s"),
    ("convert loop.s -p loop.preagg -o out", BAD_DATA, "not an ELF file"),
    ("convert loop -p absent -o out", SYSTEM, "absent: No such file"),
    ("convert loop -p loop.preagg -o absent/out", SYSTEM, "absent/out: No such file"),
])
def test_exit_status(arguments, status, clue):
    make_loop()
    done = hotweld(*arguments.split(), status=status)
    assert clue in done.stderr and not done.stdout and not Path("out").exists()


def test_several_profiles_may_follow_one_flag():
    make_loop()
    once = hotweld("convert", "-p", "loop.preagg", "loop", "-o", "-").stdout
    twice = hotweld("convert", "loop", "-p", "loop.preagg", "loop.preagg", "-o", "-").stdout
    assert is_loop_profile(once) and twice == once.replace(" 7\n", " 14\n")


@pytest.mark.parametrize("arguments", [["--help"], ["merge", "--help"], ["merge", "--version"]])
def test_help_that_cannot_be_written_is_a_failure(arguments):
    with open("/dev/full", "w") as full:
        assert subprocess.run([HOTWELD, *arguments], stdout=full).returncode == SYSTEM


@pytest.mark.parametrize("command", ["convert", "optimize"])
def test_a_thin_profile_is_pointed_out(command):
    make_loop()
    arguments = command, "loop", "-p", "loop.preagg", "-o", "out"
    assert "thin" not in hotweld(*arguments).stderr
    if command == "convert":
        assert "the density of the hot functions is" in hotweld(
            *arguments, "--profile-density-threshold=60").stderr
    Path("loop.preagg").write_text(Path("loop.preagg").read_text().replace(" 7\n", " 1\n"))
    assert "the recording is thin" in hotweld(*arguments).stderr


@pytest.mark.parametrize("command", ["remap", "optimize"])
def test_remapping_names_its_losses_and_keeps_the_old_files(command):
    make_loop()
    Path("old.fdata").write_text(FDATA + "1 gone.__uniq.12345/1 0 1 gone.__uniq.12345/1 4 0 7\n")
    said = hotweld(command, "loop", "-p", "old.fdata", "-o", "out").stderr
    assert "all of  gone/1\n" in said and "fdata has no hashes" in said
    assert "would replace" in refusal(command, "loop", "-p", "loop.preagg", "--old-binary=loop",
                                      "--old-debug-file=out", "-o", "out", status=BAD_USAGE)
