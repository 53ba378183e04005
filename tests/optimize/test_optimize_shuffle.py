"""Programs must behave as before under any layout, and so under random ones."""
import re
from pathlib import Path

import pytest

from harness import PROGRAMS, compile_program, hotweld, run

C = PROGRAMS / "c_features.c"
CXX = PROGRAMS / "exceptions.cpp"
OLD_CXX = ["-std=c++14", "-w"]
FIXED = ["-fno-pie", "-no-pie"]


def shuffle(binary, seed, out="shuffled"):
    """Returns the output, and the number of functions that moved."""
    said = hotweld("optimize", binary, "--shuffle", seed, "-o", out).stderr
    return Path(out).absolute(), int(re.search(r"hot bytes of (\d+) functions", said)[1])


def check_layouts(binary, seeds):
    expected = run(binary.absolute(), pure=True).stdout
    for seed in seeds:
        shuffled, moved = shuffle(binary, seed)
        assert moved >= 8
        assert run(shuffled, pure=True).stdout == expected, seed
    for strip in ("strip", "llvm-strip-22"):
        assert run(strip, shuffled, "-o", "bare").stderr == ""
        assert run("./bare", pure=True).stdout == expected, strip
    return expected


def check_program(compiler, source, flags, seeds):
    """Links it with symbols and relocations, and with neither."""
    run(compiler, "-O2", "-c", source, *flags, "-o", "program.o")
    stripped, full = (compile_program(name, "program.o", *flags, *extra, compiler=compiler,
                                      relocations=not extra)
                      for name, extra in (("stripped", ["-s"]), ("full", [])))
    check_layouts(stripped, [seed + 100 for seed in seeds])
    return check_layouts(full, seeds)


@pytest.mark.parametrize("compiler, flags", [
    ("gcc", ["-O0"]),
    ("gcc", ["-O1", *FIXED, "-fuse-ld=gold"]),
    ("gcc", ["-O2", "-fcf-protection", "-Wl,-z,ibtplt", "-fexceptions", "-rdynamic"]),
    ("gcc", ["-O3", *FIXED, "-fcf-protection", "-fno-plt", "-Wl,-z,noseparate-code"]),
    ("gcc", ["-Os", "-fPIC", "-Wl,-z,pack-relative-relocs"]),
    ("gcc", ["-O2", "-mcmodel=large", "-fPIC", "-Wl,--build-id=none"]),
    ("clang-22", ["-O0", *FIXED]),
    ("clang-22", ["-O2", "-fuse-ld=lld", "-fexceptions", "-fcf-protection"]),
    ("clang-22", ["-O3", *FIXED, "-fPIC", "-fuse-ld=lld", "-march=native"]),
], ids=lambda value: value if isinstance(value, str) else " ".join(value))
def test_c(compiler, flags):
    said = check_program(compiler, C, flags, [1, 2, 3])
    assert "frames: 6\n" in said and "cancelled: 1\n" in said and "stepped: 1; lost: 0\n" in said


@pytest.mark.parametrize("compiler, flags", [
    ("g++", ["-O0", *FIXED]),
    ("g++", ["-O2"]),
    ("clang++-22", ["-O2", "-stdlib=libc++", "-fuse-ld=lld"]),
    ("clang++-22", ["-Os", "-stdlib=libc++", *FIXED]),
    ("clang++-22", ["-O2", "-fbasic-block-sections=all"]),
], ids=lambda value: value if isinstance(value, str) else " ".join(value))
def test_exceptions(compiler, flags):
    assert check_program(compiler, CXX, OLD_CXX + flags, [1, 2, 3]).endswith("terminated\n")


@pytest.mark.parametrize("compiler, source, flags", [
    ("gcc", C, ["-static"]),
    ("clang-22", C, ["-static", "-fuse-ld=lld"]),
    ("gcc", C, ["-static", "-fuse-ld=lld", "-Wl,--build-id=none"]),
    ("g++", CXX, [*OLD_CXX, "-static-pie"]),
    ("g++", CXX, [*OLD_CXX, "-static"]),
], ids=["c", "lld", "no room for headers", "c++ pie", "c++"])
def test_static_programs_with_their_libraries(compiler, source, flags):
    check_program(compiler, source, flags, [1])


def test_rust_panics():
    run("/usr/bin/rustc", "-O", PROGRAMS / "panics.rs", "-o", "program", "-Clink-arg=-Wl,-q",
        "-Cprefer-dynamic")
    said = check_layouts(Path("program"), [1, 2, 3])
    assert "panicked\ndropped 5\ndropped 6\n" in said


@pytest.mark.parametrize("program_flags, library_flags", [([], []), (FIXED, ["-fuse-ld=gold"])])
def test_pointers_stay_equal_across_shared_objects(program_flags, library_flags):
    Path("main.c").write_text("""
        #include <dlfcn.h>
        unsigned thrice(unsigned), work(unsigned);
        int library_main(int, char **);
        int main(int argc, char **argv) {
            unsigned (*volatile own)(unsigned) = thrice;
            return own != dlsym(0, "thrice") || own(1) != 3 || library_main(argc, argv);
        }""")
    library = compile_program("input.so", C, "-shared", "-fPIC", "-Dmain=library_main",
                              "-Wl,-soname,libfeatures.so", *library_flags)
    compile_program("program", "main.c", library, "-Wl,-rpath,$ORIGIN", *program_flags)
    Path("libfeatures.so").write_bytes(library.read_bytes())
    expected = run("./program", pure=True).stdout
    for seed in range(1, 5):
        shuffle(library, seed, "libfeatures.so")
        assert run("./program", pure=True).stdout == expected
    run("strip", "libfeatures.so")
    assert run("./program", pure=True).stdout == expected
