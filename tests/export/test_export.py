"""Profiles by source line: what they say, and that compilers and pprof take them."""
import gzip
import re
import shutil
import struct
from pathlib import Path

import pytest
from harness import BAD_USAGE, PROGRAMS, compile_program, hotweld, refusal, run, symbols
from synthetic import exhaustive_profile, shapes

SOURCE = PROGRAMS / "guided.c"
PPROF = Path("/usr/share/gocode/src/github.com/google/pprof/proto")
BY_LINES = ["-g", "-fdebug-info-for-profiling"]
BY_PROBES = ["-g", "-fpseudo-probe-for-profiling", "-fuse-ld=lld"]
BUILDS = {"lines": ("clang-22", BY_LINES), "probes": ("clang-22", BY_PROBES),
          "gcc": ("gcc", ["-g"])}


def line_of(words):
    return next(number for number, line in enumerate(SOURCE.read_text().splitlines(), 1)
                if words in line)


def record(program):
    hotweld("record", "--method=emulate", "--rate=500", "-o", f"{program}.data", "--", program)
    return f"{program}.data"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """Each build has its recording beside it."""
    folder = tmp_path_factory.mktemp("export")
    for name, (compiler, flags) in BUILDS.items():
        record(compile_program(folder / name, SOURCE, *flags, compiler=compiler))
    return folder


def export(binary, kind, *flags, profile=None, out="out"):
    hotweld("convert", binary, "-p", profile or f"{binary}.data", "-o", out,
            f"--profile-format={kind}", *flags)
    return Path(out)


def similarity(first, second):
    said = run("llvm-profdata-22", "overlap", "--sample", first, second).stdout
    return float(re.search(r"Whole program profile similarity: ([\d.]+)", said)[1]) / 100


def work_line(profile, words):
    """The count of a line of `work`, and its call targets."""
    body = re.search(r"^work:.*\n((?: .*\n)*)", profile.read_text(), re.M)[1]
    offset = line_of(words) - line_of("long work(")
    rows = re.findall(rf"^ {offset}(?:\.\d+)?: (\d+)(.*)", body, re.M)
    targets = {name: int(count) for _, rest in rows
               for name, count in re.findall(r"(\w+):(\d+)", rest)}
    return max(int(count) for count, _ in rows), targets


def assert_true_to_the_program(profile):
    turns, targets = work_line(profile, "// indirect")
    assert work_line(profile, "// quarter")[0] / turns == pytest.approx(1 / 4, abs=0.05)
    assert work_line(profile, "// cold")[0] == 0
    assert targets["seldom"] / targets["common"] == pytest.approx(1 / 7, abs=0.04)
    assert re.search(r"^ [\d.]+: scramble:[1-9]", profile.read_text(), re.M)


@pytest.mark.parametrize("build", ["lines", "probes"])
def test_llvm_profile_is_llvm_profgens(built, build):
    run("llvm-profgen-22", "--binary", built / build, "--perfdata", built / f"{build}.data",
        "--format=text", "--output", "theirs")
    # A burst may end just inside a function. The peer then calls it cold, although it has run.
    theirs = re.sub(r"(?m)^\w+:0:0\n( .*\n)*", "", Path("theirs").read_text())
    assert export(built / build, "llvm").read_text() == theirs != ""


@pytest.mark.parametrize("flags", [["-gdwarf-4"], ["-gsplit-dwarf"], ["-gz"], ["-gdwarf64"],
                                   ["-flto", "-fuse-ld=lld"]], ids=" ".join)
def test_any_form_of_dwarf_gives_the_same(built, flags):
    compile_program("other", SOURCE, *BY_LINES, *flags, compiler="clang-22")
    profile = export("other", "llvm", profile=exhaustive_profile("other"))
    assert work_line(profile, "// quarter")[0] > 0
    assert re.search(r"^ [\d.]+: scramble:[1-9]\d*\n  2: [1-9]", profile.read_text(), re.M)


@pytest.mark.parametrize("kind", ["preagg", "fdata", "yaml"])
def test_every_kind_of_profile_gives_the_same(built, kind):
    given = export(built / "lines", kind, out="given")
    assert_true_to_the_program(export(built / "lines", "llvm", profile=given))
    assert similarity(export(built / "lines", "llvm", out="direct"), "out") > 0.9


def test_plain_samples_are_inferred_for_compilers_and_kept_for_pprof(built):
    samples = export(built / "lines", "fdata", "--ba", out="samples")
    total = sum(int(line.split()[-1]) for line in samples.read_text().splitlines()[1:])
    for given, flags in ((samples, []), (None, ["--ba"])):
        profile = export(built / "lines", "llvm", *flags, profile=given)
        assert work_line(profile, "// indirect")[0] > 10 * work_line(profile, "// cold")[0]
        pprof = decode_pprof(export(built / "lines", "pprof", *flags, profile=given))
        assert sum(values[0] for _, values in pprof) == total > 0


@pytest.mark.parametrize("build", ["lines", "probes"])
def test_profile_of_an_optimized_binary_describes_its_input(built, build):
    hotweld("optimize", built / build, "-p", built / f"{build}.data", "-o", "fast")
    assert "work.org.0" in run("nm", "fast").stdout
    recording, direct = record("./fast"), export(built / build, "llvm", out="direct")
    for named in ("fast", built / build):
        profile = export(named, "llvm", profile=recording)
        assert similarity(direct, profile) > 0.9
        if build == "lines":
            assert_true_to_the_program(profile)


@pytest.mark.parametrize("build", ["lines", "probes"])
def test_clang_uses_the_profile(built, build):
    said = run("clang-22", "-O2", *BUILDS[build][1][:2], "-S", "-emit-llvm", SOURCE, "-o", "-",
               f"-fprofile-sample-use={export(built / build, 'llvm')}", "-Rpass-analysis=sample")
    assert re.search(rf"guided.c:{line_of('// quarter')}:\d+: remark: Applied [1-9]", said.stderr)
    assert "warning" not in said.stderr
    assert re.search(r"icmp eq ptr %\w+, @common", said.stdout), "the indirect call is promoted"


def test_rustc_uses_the_profile():
    Path("step.rs").write_text("""#![no_std]
        #[no_mangle]
        pub fn step(state: u64) -> u64 {
            state.wrapping_mul(5) ^ state >> 3
        }""")
    rustc = ["env", "RUSTC_BOOTSTRAP=1", "rustc", "-O", "-g", "--crate-type=lib", "step.rs"]
    run(*rustc, "--emit=obj")
    compile_program("rust", "step.o", "-shared", "-nostdlib")
    profile = export("rust", "llvm", profile=exhaustive_profile("rust"))
    said = run(*rustc, "--emit=obj", f"-Zprofile-sample-use={profile}", "-Cremark=all")
    assert re.search(r"step.rs:4:.*Applied [1-9]", said.stderr)


def test_gcc_uses_the_profile(built):
    run("gcc", "-O2", "-g", "-c", SOURCE, f"-fauto-profile={export(built / 'gcc', 'gcc')}",
        "-fdump-tree-optimized=optimized")
    blocks = re.split(r"<bb \d+> \[count: (\d+)\]", Path("optimized").read_text())
    counts = {words: sum(int(count) for count, text in zip(blocks[1::2], blocks[2::2])
                         if words in text) for words in ("sink =", "steps[")}
    assert counts["sink ="] / counts["steps["] == pytest.approx(1 / 4, abs=0.1)
    assert "== common" in Path("optimized").read_text(), "the indirect call is promoted"


def test_gcov_version_follows_the_compiler(built):
    def version(binary, *flags):
        profile = export(binary, "gcc", *flags, profile=built / "gcc.data")
        return struct.unpack_from("<4I", profile.read_bytes())[1::2]
    Path("gcc").write_bytes(re.sub(rb"(GNU C\d\d) 12", rb"\1 16", (built / "gcc").read_bytes()))
    assert version(built / "gcc") == version("gcc", "--gcov-version=2") == (2, 0xaa000000)
    assert version("gcc") == version(built / "gcc", "--gcov-version=3") == (3, 0xa8000000)
    assert "GCC 16" in refusal("convert", "gcc", "-p", built / "gcc.data", "-o", "out",
                               "--profile-format=gcc", "--gcov-version=4", status=BAD_USAGE)


def decode_pprof(path):
    """Each sample's frames, as (function, file, line) from the innermost on, and its values."""
    text = run("protoc", "-I", PPROF, "--decode=perftools.profiles.Profile", "profile.proto",
               input=gzip.decompress(path.read_bytes()), text=False).stdout.decode()
    strings = re.findall(r'^string_table: "(.*)"', text, re.M)

    def messages(kind):
        return re.findall(rf"^{kind} {{\n(.*?)^}}", text, re.M | re.S)

    def numbers(message, field):
        return [int(number) for number in re.findall(rf"\b{field}: (\d+)", message)] or [0]
    functions = {numbers(item, "id")[0]: (strings[numbers(item, "name")[0]],
                                          Path(strings[numbers(item, "filename")[0]]).name)
                 for item in messages("function")}
    frames = {numbers(item, "id")[0]: [(*functions[numbers(line, "function_id")[0]],
                                        numbers(line, "line")[0])
                                       for line in item.split("line {")[1:]]
              for item in messages("location")}
    return [([frame for place in numbers(item, "location_id") for frame in frames[place]],
             numbers(item, "value")) for item in messages("sample")]


def test_pprof_has_lines_inlined_frames_and_calls(built):
    samples = decode_pprof(export(built / "lines", "pprof"))
    inlined = [("scramble", "guided.c", line_of("// inlined")),
               ("work", "guided.c", line_of("= scramble("))]
    caller = [("work", "guided.c", line_of("// indirect"))]
    calls = {frames[0][0]: values[1] for frames, values in samples if frames[1:] == caller}
    assert calls["seldom"] / calls["common"] == pytest.approx(1 / 7, abs=0.04)
    multiply_and_add = sum(values[0] for frames, values in samples if frames == inlined)
    assert multiply_and_add / sum(calls.values()) == pytest.approx(2, abs=0.3)


@pytest.mark.parametrize("kind", ["llvm", "gcc", "pprof"])
def test_threads_and_debug_files_change_nothing(kind, cxx):
    expected = export(cxx, kind, "--threads=1", profile=f"{cxx}.preagg").read_bytes()
    assert export(cxx, kind, "--threads=4", profile=f"{cxx}.preagg").read_bytes() == expected
    run("objcopy", "--only-keep-debug", cxx, "debug")
    run("strip", "--strip-debug", cxx, "-o", "bare")
    split = export("bare", kind, "--debug-file=debug", profile=f"{cxx}.preagg").read_bytes()
    assert split == expected or kind == "pprof"  # which names the binary


@pytest.fixture(scope="module")
def cxx(tmp_path_factory):
    binary = shapes(tmp_path_factory.mktemp("cxx") / "shapes", "-g")
    exhaustive_profile(binary, f"{binary}.preagg")
    return binary


def test_all_writes_a_file_for_each_object_with_lines(built):
    hotweld("convert", "--all", "-p", built / "lines.data", "-o", "all", "--profile-format=llvm")
    assert Path("all/lines.prof").read_text() == export(built / "lines", "llvm").read_text()


@pytest.mark.parametrize("kind, flag", [("llvm", "-fdebug-info-for-profiling"), ("gcc", "-g"),
                                        ("pprof", "-g")])
def test_a_binary_without_lines_is_refused(built, kind, flag):
    run("strip", "--strip-debug", built / "lines", "-o", "lines")
    Path("out").write_text("kept")
    assert flag in refusal("convert", "lines", "-p", built / "lines.data", "-o", "out",
                           f"--profile-format={kind}")
    assert Path("out").read_text() == "kept"


def test_lines_do_not_stand_in_for_lost_probes(built):
    run("objcopy", "-R", ".pseudo_probe*", built / "probes", "probes")
    assert "lost their sections" in refusal("convert", "probes", "-p", built / "probes.data",
                                            "-o", "out", "--profile-format=llvm")
    shutil.copy(built / "probes", "debug")
    assert "!CFGChecksum" in export("probes", "llvm", "--debug-file=debug",
                                    profile=built / "probes.data").read_text()


def test_the_share_without_lines_is_told():
    Path("bare.c").write_text("int bare(void) { return 1; }")
    Path("main.c").write_text("int main(void) { return 1; }")
    run("gcc", "-O2", "-c", "bare.c")
    compile_program("mixed", "main.c", "bare.o", "-g")
    at = dict(re.findall(r"(\w+) T (\w+)", run("nm", "mixed").stdout))
    Path("in").write_text("".join(f"F {address} {address} {1 if name == 'bare' else 3}\n"
                                  for address, name in at.items() if name in ("bare", "main")))
    said = hotweld("convert", "mixed", "-p", "in", "-o", "out", "--profile-format=llvm",
                   "--allow-empty").stderr
    assert "25.0% of the profile has no line" in said


def test_gcc_takes_neither_a_rare_part_of_a_line_nor_a_split_function_amiss():
    Path("split.c").write_text("""volatile long rare, usual; int printf(const char *, ...);
        #define SAY printf("%ld %ld", usual, usual)
        void split(long n) {
            if (n % 4) return;
            usual = n;
            while (usual < 0) SAY, SAY, SAY;
        }
        int main(int argc, char **argv) {
            for (long n = argc; n <= 1000; n++) {
                split(n);
                if (n % 100 == 0) rare = n;
            }
        }""")
    program = compile_program("split", "split.c", "-g")
    assert "split.part.0" in symbols(program)
    hotweld("instrument", program, "-o", "counting", "--counts", Path("counts").absolute())
    run("./counting")
    run("gcc", "-O2", "-c", "split.c", f"-fauto-profile={export(program, 'gcc', profile='counts')}",
        "-fdump-ipa-afdo=annotated")
    blocks = re.findall(r"(?s)\[count: (\d+)\]:(.*?)\n\n", Path("annotated").read_text())
    for variable, expected in (("rare", 10), ("usual", 250)):
        assert [int(count) for count, text in blocks if f"{variable} =" in text] == [expected]
