"""What the scenario tests share: the program under test, the oracle, and programs to profile."""
import os
import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PROGRAMS = ROOT / "tests" / "programs"
BUILD = ROOT / os.environ.get("HOTWELD_BUILD", "build")
HOTWELD = BUILD / "hotweld"
SANITIZED = "-fsanitize" in (BUILD / "build.ninja").read_text()

BAD_DATA, BAD_USAGE, SYSTEM, THRESHOLD = 1, 2, 3, 4

# A sanitizer's report must not pass for one of hotweld's own exit statuses.
for tool in ("ASAN", "UBSAN", "TSAN", "LSAN"):
    os.environ.setdefault(f"{tool}_OPTIONS", "exitcode=99")


def run(*command, status=0, timeout=120, text=True, **options):
    """Runs a command and checks its exit status, unless that is None."""
    if text:
        options["errors"] = "surrogateescape"
    done = subprocess.run([str(word) for word in command], capture_output=True, timeout=timeout,
                          text=text, **options)
    assert status is None or done.returncode == status, (command, done.returncode, done.stderr)
    return done


def hotweld(*arguments, **options):
    return run(HOTWELD, *arguments, **options)


def refusal(*arguments, status=BAD_DATA, **options):
    """Runs hotweld, which must fail, and returns its message."""
    return hotweld(*arguments, status=status, **options).stderr


def perf2bolt(binary, profile, out, *flags):
    """Runs the oracle in the mode in which llvm-bolt sees a binary."""
    kind = [] if Path(profile).read_bytes()[:7] == b"PERFILE" else ["--pa"]
    return run("perf2bolt-22", binary, "-p", profile, "-o", out, "--strict=0", "--allow-stripped",
               *kind, *flags)


def lines(path):
    """The lines of an fdata file, in an order that does not depend on its writer."""
    return sorted(Path(path).read_text(errors="surrogateescape").splitlines())


def symbols(binary):
    """Maps each defined symbol's name to its address."""
    rows = (line.split(" ", 2) for line in
            run("llvm-nm-22", "--defined-only", binary).stdout.splitlines())
    return {name: int(address, 16) for address, _, name in rows}


def build_id(binary):
    """As bytes, or None."""
    found = re.search(r"Build ID: (\w+)", run("readelf", "-n", binary).stdout)
    return found and bytes.fromhex(found[1])


def compile_program(out, *sources_and_flags, compiler="gcc", relocations=True):
    """Builds an optimized program with a build-id; later flags override these."""
    run(compiler, "-O2", "-Wl,--build-id=sha1", *["-Wl,-q"] * relocations, *sources_and_flags,
        "-o", out)
    return Path(out)


def assemble(out, source, *flags, compiler="gcc", relocations=True):
    """Links assembly text into a program that needs no library.

    `func NAME` and `end NAME` enclose a global function; `local NAME` starts a local one.
    """
    path = Path(f"{out}.s")
    path.write_text(r"""
        .macro local name; .type \name, %function; \name:; .endm
        .macro func name; .globl \name; local \name; .endm
        .macro end name; .size \name, . - \name; .endm
        .section .note.GNU-stack, "", %progbits
        .text
        func _start; ret; end _start
    """ + source + "\n")
    return compile_program(out, path, "-nostdlib", "-no-pie", *flags, compiler=compiler,
                           relocations=relocations)
