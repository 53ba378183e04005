"""What the benchmarks share. Each runs hotweld and its peer side by side, and reports a ratio."""
import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
HOTWELD = Path(os.environ.get("HOTWELD", ROOT / "build" / "hotweld")).resolve()
TIMEOUT_SECONDS = 1800
BOLT_LAYOUT = ["--reorder-blocks=ext-tsp", "--reorder-functions=cdsort", "--split-functions",
               "--split-all-cold", "--split-eh"]

Word = str | Path


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.3f} s, {self.megabytes:.0f} MB"


@dataclass(frozen=True)
class Speedup:
    ratio: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.ratio:.2f} ({self.low:.2f} to {self.high:.2f})"


def argument_parser(description: str | None) -> argparse.ArgumentParser:
    """A parser whose help keeps the lines of the script's description."""
    return argparse.ArgumentParser(description=description,
                                   formatter_class=argparse.RawDescriptionHelpFormatter)


def run(*command: Word) -> str:
    """Runs a command and returns all that it printed. A failure ends the benchmark."""
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                          timeout=TIMEOUT_SECONDS, text=True, errors="replace")
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stdout[-2000:]}")
    return done.stdout


def cost(*command: Word, runs: int = 1, removing: Path | None = None) -> Cost:
    """The median wall time and peak resident memory of a command, with a file removed first."""
    seconds, megabytes = [], []
    with tempfile.NamedTemporaryFile("r") as peak:
        for _ in range(runs):
            if removing:
                removing.unlink(missing_ok=True)
            start = time.perf_counter()
            run("/usr/bin/time", "-f", "%M", "-o", peak.name, *command)
            seconds.append(time.perf_counter() - start)
            megabytes.append(int(Path(peak.name).read_text()) / 1024)
    return Cost(statistics.median(seconds), statistics.median(megabytes))


def speedup(*arguments: Word) -> Speedup:
    """The verdict of `hotweld compare`, with its 95% confidence interval."""
    result = json.loads(subprocess.check_output([HOTWELD, "compare", "-q", "--json", *arguments]))
    return Speedup(result["speedup"], result["low"], result["high"])


def instruction_misses(program: Path, arguments: list[str]) -> int:
    """Simulated, for a first-level cache of 32 KiB. Valgrind cannot read all DWARF 5."""
    with tempfile.TemporaryDirectory() as folder:
        plain = Path(folder, "simulated")
        run("llvm-strip-22", "--strip-debug", program, "-o", plain)
        log = run("valgrind", "--tool=cachegrind", "--cache-sim=yes", "--I1=32768,8,64",
                  "--cachegrind-out-file=/dev/null", plain, *arguments)
    return int(re.findall(r"I1 +misses: +([\d,]+)", log)[-1].replace(",", ""))


def compare(label: str, ours: Cost, peer: Cost, peer_name: str) -> None:
    print(f"{label}: hotweld {ours}; {peer_name} {peer}; "
          f"{peer.seconds / ours.seconds:.1f} times faster, "
          f"{peer.megabytes / ours.megabytes:.1f} times less memory", flush=True)
