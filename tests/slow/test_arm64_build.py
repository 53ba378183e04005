"""The build of `make deb-arm64`, under qemu: it must do just what the host's build does."""
from pathlib import Path

import pytest
from every_job import COMMANDS, make_inputs
from harness import HOTWELD, ROOT, run

ARM64 = ROOT / "build" / "arm64"
QEMU = ["qemu-aarch64", "-cpu", "neoverse-n1", "-L", ARM64 / "sysroot"]
NEED_THE_KERNEL = {"burst", "emulated_strings", "emulator"}  # for process_vm_readv or ptrace
UNITS = sorted({path.stem for path in ROOT.glob("tests/unit/*.c")} - NEED_THE_KERNEL)
MORE_COMMANDS = [
    "merge --normalize a.fdata b.fdata",
    "convert program -p perf.data --ba",
    "convert program -p perf.data --profile-format=llvm",
    "convert program -p perf.data --profile-format=gcc",
    "convert program -p perf.data --profile-format=pprof",
    "optimize program --shuffle 1",
    "instrument program",
]


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = make_inputs(tmp_path_factory.mktemp("arm64"))
    run(HOTWELD, "merge", *["a.fdata"] * 3, "-o", "b.fdata", cwd=folder)
    return folder


@pytest.mark.parametrize("name", UNITS)
def test_unit(name):
    assert "PASSED" in run(*QEMU, ARM64 / "tests" / f"unit-{name}", timeout=1800).stderr


@pytest.mark.parametrize("command", COMMANDS + MORE_COMMANDS, ids=lambda command: command[:50])
def test_same_bytes(inputs, command):
    outputs = []
    for program in [HOTWELD], [*QEMU, ARM64 / "hotweld"]:
        run(*program, *command.split(), *["-o"] * (not command.endswith("--html")),
            Path("out").absolute(), cwd=inputs, timeout=600)
        outputs.append(Path("out").read_bytes())
    assert outputs[0] and outputs[0] == outputs[1]


def test_the_package():
    deb, = ROOT.glob("build/hotweld_*_arm64.deb")
    fields = run("dpkg-deb", "-f", deb, "Architecture", "Depends").stdout
    assert "Architecture: arm64" in fields and "libzydis" in fields and "libc6 (>=" in fields
    run("dpkg-deb", "-x", deb, "root")
    version = run(*QEMU, "root/usr/bin/hotweld", "--version").stdout
    assert version == run(HOTWELD, "--version").stdout
    assert Path("root/usr/share/man/man1/hotweld.1").stat().st_size
