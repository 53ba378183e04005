"""What debuggers and symbolizers say of a program, without what may differ between two runs."""
import bisect
import re
import subprocess
from pathlib import Path

from harness import run, symbols


def gdb(program, *commands, arguments=()):
    words = [word for command in commands for word in ("-ex", command)]
    done = run("gdb", "-nx", "-q", "-batch", "-iex", "set debug-file-directory /nowhere", *words,
               "--args", Path(program).absolute(), *arguments, stdin=subprocess.DEVNULL, status=None)
    assert "DWARF" not in done.stderr and "Dwarf" not in done.stderr, done.stderr
    return done.stdout


def without_addresses(text):
    return re.sub(r"0x[0-9a-f]{6,}( in )?", "", text)


def crash_in_gdb(program, *arguments):
    said = gdb(program, "set print frame-arguments all", "run", "backtrace -full",
               arguments=arguments)
    return without_addresses(said[said.index("#0"):])


def crash_in_lldb(program, *arguments):
    said = run("lldb-22", "-x", "-b", "-o", "run", "-k", "bt 4", "-k", "frame variable", "-k", "up",
               "-k", "frame variable", "--", Path(program).absolute(), *arguments, status=None,
               stdin=subprocess.DEVNULL).stdout
    return re.sub(r"\S+`", "", without_addresses(said[said.index("(lldb) bt"):].split("\n", 2)[2]))


def hits(program, places):
    """How often gdb stops at each place."""
    setup = [command for place in places for command in (f"break {place}", "ignore $bpnum 99999")]
    said = gdb(program, *setup, "run", "info breakpoints")
    counts = [re.search(r"already hit (\d+)", text) for text in re.split(r"\n\d+ +break", said)[1:]]
    return {place: int(count[1]) if count else 0 for place, count in zip(places, counts, strict=True)}


def marked_lines(source, *marks):
    lines = Path(source).read_text().splitlines()
    return [f"{Path(source).name}:{1 + next(i for i, line in enumerate(lines) if mark in line)}"
            for mark in marks]


def stacks(program, tool, names):
    """The lines and inlined frames of the work in each copy, or in each function of an input."""
    listing = run("objdump", "-d", "--no-show-raw-insn", program).stdout
    starts = sorted(set(symbols(program).values()))
    wanted = {symbols(program)[name] for name in names}
    rows = [(int(at, 16), text) for at, text in re.findall(r"(?m)^ *([0-9a-f]+):\t(.*)", listing)
            if not re.match(r"j|int3|.*nop|xchg +%ax,%ax", text)]
    addresses = [at for at, _ in rows if starts[bisect.bisect(starts, at) - 1] in wanted]
    said = run(tool, "-afi", "-e", program, *map(hex, addresses)).stdout
    return sorted(re.split(r"(?m)^0x[0-9a-f]+\n", said)[1:])
