#!/usr/bin/env python3
"""Compares how often gdb would stop in a program and in its optimized form: at a breakpoint on each
line and function that runs, and while it steps. The program must do the same in every run.

    bench/breakpoints.py ./lua ./lua.fast --step-from sort -- bench/workload.lua 1 2
"""
import difflib
import json
import re
import tempfile
from collections import Counter
from pathlib import Path

from measure import argument_parser, run

VALGRIND_BIAS = 0x108000  # of a position-independent program

LOCATE = """
def locate(place):
    try:
        point = gdb.Breakpoint(place, internal=True)
    except gdb.error:
        return []
    addresses = [location.address for location in point.locations]
    point.delete()
    return addresses
result = {place: locate(place) for place in given}
"""

STEP = """
gdb.execute(f"tbreak {given[0]}")
gdb.execute("run")
result = []
for _ in range(given[1]):
    gdb.execute("step")
    frame = gdb.selected_frame()
    result.append([f"{frame.name()}:{frame.find_sal().line}", hex(frame.pc())])
"""


def in_gdb(script: str, given: object, program: Path, arguments: list[str]) -> str:
    """The script's `result`, as JSON."""
    with tempfile.TemporaryDirectory() as folder:
        source, result = Path(folder, "script.py"), Path(folder, "result")
        source.write_text(f"import json\ngiven = {given!r}\n{script}\n"
                          f"with open({str(result)!r}, 'w') as out: json.dump(result, out)")
        run("gdb", "-nx", "-batch", "-iex", "set debug-file-directory /nowhere", "-x", source,
            "--args", program, *arguments)
        return result.read_text()


def executions(program: Path, arguments: list[str], folder: str) -> Counter[int]:
    """By address. Callgrind gives an address as it runs if it is not in .text."""
    bare, profile = Path(folder, "bare"), Path(folder, "profile")
    run("strip", "-g", program, "-o", bare)  # Valgrind gives up on clang's DWARF 5
    run("valgrind", "--tool=callgrind", "--dump-instr=yes", "--dump-line=no", "--skip-plt=no",
        "--compress-pos=no", "--compress-strings=no", f"--callgrind-out-file={profile}",
        bare, *arguments)
    text = re.sub(r"(?m)^calls=.*\n.*\n", "", profile.read_text())
    bias = VALGRIND_BIAS if "DYN" in run("readelf", "-h", program) else 0
    counts: Counter[int] = Counter()
    for part in re.split(r"(?m)^ob=", text):
        if part.startswith((f"{bare}\n", "???")):
            for address, count in re.findall(r"(?m)^(0x\w+) (\d+)", part):
                counts[int(address, 16) - bias * part.startswith("???")] += int(count)
    return counts


def places_that_run(program: Path, counts: Counter[int]) -> list[str]:
    rows = re.findall(r"(?m)^(\S+) +(\d+) +(0x\w+).* x$", run("readelf", "-wL", "-W", program))
    frames = run("llvm-addr2line-22", "-f", "-i", "-e", program, *map(hex, counts))
    return sorted({f"{file}:{line}" for file, line, address in rows if counts[int(address, 16)]}
                  | set(re.findall(r"(?m)^\w+$", frames)))


def compare_hits(programs: list[Path], arguments: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:  # both run under one name
        counts = [executions(program, arguments, folder) for program in programs]
    places = places_that_run(programs[0], counts[0])
    found = [json.loads(in_gdb(LOCATE, places, program, [])) for program in programs]
    differing = 0
    for place in places:
        before, after = ({hex(at): count[at] for at in where[place] if count[at]}
                         for count, where in zip(counts, found))
        if sum(before.values()) != sum(after.values()):
            differing += 1
            print(place, before, after)
    print(f"{differing} of {len(places)} breakpoints are hit more or less often")


def compare_steps(programs: list[Path], arguments: list[str], start: str, count: int) -> None:
    before, after = (json.loads(in_gdb(STEP, [start, count], program, arguments))
                     for program in programs)
    matcher = difflib.SequenceMatcher(None, [line for line, _ in before],
                                      [line for line, _ in after], autojunk=False)
    changes: Counter[str] = Counter()
    for kind, first, end, new_first, new_end in matcher.get_opcodes()[:-1]:  # the last is cut off
        if kind != "equal":
            changes.update(f"omits {line} at {pc}" for line, pc in before[first:end])
            changes.update(f"adds {line} at {pc}" for line, pc in after[new_first:new_end])
    for change, times in changes.most_common(20):
        print(times, change)
    print(f"{changes.total()} stops differ in {count} steps")


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("programs", type=Path, nargs=2, help="with names of the same length")
    parser.add_argument("arguments", nargs="*")
    parser.add_argument("--step-from", metavar="PLACE")
    parser.add_argument("--steps", type=int, default=1000)
    options = parser.parse_intermixed_args()
    programs = [program.resolve() for program in options.programs]
    compare_hits(programs, options.arguments)
    if options.step_from:
        compare_steps(programs, options.arguments, options.step_from, options.steps)


if __name__ == "__main__":
    main()
