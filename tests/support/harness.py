"""What the scenario tests share: the program under test, the oracle, and programs to profile."""
import os
import re
import struct
import subprocess
from pathlib import Path

import memo
from elffile import STT_FILE, STT_SECTION, Elf

ROOT = Path(__file__).resolve().parents[2]
PROGRAMS = ROOT / "tests" / "programs"
BUILD = ROOT / os.environ.get("HOTWELD_BUILD", "build")
HOTWELD = BUILD / "hotweld"
SANITIZED = "-fsanitize" in (BUILD / "build.ninja").read_text()
EMULATED = BUILD.name == "emulated"

BAD_DATA, BAD_USAGE, SYSTEM, THRESHOLD = 1, 2, 3, 4

# A sanitizer's report must not pass for one of hotweld's own exit statuses.
for tool in ("ASAN", "UBSAN", "TSAN", "LSAN"):
    os.environ.setdefault(f"{tool}_OPTIONS", "exitcode=99")


def run(*command, status=0, timeout=120, text=True, pure=False, **options):
    """Runs a command and checks its exit status, unless that is None.

    A `pure` one, like a compiler, does not run twice on the same files: see memo.py.
    """
    def execute():
        return subprocess.run(words, capture_output=True, timeout=timeout, **options)

    words = [str(word) for word in command]
    options["text"] = text
    if text:
        options["errors"] = "surrogateescape"
    pure = pure or memo.TOOLS.fullmatch(words[0])
    done = memo.remembered(execute, words, options) if pure else execute()
    assert status is None or done.returncode == status, (command, done.returncode, done.stderr)
    return done


def seeds(count):
    """For a test of many short runs. A sanitizer or qemu takes far longer to start than those, and
    gets a part of them."""
    return range(1, (count + 3) // 4 + 1 if SANITIZED or EMULATED else count + 1)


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
    elf = Elf(binary)
    if ".symtab" not in elf.sections:
        return {}
    names = elf.contents(".strtab")
    rows = ((os.fsdecode(names[name:names.index(0, name)]), size, address) for
            name, info, _, section, address, size in
            struct.iter_unpack("<IBBHQQ", elf.contents(".symtab"))
            if section and info & 15 not in (STT_SECTION, STT_FILE))
    return {name: address for name, _, address in sorted(rows) if not re.match(r"\$[dx]", name)}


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
