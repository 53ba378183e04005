"""Recordings by the real perf, held against its own reading of them."""
import json
import os
import re
import shutil
import signal
import subprocess
import time
from collections import Counter
from pathlib import Path

import pytest

from harness import (BAD_USAGE, EMULATED, PROGRAMS, SYSTEM, compile_program, hotweld, lines,
                     perf2bolt, refusal, run)
from perfdata import PLAIN, Event, Recording, record, u64

RECORD = ["perf", "record", "-q", "--no-bpf-event", "-F", "5000", "-o", "perf.data"]
CLOCK = ["-e", "cpu-clock:u"]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    compile_program(folder / "plugins", PROGRAMS / "plugins.c", "-g")
    for name, level in (("first", "-O1"), ("second", "-O2")):
        compile_program(folder / f"{name}.so", PROGRAMS / "plugins.c", "-shared", "-fPIC", level)
    return folder


@pytest.fixture(autouse=True)
def own_copies(in_own_folder, built, monkeypatch):
    shutil.copytree(built, ".", dirs_exist_ok=True)
    monkeypatch.setenv("HOME", str(Path("home").resolve()))
    monkeypatch.delenv("PERF_BUILDID_DIR", raising=False)
    Path("home").mkdir()


def perf_record(*flags, command=("./plugins",), **options):
    events = [] if "-e" in flags else CLOCK
    done = run(*RECORD, *events, *flags, "--", *command, status=None, text=False, **options)
    if done.returncode and "-a" in flags and os.geteuid():
        pytest.skip("recording all processes needs privileges")
    assert done.returncode == 0, done.stderr
    return done.stdout


def perf_sees(recording="perf.data"):
    """For each object, the number of samples at each offset in `spin`, by the CPU's clock; and
    the number of all."""
    rows = run("perf", "script", "-G", "-F", "event,ip,sym,symoff,dso", "-i", recording).stdout
    spins = {}
    for offset, path in re.findall(r"cpu-clock.* spin\+0x(\w+) \((.*)\)", rows):
        spins.setdefault(Path(path).name, Counter())[offset] += 1
    return spins, len(re.findall(r"(?m)^ *\S+: +[0-9a-f]+ ", rows))


def spin_in(fdata):
    return {words[2]: int(words[3]) for words in map(str.split, lines(fdata)) if "spin" in words}


def converted(binary, *flags, recording="perf.data"):
    hotweld("convert", binary, "-p", recording, "-o", "out.fdata", *flags)
    assert sum(spin_in("out.fdata").values()) > 10
    return spin_in("out.fdata")


@pytest.mark.parametrize("flags", [
    "-g", "--call-graph dwarf,1024", "-z", "-d", "-a", "--buildid-mmap", "--threads",
    "--threads -z", "-e {cpu-clock:u,task-clock:u}:S", "-e cpu-clock:u -e task-clock:u",
    "--all-cgroups --switch-events --namespaces", "--per-thread", "--tail-synthesize",
])
def test_recorder_flags(flags):
    perf_record(*flags.split(), "-N")
    spins, total = perf_sees()
    assert converted("plugins") == spins["plugins"]
    assert json.loads(hotweld("inspect", "perf.data", "--json").stdout)["samples"] == total


@pytest.mark.parametrize("flags", [[], ["-z"]])
def test_through_a_pipe(flags):
    stream = perf_record("-o", "-", *flags)
    Path("perf.data").write_bytes(stream)
    hotweld("convert", "plugins", "-p", "-", "-o", "out.fdata", input=stream, text=False)
    assert spin_in("out.fdata") == perf_sees()[0]["plugins"]
    assert "no_lbr cpu-clock:u:" in lines("out.fdata")


def test_same_as_perf2bolt():
    perf_record("-N", command=["sh", "-c", "./plugins; ./plugins"])
    converted("plugins")
    perf2bolt("plugins", "perf.data", "theirs", "--ba")
    assert lines("out.fdata") == lines("theirs")


def test_a_killed_recorder():
    command = ["--", "sh", "-c", "while :; do ./plugins; done"]
    with subprocess.Popen([*RECORD, *CLOCK, "-m", "1", *command], start_new_session=True) as perf:
        deadline = time.monotonic() + 60
        while time.monotonic() < deadline and not (
                Path("perf.data").exists() and Path("perf.data").stat().st_size > 30000):
            time.sleep(0.02)
        os.killpg(perf.pid, signal.SIGKILL)
    log = hotweld("convert", "plugins", "-p", "perf.data", "-o", "out.fdata").stderr
    assert "the recorder did not finish" in log and sum(spin_in("out.fdata").values()) > 100


def test_all_objects_in_one_pass():
    """The libraries take turns at one address."""
    command = ["./plugins", "./first.so", "./second.so", "./first.so"]
    stream = perf_record("-o", "-", command=command)
    Path("perf.data").write_bytes(stream)
    spins = perf_sees()[0]
    hotweld("convert", "--all", "-p", "-", "-o", "all", "-w", "yaml", input=stream, text=False)
    for name in ("plugins", "first.so", "second.so"):
        assert converted(name) == spins[name]
        assert lines(f"all/{name}.fdata") == lines("out.fdata")
        assert "spin" in Path(f"yaml/{name}.yaml").read_text()
    assert "--all finds the binaries itself" in refusal(
        "convert", "--all", "plugins", "-p", "perf.data", "-o", "all", status=BAD_USAGE)


def test_all_finds_objects_in_the_cache_or_under_symfs():
    perf_record(command=["./plugins", "./first.so"])
    spins = perf_sees()[0]
    root = Path("root" + os.getcwd())
    root.mkdir(parents=True)
    Path("first.so").rename(root / "first.so")
    shutil.copy("second.so", "first.so")
    hotweld("convert", "--all", "-p", "perf.data", "-o", "cached")
    assert spin_in("cached/first.so.fdata") == spins["first.so"]

    shutil.rmtree("home")
    log = hotweld("convert", "--all", "-p", "perf.data", "-o", "some").stderr
    assert re.search(r"no profile for \S+/first.so, which has \d+", log)
    assert Path("some/plugins.fdata").exists() and not Path("some/first.so.fdata").exists()
    hotweld("convert", "--all", "-p", "perf.data", "-o", "contained", "--symfs", "root")
    assert spin_in("contained/first.so.fdata") == spins["first.so"]


def test_all_keeps_namesakes_apart():
    for folder, name in (("a", "first.so"), ("b", "second.so")):
        Path(folder).mkdir()
        shutil.copy(name, f"{folder}/same.so")
    perf_record("-z", command=["./plugins", "a/same.so", "a/same.so", "a/same.so", "b/same.so"])
    hotweld("convert", "--all", "-p", "perf.data", "-o", "all")
    assert spin_in("all/same.so.fdata") == converted("first.so")
    assert spin_in("all/same.so-2.fdata") == converted("second.so")


def test_a_debug_file_stands_for_its_stripped_program():
    run("objcopy", "--only-keep-debug", "plugins", "symbols.dbg")
    run("strip", "plugins", "-o", "shipped")
    perf_record(command=["./shipped"])
    expected = converted("plugins")
    Path("home").rename("away")
    assert converted("symbols.dbg") == expected
    assert "input" in refusal("convert", "symbols.dbg", "-p", "perf.data", "-o", "shipped",
                              status=BAD_USAGE)

    root = Path("root" + os.getcwd())
    root.mkdir(parents=True)
    Path("shipped").rename(root / "shipped")
    assert "--debug-file" in refusal("convert", "symbols.dbg", "-p", "perf.data", "-o", "out")
    assert converted("symbols.dbg", "--symfs=root") == expected
    Path("away").rename("home")
    assert converted("symbols.dbg") == expected


@pytest.mark.skipif(EMULATED, reason="under qemu, posix_spawn reports no error")
def test_itrace_reads_perf_inject():
    """No hardware trace can be recorded here, so perf has only ordinary samples to pass on."""
    perf_record("-N")
    Path("plugins").rename("renamed")
    assert converted("renamed", "--itrace=i100usl") == converted("renamed")
    arguments = ["convert", "renamed", "-p", "perf.data", "-o", "out"]
    assert "perf failed with status" in refusal(*arguments, "--itrace=nonsense")
    message = refusal(*arguments, "--itrace=l", env={"PATH": "/nowhere"}, status=SYSTEM)
    assert "decoding a trace needs perf" in message


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can make another user's file")
def test_itrace_on_the_file_of_another_user():
    perf_record("-N")
    os.chown("perf.data", 60001, 60001)
    assert converted("plugins", "--itrace=i100usl") == converted("plugins")


@pytest.mark.parametrize("build_id", ["a1b2", "a1b2c3d4e5f6"])
def test_build_ids_that_perf_pads(build_id):
    """perf itself often fails to find the symbols then, so only its addresses are used."""
    compile_program("short", PROGRAMS / "plugins.c", "-no-pie", f"-Wl,--build-id=0x{build_id}")
    perf_record("-N", command=["./short"])
    start, size = (int(word, 16) for word in
                   re.search(r"(\w+) (\w+) T spin", run("nm", "-S", "short").stdout).groups())
    offsets = (int(address, 16) - start
               for address in run("perf", "script", "-F", "ip", "-i", "perf.data").stdout.split())
    expected = Counter(f"{offset:x}" for offset in offsets if 0 <= offset < size)
    Path("short").rename("renamed")
    assert expected and converted("renamed") == expected


def test_itrace_takes_the_stacks_that_perf_makes(monkeypatch):
    traced, decoded = Recording(Event("intel_pt//", PLAIN)), Recording()
    traced.load("plugins", path="/app")
    traced.add(70, u64(1))
    traced.records.append(record(71, u64(64) + bytes(32)) + bytes(64))
    traced.save("a b.data")
    arguments = ["convert", "plugins", "-p", "a b.data", "-o", "out.fdata"]
    assert "Intel PT trace is not used unless perf decodes it" in refusal(*arguments)

    spin = int(run("nm", "plugins").stdout.split(" T spin")[0][-16:], 16)
    decoded.sample(branches=[(0x1000, decoded.load("plugins", path="/app") + spin)])
    decoded.save("decoded", pipe=True)
    Path("home/perf").write_text('#!/bin/sh\nprintf "%s\\n" "$@" > arguments\ncat decoded\n')
    Path("home/perf").chmod(0o755)
    monkeypatch.setenv("PATH", os.environ["HOME"], prepend=":")
    hotweld(*arguments, "--itrace=i100usl")
    assert lines("out.fdata") == ["0 [unknown] 0 1 spin 0 0 1"]
    assert Path("arguments").read_text() == "inject\n-f\n--itrace=i100usl\n-i\na b.data\n-o\n-\n"
