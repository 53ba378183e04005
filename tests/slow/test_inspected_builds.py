"""Code that a program reads stays, whichever way the program was built."""
import pytest

from arm import GCC
from inspecting import KINDS, check_what_moves


@pytest.mark.parametrize("flags", ["-O2", "-O0", "-O2 -fno-pie -no-pie", "-O2 -fPIC -Wl,--no-relax",
                                   "-O2 -fPIC -shared"])
@pytest.mark.parametrize("compiler",
                         ["gcc", "clang-22", GCC, "clang-22 --target=aarch64-linux-gnu"])
@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
def test_inspected_code_stays(kind, compiler, flags):
    check_what_moves(kind, *compiler.split(), *flags.split())
