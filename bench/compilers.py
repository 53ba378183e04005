#!/usr/bin/env python3
"""Builds Lua with clang and with gcc: plain, with hotweld's profile, and with instrumented PGO.

Each build is timed as it is and after `hotweld optimize`, on other input than it was trained on.
"""
import os
import re
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from measure import HOTWELD, ROOT, Word, argument_parser, run
from optimize import run_times

WORKLOAD = str(ROOT / "bench" / "workload.lua")
TRAINING, TIMING = [WORKLOAD, "1500", "1"], [WORKLOAD, "500", "2"]


def fetch_lua(folder: Path) -> Path:
    """Debian's source package, from the archive that this machine gets Lua from."""
    archive = re.findall(r"\| (\S+) (\S+)/main", run("apt-cache", "madison", "lua5.4"))[0]
    (folder / "lists/partial").mkdir(parents=True)
    (folder / "sources.list").write_text(
        "deb-src [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] %s %s main\n" % archive)
    apt = ["env", "-C", str(folder), "apt-get", f"-oDir::Etc::SourceList={folder}/sources.list",
           "-oDir::Etc::SourceParts=-", f"-oDir::State::Lists={folder}/lists",
           f"-oDir::Cache={folder}"]
    run(*apt, "update")
    run(*apt, "source", "--download-only", "lua5.4")
    run("tar", "-C", folder, "-xf", next(folder.glob("*.orig.tar.gz")))
    return next(folder.glob("lua-*/src"))


def record(program: Path) -> Path:
    recording = Path(f"{program}.data")
    run(HOTWELD, "record", "--method=emulate", "--rate=1000", "-o", recording, "--", program,
        *TRAINING)
    return recording


def build_all(compiler: str, source: Path, folder: Path) -> dict[str, Path]:
    is_clang = "clang" in compiler
    folder.mkdir()

    def build(name: str, *flags: Word) -> Path:
        """Every build has one name at first, by which gcc finds its counts."""
        files = sorted(set(source.glob("l*.c")) - {source / "luac.c", source / "ltests.c"})
        run(compiler, "-O2", "-g", *["-fdebug-info-for-profiling"] * is_clang, "-DLUA_USE_POSIX",
            "-Dluai_makeseed(L)=1", *flags, *files, "-lm", "-o", folder / "lua")
        return (folder / "lua").rename(folder / name)

    plain, profile = build("plain"), folder / "profile"
    run(HOTWELD, "convert", plain, "-p", record(plain), "-o", profile,
        "--profile-format", "llvm" if is_clang else "gcc")
    guided = build("guided", f"-f{'profile-sample-use' if is_clang else 'auto-profile'}={profile}")
    run(build("counting", f"-fprofile-generate={folder}"), *TRAINING)
    if is_clang:
        run(compiler.replace("clang", "llvm-profdata"), "merge", *folder.glob("*.profraw"),
            "-o", folder / "default.profdata")
    programs = {"plain -O2": plain, "hotweld's profile": guided,
                "instrumented PGO": build("instrumented", f"-fprofile-use={folder}")}
    for name, program in list(programs.items()):
        optimized = programs[f"{name}, then hotweld optimize"] = program.with_suffix(".fast")
        run(HOTWELD, "optimize", program, "-p", record(program), "-o", optimized)
    return {f"{compiler}: {name}": program for name, program in programs.items()}


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--source", type=Path, help="Lua's C files (default: Debian's)")
    parser.add_argument("--compilers", nargs="+", default=["clang-22", "gcc"])
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--keep", type=Path, help="a folder in which to leave the builds")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(os.cpu_count()) as pool:
        folder = options.keep.resolve() if options.keep else Path(scratch)
        folder.mkdir(exist_ok=True)
        source = options.source or fetch_lua(Path(scratch))
        builds = [pool.submit(build_all, compiler, source, folder / Path(compiler).name)
                  for compiler in options.compilers]
        for programs in [build.result() for build in builds]:
            seconds = run_times(programs, TIMING, options.rounds)
            plain = next(iter(seconds.values()))
            for name, time in seconds.items():
                print(f"{name:56} {time:.3f} s  {plain / time:.3f} times plain", flush=True)


if __name__ == "__main__":
    main()
