"""What debuggers and symbolizers say of a program, without what may differ between two runs."""
import bisect
import os
import re
import subprocess
from pathlib import Path

from harness import PROGRAMS, compile_program, hotweld, run, symbols

os.environ["DEBUGINFOD_URLS"] = ""

C, CXX = PROGRAMS / "debuggee.c", PROGRAMS / "debuggee.cpp"
CRASH = "13"  # the round in which either program follows a null pointer


def debuggee(*flags, compiler="gcc", out="before"):
    return compile_program(out, CXX if "++" in compiler else C, "-g", *flags, compiler=compiler,
                           relocations=False)


def count(program):
    """An exact profile of it, in which what runs once is cold."""
    counts = Path("counts").absolute()
    counts.unlink(missing_ok=True)
    hotweld("instrument", program, "-o", "counting", "--counts", counts)
    run("./counting")
    counts.write_text("".join(line for line in counts.read_text().splitlines(keepends=True)
                              if not line.endswith(" 1\n") or " main " in line))
    return counts


def weld(program, *flags, seed=None, out="welded"):
    """Optimizes it without a warning. The output's name is as long as the input's, so that their
    stacks are alike."""
    layout = ["-p", count(program)] if seed is None else ["--shuffle", seed]
    said = hotweld("optimize", program, *layout, *flags, "-o", out).stderr
    assert "DWARF" not in said, said
    return Path(out)


def gdb(program, *commands, arguments=(), debug_folder="/nowhere"):
    words = [word for command in commands for word in ("-ex", command)]
    done = run("gdb", "-nx", "-q", "-batch", "-iex", f"set debug-file-directory {debug_folder}",
               *words, "--args", Path(program).absolute(), *arguments, stdin=subprocess.DEVNULL,
               status=None)
    assert not re.search("DWARF|Dwarf|CRC", done.stderr), done.stderr
    return done.stdout


def frames(text):
    return re.findall(r"(?m)^#.*", without_addresses(text))


def without_addresses(text):
    return re.sub(r"0x[0-9a-f]{6,}( in )?", "", text)


def crash_in_gdb(program, *stop, **options):
    """Its full backtrace. For an output, the crash has to be in a copy."""
    said = gdb(program, "set print frame-arguments all", *stop or ["run"], "info symbol $pc",
               "backtrace -full", arguments=[CRASH], **options)
    assert "in section .text" in said, said
    return without_addresses(said[said.rindex("\n#0"):])


def core_in_gdb(program):
    gdb(program, "run", "generate-core-file core", arguments=[CRASH])
    return crash_in_gdb(program, "core-file core")


def lldb(program, *words):
    return run("lldb-22", "-x", "-b", "-O", "settings set symbols.enable-external-lookup false",
               "-O", "settings set target.preload-symbols false", *words, status=None,
               stdin=subprocess.DEVNULL).stdout


def crash_in_lldb(program):
    said = lldb(program, "-o", "run", "-k", "bt 4", "-k", "frame variable", "-k", "up",
                "-k", "frame variable", "--", Path(program).absolute(), CRASH)
    return re.sub(r"\S+`", "", without_addresses(said[said.index("(lldb) bt"):].split("\n", 2)[2]))


def hits(program, places, **options):
    """How often gdb stops at each place."""
    setup = [command for place in places for command in (f"break {place}", "ignore $bpnum 99999")]
    said = gdb(program, "set breakpoint pending on", *setup, "run", "info breakpoints", **options)
    counts = [re.search(r"already hit (\d+)", text) for text in re.split(r"\n\d+ +break", said)[1:]]
    return {place: int(found[1]) if found else 0
            for place, found in zip(places, counts, strict=True)}


def hits_in_lldb(program, places):
    kinds = [("-y" if place[-1].isdigit() else "-n", place) for place in places]
    setup = [word for kind, place in kinds
             for word in ("-o", f"breakpoint set -G true {kind} {place}")]
    said = lldb(program, *setup, "-o", "run", "-o", "breakpoint list -b", "--",
                Path(program).absolute())
    return dict(zip(places, map(int, re.findall(r"(?m)^\d+: .*hit count = (\d+)", said)),
                    strict=True))


def every_line(source):
    return [f"{source.name}:{number + 1}" for number in range(source.read_text().count("\n"))]


def marked_lines(source, *marks):
    lines = source.read_text().splitlines()
    return [f"{source.name}:{1 + next(i for i, line in enumerate(lines) if mark in line)}"
            for mark in marks]


def stacks(program, tool, names, prefix=""):
    """The lines and inlined frames of the work in each copy, or in each function of an input."""
    listing = run(f"{prefix}objdump", "-d", "--no-show-raw-insn", program).stdout
    places = symbols(program)
    starts, wanted = sorted(set(places.values())), {places[name] for name in names}
    addresses = [int(at, 16) for at, text in re.findall(r"(?m)^ *([0-9a-f]+):\t(.*)", listing)
                 if not re.match(r"j|int3|.*nop|xchg +%ax,%ax|b[.\t]|[ct]bn?z|udf|brk|\.inst", text)
                 and starts[bisect.bisect(starts, int(at, 16)) - 1] in wanted]
    said = run(tool, "-a", "-f", "-i", "-e", program, *map(hex, addresses)).stdout
    return sorted(re.split(r"(?m)^0x[0-9a-f]+\n", said)[1:])
