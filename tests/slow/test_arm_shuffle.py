"""Many builds of the test programs for AArch64, under random layouts and with counters."""
import pytest

from arm import COMPILERS, GCC, GXX, PROTECTED, QEMU, check_program
from counting import entries, instrument
from harness import PROGRAMS, run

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


def test_gold():
    assert "frames: 6\n" in check(GCC, "c_features.c", ["-fuse-ld=gold"])
