"""libhotweld as it is installed. It must give what the program gives."""
import random
import re
import shutil
import struct
from pathlib import Path

import pytest
from harness import PROGRAMS, ROOT, compile_program, hotweld, run
from installed import SANITIZE, compile_client, install, pkg_config
from perfdata import MISPREDICTED, PREDICTED, Recording, text_segments, u64
from synthetic import exhaustive_profile, random_profile, shapes

BIAS = 0x70000000  # as in library_client.c


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    return install(tmp_path_factory.mktemp("library"))


@pytest.fixture(scope="module")
def built(prefix):
    folder = prefix.parent
    exhaustive_profile(shapes(folder / "program"), folder / "input")
    compile_client(prefix, PROGRAMS / "library_client.c", folder / "client")
    return folder


@pytest.fixture
def client(built):
    for name in ("program", "input"):
        shutil.copy(built / name, name)
    return lambda scenario: run(built / "client", scenario).stdout


def converted(*arguments):
    return hotweld("convert", "program", *arguments, "-o", "-").stdout


def test_exports_are_the_declared_functions_with_a_version(prefix):
    declared = re.findall(r"^HOTWELD_\w+ [^(]*?(hotweld_\w+)\(",
                          (prefix / "include/hotweld/hotweld.h").read_text(), re.M)
    library = next(prefix.rglob("libhotweld.so"))
    rows = [line.split() for line in run("nm", "-D", "--defined-only", library).stdout.splitlines()]
    assert len(declared) > 10
    versions = dict(row[2].split("@@") for row in rows if row[1] != "A")
    assert versions.keys() == set(declared)
    assert list(versions.values()).count("HOTWELD_0.1") == 22  # those of the first release
    assert "soname: [libhotweld.so.0]" in run("readelf", "-d", library).stdout


@pytest.mark.parametrize("language", [["-xc", "-std=c99"], ["-xc++", "-std=c++11"]])
def test_header_stands_alone(prefix, language):
    assert not run("gcc", *language, "-fsyntax-only", "-Wall", "-Wextra", "-Wpedantic", "-Wpadded",
                   *pkg_config(prefix, "--cflags"), "-",
                   input="#include <hotweld/hotweld.h>\n").stderr


def by_pkg_config(prefix):
    return compile_client(prefix, ROOT / "examples/collect.c", Path("collect").resolve())


def by_cmake(prefix):
    run("cmake", "-S", prefix / "share/doc/hotweld/examples", "-B", "build", "-G", "Ninja",
        f"-DCMAKE_PREFIX_PATH={prefix}", f"-DCMAKE_C_FLAGS={' '.join(SANITIZE)}")
    run("cmake", "--build", "build")
    return "build/collect"


@pytest.mark.parametrize("build", [by_pkg_config, by_cmake])
def test_example_gives_the_profile_of_a_recording(prefix, client, build):
    recording = Recording()
    bias = recording.load("program")
    rows = map(str.split, Path(random_profile("program", 1, count=300)).read_text().splitlines())
    branches = [(bias + int(row[1], 16), bias + int(row[2], 16)) for row in rows]
    branches += [(branches[0][0], 0x7f0000001000), (0xffffffff81000000, branches[0][1])] * 10
    rng, stacks = random.Random(1), b""
    for _ in range(200):
        stack = [(*branch, rng.choice([MISPREDICTED, PREDICTED]))
                 for branch in rng.sample(branches, rng.randint(1, 32))]
        recording.sample(branches=stack)
        stacks += b"".join(u64(*entry) for entry in stack).ljust(32 * 24, b"\0")
    offset, address, _ = text_segments("program")[1][0]
    run(build(prefix), "program", f"{bias + address & -4096:x}", f"{offset & -4096:x}", "out",
        input=stacks, text=False)
    assert Path("out").read_text() == converted("-p", recording.save())


@pytest.mark.parametrize("kind", ["preagg", "fdata", "yaml"])
def test_convert(client, kind):
    Path("input").write_text(converted("-p", "input", f"--profile-format={kind}"))
    assert client("convert") == converted("-p", "input", "-p", "input", "-w", "expected.yaml")
    assert Path("out.yaml").read_text() == Path("expected.yaml").read_text()


@pytest.mark.parametrize("with_traces", [True, False])
def test_counted_traces_and_samples(client, with_traces):
    text = Path(random_profile("program", 2, count=200)).read_text()
    rows = [[int(word, 16) for word in line.split()[1:4]] for line in text.splitlines()]
    traces, text = b"", ""
    for source, target, end in rows * with_traces:
        traces += u64(BIAS + source, BIAS + target, BIAS + end, 5, 0)
        traces += u64(BIAS + source, BIAS + target, 0, 3, 2)
        text += f"T {source:x} {target:x} {end:x} 5\nB {source:x} {target:x} 3 2\n"
    Path("traces").write_bytes(traces)
    Path("samples").write_bytes(b"".join(struct.pack("<QQ", BIAS + row[0], 4) for row in rows))
    Path("input").write_text(text or "".join(f"S {row[0]:x} 4\n" for row in rows))
    assert ("800 plain samples are left out" in client("add_counted")) == with_traces
    assert Path("out.fdata").read_text() == converted("-p", "input")


@pytest.mark.parametrize("kind", ["preagg", "fdata", "yaml"])
def test_merge(client, kind):
    Path("input").write_text(converted("-p", "input", f"--profile-format={kind}"))
    expected = hotweld("merge", "input", "--weighted-input=3,input").stdout
    assert client("merge") == Path("out").read_text() == expected


def test_remap(client):
    shapes("rebuilt", "-O1")
    client("remap")
    remap = ["remap", "rebuilt", "-o", "-", "-p"]
    expected = hotweld(*remap, "input", "--old-binary=program").stdout
    assert Path("from-binary").read_text() == expected
    assert Path("from-yaml").read_text() == hotweld(*remap, "old.yaml").stdout
    assert not Path("stale").exists()


def test_calls_that_fail(client):
    client("misuse")
    assert Path("out").read_text() == converted("-p", "input")


def test_options_from_older_and_newer_headers(prefix, client):
    assert client("other_headers").split() == pkg_config(prefix, "--modversion")


def test_jobs_side_by_side(client):
    client("side_by_side")
    expected = converted("-p", "input", "--profile-format=yaml")
    assert all(Path(name).read_text() == expected for name in "0123")


def test_profiles_by_source_line(client):
    exhaustive_profile(compile_program("program", PROGRAMS / "guided.c", "-g"), "input")
    client("by_source")
    for kind in ("llvm", "gcc", "pprof"):
        hotweld("convert", "program", "-p", "input", "-o", "out", f"--profile-format={kind}",
                "--gcov-version=3")
        assert Path(kind).read_bytes() == Path("out").read_bytes()


def test_optimize(client):
    recording = Recording()
    bias = recording.load("program")
    rows = map(str.split, Path(random_profile("program", 1, count=30)).read_text().splitlines())
    recording.sample(branches=[(bias + int(row[1], 16), bias + int(row[2], 16)) for row in rows])
    recording.save()
    assert client("optimize").splitlines() == ["program 1.00 1", f"{Path.cwd()}/program 1.00 1"]
    for made, flags in [("from-job", "-o"), ("from-files", "out.fdata -o"),
                        ("order", "--function-order")]:
        hotweld("optimize", "program", "-p", "input", *flags.split(), "expected")
        assert Path(made).read_bytes() == Path("expected").read_bytes(), made
    assert Path("out.fdata").read_text() == converted("-p", "input")
    assert Path(f"fast{Path.cwd()}/program").exists()


def test_infer_report_and_overlap(client):
    rows = map(str.split, Path(random_profile("program", 3, count=99)).read_text().splitlines())
    Path("samples").write_text("".join(f"S {row[1]} 4\n" for row in rows))
    overlap, report = client("examine").split("\n", 1)
    assert report == hotweld("report", "program", "-p", "samples", "--json", "--top=3").stdout
    assert Path("inferred").read_text() == converted("-p", "samples", "--infer")
    assert overlap == hotweld("diff", "--binary=program", "input", "inferred").stdout.split()[1]
