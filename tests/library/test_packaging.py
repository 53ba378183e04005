"""hotweld outside its checkout: installed, and as a .deb."""
import os
import re
from pathlib import Path

import pytest
from command_line import COMMANDS, flags_of
from harness import BUILD, HOTWELD, ROOT, SANITIZED, hotweld, run
from installed import install
from loop import is_loop_profile, make_loop

plain_only = pytest.mark.skipif(SANITIZED, reason="it tests the build, not the code")


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    return install(tmp_path_factory.mktemp("packaging"))


def assert_does_the_main_job(prefix):
    make_loop()
    done = run(prefix / "bin/hotweld", "convert", "loop", "-p", "loop.preagg", "-o", "-")
    assert is_loop_profile(done.stdout)
    script = "perf2bolt loop --pa -p loop.preagg -o a >log && merge-fdata-22 a"
    done = run("/bin/sh", "-c", script, env={**os.environ, "PATH": prefix / "libexec/hotweld"})
    assert is_loop_profile(done.stdout)


def test_installation(prefix):
    assert_does_the_main_job(prefix)
    assert os.listdir(prefix / "bin") == ["hotweld"]


@plain_only
def test_make_install_stages_under_destdir():
    run("make", "-C", ROOT, "--assume-old=all", "install", "PREFIX=/opt/some where",
        f"DESTDIR={Path.cwd()}")
    assert_does_the_main_job(Path("opt/some where").resolve())


@plain_only
def test_unpacked_deb():
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", Path("packed").resolve())
    deb, = Path("packed").glob("hotweld_*.deb")
    run("dpkg-deb", "-x", deb, "root")
    assert_does_the_main_job(Path("root/usr").resolve())
    assert "libzydis" in run("dpkg-deb", "-f", deb, "Depends").stdout
    assert {"hotweld.1", "hotweld.h", "hotweld.pc", "libhotweld.so.0", "LICENSE"} <= {
        path.name for path in Path("root").rglob("*")}


def test_the_installed_pages_link_to_installed_files(prefix):
    folder = prefix / "share/doc/hotweld"
    for page in folder / "README.md", *folder.rglob("*.md"):
        for name in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / name).exists(), (page, name)


def test_manual_has_all_of_the_help(prefix):
    done = run("groff", "-man", "-ww", "-Tascii", "-P-cbou", "-rLL=300n",
               prefix / "share/man/man1/hotweld.1")
    assert not done.stderr
    manual = " ".join(done.stdout.split())
    for command in COMMANDS:
        text = re.sub(r"^(usage|flags|example):|`", "", hotweld(command, "--help").stdout,
                      flags=re.M)
        assert " ".join(text.split()) in manual.replace(" Example:", "")
    assert hotweld("--version").stdout.strip() in manual


def completions(prefix, *words):
    script = """source "$1"; shift; COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
                _hotweld "$1" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}" """
    return run("bash", "-c", script, "bash", prefix / "share/bash-completion/completions/hotweld",
               HOTWELD, *words).stdout.split()


def test_completion(prefix):
    assert completions(prefix, "") == [*COMMANDS, "--help", "--version"]
    assert completions(prefix, "con") == ["convert"]
    assert completions(prefix, "convert", "--profile-format", "") == [
        "fdata", "yaml", "preagg", "llvm", "gcc", "pprof"]
    assert completions(prefix, "convert", "--profile-format", "=", "y") == ["yaml"]
    assert completions(prefix, "convert", "-p", "") == []
    assert completions(prefix, "record", "--", "ls", "-") == []
    assert completions(prefix, "nonsense", "-") == []
    for command in COMMANDS:
        offered = {flag.split("=")[0] for flag in completions(prefix, command, "-")}
        assert offered == set(flags_of(command))
