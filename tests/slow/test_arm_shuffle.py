"""Many builds of the test programs for AArch64, under random layouts and with counters."""
import re
from pathlib import Path

import pytest

from arm import COMPILERS, FAR, GCC, GXX, PROTECTED, QEMU, check_layouts, check_program, for_arm
from counting import entries, instrument
from harness import PROGRAMS, compile_program, hotweld, run, symbols

FIXED = ["-fno-pie", "-no-pie"]
PROTECTION = pytest.mark.parametrize("protection", [[], [PROTECTED]], ids=["plain", "protected"])


def check(compiler, source, flags):
    said = check_program(compiler, PROGRAMS / source, flags, [1, 2])
    assert run(*QEMU, instrument("full")).stdout == said
    assert entries("counts")["main"] == 1
    return said


@PROTECTION
@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize("flags", [
    ["-O0"],
    ["-O1", *FIXED],
    ["-O2", "-static"],
    ["-O3", "-fPIC", "-fno-plt", "-march=armv9-a", "-Wl,-z,now"],
    ["-Os", "-mcmodel=tiny", "-mno-outline-atomics", "-Wl,-z,max-page-size=4096"],
    ["-O2", "-mcmodel=large", *FIXED],
], ids=" ".join)
def test_c(compiler, flags, protection):
    said = check(compiler, "c_features.c", flags + protection + ["-fasynchronous-unwind-tables"])
    assert "frames: 6\n" in said and "cancelled: 1\n" in said


@PROTECTION
@pytest.mark.parametrize("compiler, flags", [
    (GXX, ["-O0", *FIXED]),
    (GXX, ["-O2", "-freorder-blocks-and-partition", "-mbranch-protection=pac-ret+leaf+b-key"]),
    (GXX, ["-O2", "-static"]),
    (GXX, ["-O3", "-static-pie"]),
    ("clang++-22", ["-O2", "-fuse-ld=lld", "-Wl,-z,pack-relative-relocs"]),
    ("clang++-22", ["-Oz", "-fuse-ld=lld", "-static"]),
], ids=lambda value: value if isinstance(value, str) else " ".join(value))
def test_exceptions(compiler, flags, protection):
    said = check(compiler, "exceptions.cpp", ["-std=c++14", *flags, *protection])
    assert said.endswith("terminated\n")


@PROTECTION
@pytest.mark.parametrize("compiler, source, flags", [
    (GCC, "c_features.c", ["-O2", "-static"]),
    ("clang-22", "c_features.c", ["-Os", "-fuse-ld=lld"]),
    (GXX, "exceptions.cpp", ["-std=c++14", "-O2", "-freorder-blocks-and-partition"]),
    ("clang++-22", "exceptions.cpp", ["-std=c++14", "-O0", "-fuse-ld=lld", "-static"]),
], ids=lambda value: value if isinstance(value, str) else " ".join(value))
def test_far_from_the_new_code(compiler, source, flags, protection):
    Path("far.s").write_text(FAR)
    run(GCC, "-c", "far.s")
    said = check_program(compiler, PROGRAMS / source,
                         [*flags, *protection, "far.o", "-fasynchronous-unwind-tables"], [1, 2])
    assert run(*QEMU, instrument("full")).stdout == said


@pytest.mark.parametrize("linker, link", [("bfd", "-pie"), ("lld", "-pie"), ("lld", "-static")])
def test_text_of_over_128_mib(linker, link):
    """A gap parts the program from the PLT, which only GNU ld puts first, or from the libraries."""
    Path("gap.s").write_text(FAR.replace(".bss; .zero 200", ".text; .balign 4; .zero 66"))
    run(GCC, "-c", "gap.s")
    inputs = [PROGRAMS / "exceptions.cpp", "gap.o", "gap.o"]
    program = compile_program("program", *inputs[::-1 if linker == "bfd" else 1], link, "-w",
                              "-std=c++14", f"-fuse-ld={linker}", *for_arm("clang"),
                              compiler="clang++-22", relocations=False)
    assert re.search("_veneer|Thunk_", run("nm", program).stdout)
    expected = check_layouts(program, [1, 2])
    assert run(*QEMU, instrument(program)).stdout == expected
    hotweld("optimize", program, "-p", "counts", "-o", "fast")
    assert run(*QEMU, "fast").stdout == expected and "main.org.0" in symbols("fast")


def test_gold():
    assert "frames: 6\n" in check(GCC, "c_features.c", ["-fuse-ld=gold"])
