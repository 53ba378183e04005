"""What the benchmarks share. Each runs hotweld and its peer side by side, and reports a ratio."""
import os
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

Word = str | Path


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.3f} s, {self.megabytes:.0f} MB"


def run(*command: Word) -> str:
    """Runs a command and returns all that it printed. A failure ends the benchmark."""
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                          timeout=TIMEOUT_SECONDS, text=True, errors="replace")
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stdout[-2000:]}")
    return done.stdout


def cost(*command: Word, runs: int = 1) -> Cost:
    """The median wall time and peak resident memory of a command."""
    seconds, megabytes = [], []
    with tempfile.NamedTemporaryFile("r") as peak:
        for _ in range(runs):
            start = time.perf_counter()
            run("/usr/bin/time", "-f", "%M", "-o", peak.name, *command)
            seconds.append(time.perf_counter() - start)
            megabytes.append(int(Path(peak.name).read_text()) / 1024)
    return Cost(statistics.median(seconds), statistics.median(megabytes))


def compare(label: str, ours: Cost, peer: Cost, peer_name: str) -> None:
    print(f"{label}: hotweld {ours}; {peer_name} {peer}; "
          f"{peer.seconds / ours.seconds:.1f} times faster, "
          f"{peer.megabytes / ours.megabytes:.1f} times less memory", flush=True)
