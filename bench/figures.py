#!/usr/bin/env python3
"""Prints the README's tables: run-time gains, and the tools' own speed, beside BOLT 22.

    make bench                                 # on an idle machine
    make bench BENCH_FLAGS='--quick python tools'

The programs come from Debian's packages, and stay in the folder. Profiles are taken anew each time.
"""
import os
from dataclasses import dataclass
from pathlib import Path

import apps
from measure import BOLT_LAYOUT, HOTWELD, ROOT, Cost, argument_parser, cost, run, speedup

MERGED_FILES = 16


@dataclass(frozen=True)
class Effort:
    timing: list[str]  # the flags of `hotweld compare`
    runs: int          # of each of hotweld's jobs; BOLT's run once
    recorded_runs: int


FULL = Effort(["--max-time=90", "--precision=1.5"], runs=5, recorded_runs=40)
QUICK = Effort(["--max-time=1"], runs=1, recorded_runs=1)


@dataclass(frozen=True)
class Program:
    """One that bench/programs/build makes."""
    name: str
    title: str
    train: str
    test: str


LLVM = Program("llvm", "LLVM 22, linked statically", "train.bc", "test.bc")
OLD_LLVM = Program("llvm-old", "LLVM 19, linked statically", "train.bc", "test.bc")
PYTHON = Program("python", "CPython 3.11, linked statically", "-S script.py 20", "-S script.py 300")

APPS = {"clang": "Clang 22", "gcc": "GCC 12", "postgres": "PostgreSQL 15", "python": "CPython 3.11"}
PROGRAMS = {"static-llvm": LLVM, "static-python": PYTHON}
PARTS = [*APPS, *PROGRAMS, "tools"]


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(*cells: str) -> None:
    print()
    row(*cells)
    row(*["---"] * len(cells))


def count(program: Program) -> None:
    """Writes the exact counts of the training run to NAME.fdata and NAME.yaml."""
    name = program.name
    Path(f"{name}.fdata").unlink(missing_ok=True)
    run(HOTWELD, "instrument", name, "-o", "counting", "--counts", f"{name}.fdata")
    run("./counting", *program.train.split())
    run(HOTWELD, "convert", name, "-p", f"{name}.fdata", "-w", f"{name}.yaml")


def optimize(program: Program, effort: Effort) -> tuple[Cost, Cost]:
    """Writes NAME.hotweld and NAME.bolt from one profile, and returns what each took."""
    name = program.name
    count(program)
    return (cost(HOTWELD, "optimize", name, "-p", f"{name}.fdata", "-o", f"{name}.hotweld",
                 runs=effort.runs),
            cost("llvm-bolt-22", name, "-data", f"{name}.fdata", "-o", f"{name}.bolt",
                 *BOLT_LAYOUT, "--hugify"))


def time_outputs(program: Program, effort: Effort) -> None:
    original = f"./{program.name}"
    row(program.title, *(
        speedup(*effort.timing, f"{original} {program.test}", f"{original}.{tool} {program.test}")
        for tool in ("hotweld", "bolt")))


def tool_row(job: str, ours: Cost, peer: Cost) -> None:
    row(job, ours, peer, f"{peer.seconds / ours.seconds:.1f}",
        f"{peer.megabytes / ours.megabytes:.1f}")


def time_convert(effort: Effort) -> None:
    run(HOTWELD, "record", "--method=emulate", "--rate=2000", "--no-compress", "-o", "llvm.data",
        "--", "sh", "-c", f"./llvm {LLVM.train} >/dev/null;" * effort.recorded_runs)
    run(HOTWELD, "convert", "llvm", "-p", "llvm.data", "-o", "llvm.preagg",
        "--profile-format=preagg")
    megabytes = Path("llvm.data").stat().st_size / 1e6
    for source, profile, kind in ((f"a recording of {megabytes:.0f} MB", "llvm.data", "fdata"),
                                  ("pre-aggregated text", "llvm.preagg", "fdata"),
                                  ("pre-aggregated text", "llvm.preagg", "YAML")):
        words = ["llvm", "-p", profile, f"--profile-format={kind.lower()}", "-o", "out"]
        tool_row(f"convert {source} to {kind}",
                 cost(HOTWELD, "convert", *words, runs=effort.runs),
                 cost("perf2bolt-22", *words, "--strict=0", f"--pa={int(profile != 'llvm.data')}"))


def time_merge(effort: Effort) -> None:
    words = ["llvm.fdata"] * MERGED_FILES + ["-o", "out"]
    tool_row(f"merge {MERGED_FILES} fdata files", cost(HOTWELD, "merge", *words, runs=effort.runs),
             cost("merge-fdata-22", *words))


def time_remap(effort: Effort) -> None:
    count(OLD_LLVM)
    tool_row("remap a profile of LLVM 19 to LLVM 22",
             cost(HOTWELD, "remap", "llvm", "-p", "llvm-old.yaml", "-w", "out", runs=effort.runs),
             cost("llvm-bolt-22", "llvm", "-data", "llvm-old.yaml", "-o", "/dev/null", "-w", "out",
                  "--infer-stale-profile"))


def print_tables(parts: list[str], effort: Effort) -> None:
    if parts != ["tools"]:
        heading("times as fast, with a 95% interval", "hotweld", "`llvm-bolt --hugify`")
    for name in filter(APPS.__contains__, parts):
        _, gain = apps.measure(name, Path("apps"), effort.timing)
        row(f"{APPS[name]}, as Debian ships it", gain, "needs relinking")

    if set(parts) - set(APPS):
        run(ROOT / "bench" / "programs" / "build")
    optimizing = {}
    for program in (PROGRAMS[name] for name in parts if name in PROGRAMS):
        optimizing[program] = optimize(program, effort)
        time_outputs(program, effort)

    if "tools" in parts:
        ours, peer = optimizing.get(LLVM) or optimize(LLVM, effort)
        heading("job", "hotweld", "BOLT", "times as fast", "times less memory")
        time_convert(effort)
        time_merge(effort)
        time_remap(effort)
        tool_row("optimize", ours, peer)


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("parts", nargs="*", default=PARTS, metavar="PART",
                        help=f"any of {', '.join(PARTS)}; by default all")
    parser.add_argument("--quick", action="store_true", help="the fewest rounds, for rough figures")
    parser.add_argument("--folder", type=Path, default=ROOT / "build" / "bench",
                        help="under root, the user postgres must be able to enter it")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()}")
    options.folder.mkdir(parents=True, exist_ok=True)
    os.chdir(options.folder)
    os.environ["PYTHONHASHSEED"] = "0"
    print_tables(options.parts, QUICK if options.quick else FULL)


if __name__ == "__main__":
    main()
