"""Other tables of addresses follow the code: for unwinding, for dladdr, and of pseudo probes."""
import re
from pathlib import Path

import pytest

from debuggers import crash_in_gdb, debuggee, weld
from elffile import Elf
from harness import PROGRAMS, compile_program, hotweld, run, symbols
from profiles import probes


def test_debug_frame():
    program = debuggee("-fno-asynchronous-unwind-tables")
    assert crash_in_gdb(weld(program)) == crash_in_gdb(program)


def depths(program, flag, pattern):
    """The distance of the frame from the stack pointer, wherever a row begins."""
    rows = re.findall(pattern, run("readelf", flag, program).stdout, re.M)
    return {int(at, 16): int(depth) for at, depth in rows}


def sframe_rows(program):
    return depths(program, "--sframe", r"^ +(\w{16}) +sp\+(\d+)")


def eh_frame_rows(program):
    return depths(program, "--debug-dump=frames-interp", r"^(\w{16}) rsp\+(\d+)")


def test_sframe():
    program = compile_program("before", PROGRAMS / "calculator.c", "-Wa,--gsframe")
    file = Elf(weld(program, seed=1))
    rows, hot = sframe_rows("welded"), file.sections[".text"]
    assert sframe_rows(program).items() < rows.items()
    expected = {at: depth for at, depth in eh_frame_rows("welded").items()
                if hot.address <= at < hot.address + hot.size}
    moved = {at: depth for at, depth in rows.items() if at >= hot.address}
    assert len(moved) > 10 and expected.items() <= moved.items()
    segment, = (segment for segment in file.segments if segment.type == 0x6474e554)
    assert (segment.address, segment.size) == (file.sections[".sframe"].address,
                                               file.sections[".sframe"].size)


LIBRARY = r"""
    #define _GNU_SOURCE
    #include <dlfcn.h>
    #include <stdio.h>
    __attribute__((noipa)) static void name_caller(void) {
        Dl_info info;
        dladdr(__builtin_return_address(0), &info);
        puts(info.dli_sname ?: "nameless");
    }
    int exported(int round) {
        name_caller();
        if (round == 3)
            name_caller();
        return round;
    }"""

CLIENT = r"""
    #define _GNU_SOURCE
    #include <dlfcn.h>
    #include <stdio.h>
    int exported(int);
    int main(void) {
        Dl_info info;
        for (int i = 0; i < 5; i++)
            exported(i);
        dladdr(exported, &info);
        printf("%d %d\n", dlsym(RTLD_DEFAULT, "exported") == exported, info.dli_saddr == exported);
    }"""


@pytest.mark.parametrize("compiler, flags", [
    ("gcc", []), ("gcc", ["-Wl,-q", "-fuse-ld=lld", "-Wl,--version-script=versions"]),
    ("musl-gcc", ["-Wl,--hash-style=gnu"]),
], ids=str)
def test_dladdr_names_both_places_and_pointers_stay_equal(compiler, flags):
    Path("library.c").write_text(LIBRARY)
    Path("client.c").write_text(CLIENT)
    Path("versions").write_text("ONE { global: exported; local: *; };")
    compile_program("before.so", "library.c", "-shared", "-fPIC", *flags, compiler=compiler,
                    relocations=False)
    Path("p").write_text("0 [unknown] 0 1 exported 0 0 99\n")
    hotweld("optimize", "before.so", "-p", "p", "-o", "welded.so")
    assert "exported.org.0" in symbols("welded.so")
    assert run("nm", "-D", "welded.so").stdout.count("exported") == 1
    for reader in ("readelf", "llvm-readelf-22"):
        assert run(reader, "-a", "welded.so").stderr == ""
    for tool in (["cp"], ["objcopy", "--strip-all"], ["llvm-objcopy-22", "--strip-all"]):
        run(*tool, "welded.so", "libused.so")
        compile_program("client", "client.c", "-L.", "-lused", "-Wl,-rpath,$ORIGIN",
                        compiler=compiler)
        assert run("./client").stdout == "exported\n" * 6 + "1 1\n"


def test_pseudo_probes():
    def record(program):
        data = f"{program}.data"
        hotweld("record", "--method=emulate", "--rate=500", "-o", data, "--", f"./{program}")
        run("llvm-profgen-22", "--binary", program, "--perfdata", data, "--format=text",
            "--output", f"{program}.prof")
        return ["-p", data]

    program = compile_program("before", PROGRAMS / "guided.c", "-g", "-fpseudo-probe-for-profiling",
                              "-fuse-ld=lld", "-mllvm", "-enable-fs-discriminator",
                              compiler="clang-22")
    hotweld("optimize", program, *record(program), "-o", "welded")
    profile = record("welded")
    said = run("llvm-profdata-22", "overlap", "--sample", "before.prof", "welded.prof").stdout
    assert float(re.search(r"Whole program profile similarity: ([\d.]+)", said)[1]) > 90

    as_yaml = ["--profile-write-pseudo-probes", "-w"]
    hotweld("convert", "welded", *profile, "-o", "translated", *as_yaml, "ours")
    hotweld("convert", program, "-p", "translated", *as_yaml, "expected")
    run("perf2bolt-22", "welded", *profile, "-o", "/dev/null", *as_yaml, "theirs")
    ours, expected, theirs = (probes(Path(name).read_text())["work"]
                              for name in ("ours", "expected", "theirs"))
    assert (ours[0], set(ours[1])) == (theirs[0], set(theirs[1]))
    assert ours[0] == expected[0] and len(ours[1]) > 5
    listed = {probe[0] for probe in ours[1]}
    assert ours[1] == [probe for probe in expected[1] if probe[0] in listed]
