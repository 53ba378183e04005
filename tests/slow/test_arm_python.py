"""Debian's arm64 Python and C library, as shipped, must pass CPython's tests when optimized."""
import re
from pathlib import Path

import pytest

from arm import make_far
from counting import instrument
from harness import ROOT, hotweld, run

LIBRARIES = "lib/aarch64-linux-gnu"
TRAINING = "import json, re; re.findall(r'\\d+', json.dumps([{'n': n} for n in range(3000)]))"
TESTS = """array binascii bisect bool class cmath complex contextlib csv dataclasses dict errno
    format fstring grammar hmac iter list locale memoryview mmap opcodes operator patma pyexpat re
    scope string super sys_settrace thread tuple types with zlib""".split()


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("arm64")
    run(ROOT / "tools/fetch-arm64", folder, "libpython3.11-testsuite", timeout=600)
    return folder


def python(root, folder, *arguments):
    """Runs the interpreter and the libraries that are in `folder`."""
    folder = Path(folder).absolute()
    return run("qemu-aarch64", "-cpu", "neoverse-n1", "-L", root, "-E", f"PYTHONHOME={root}/usr",
               "-E", f"LD_LIBRARY_PATH={folder}", folder / "python3.11", *arguments, timeout=3000)


def check(root, folder):
    # The one that starts another Python would need the kernel to know qemu.
    said = python(root, folder, "-m", "test", "-v", "-i", "test_filename_in_syntaxerror",
                  *(f"test_{name}" for name in TESTS)).stdout
    assert sum(map(int, re.findall(r"^Ran (\d+) tests", said, re.M))) > 2000


@pytest.mark.parametrize("is_far", [False, True], ids=["as shipped", "far"])
def test_by_a_profile(root, is_far):
    files = [root / "usr/bin/python3.11", root / LIBRARIES / "libc.so.6"]
    files = [make_far(file, file.name) if is_far else file for file in files]
    for folder in ("counting", "fast"):
        Path(folder).mkdir()
    for file in files:
        instrument(file, out=f"counting/{file.name}", counts=f"{file.name}.counts")
    python(root, "counting", "-c", TRAINING)
    for file in files:
        hotweld("optimize", file, "-p", f"{file.name}.counts", "-o", f"fast/{file.name}")
    assert "_PyEval_EvalFrameDefault" in run("aarch64-linux-gnu-objdump", "-t", "-j",
                                             ".text", "fast/python3.11").stdout
    check(root, "fast")


def test_at_random(root):
    Path("shuffled").mkdir()
    libraries = ["libc.so.6", "libm.so.6", "libz.so.1", "libexpat.so.1", "libgcc_s.so.1"]
    for file in ["usr/bin/python3.11", f"usr/{LIBRARIES}/libcrypto.so.3",
                 *(f"{LIBRARIES}/{name}" for name in libraries)]:
        hotweld("optimize", root / file, "--shuffle=1", "-o", f"shuffled/{Path(file).name}")
    check(root, "shuffled")
