"""Turn a folder of recordings into one profile, on Apache Spark.

    spark-submit fleet.py BINARY RECORDINGS -o fleet.fdata [-- FLAGS OF CONVERT]

Map: `hotweld convert` shrinks a recording to pre-aggregated traces. Reduce: `hotweld merge` adds
those up, in whatever order and grouping Spark likes. The driver attributes the sum, once.

The job sends the binary and hotweld to the executors. Each needs hotweld's shared libraries, and
the recordings under the same path. A recording that cannot be converted fails the job.
"""
import argparse
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from pyspark import SparkContext, SparkFiles  # type: ignore[import]

MOST_TASKS = 10_000


def traces_from(*arguments: str | Path) -> bytes:
    """Runs hotweld on an executor, and returns its output, compressed for the way back."""
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch, "traces.zst")
        done = subprocess.run([SparkFiles.get("hotweld"), *arguments, "-o", out, "-q", "-j", "1"],
                              stderr=subprocess.PIPE, text=True, errors="replace")
        if done.returncode:
            raise RuntimeError(done.stderr)
        sys.stderr.write(done.stderr)
        return out.read_bytes()


def shrink(name: str, recording: str) -> bytes:
    """A host on which the binary was mapped but idle is no error."""
    with tempfile.TemporaryDirectory() as folder:
        binary = Path(folder, name)  # without a build-id, it is found by its name
        binary.symlink_to(SparkFiles.get("binary"))
        return traces_from("convert", binary, "-p", recording, "--profile-format=preagg",
                           "--allow-empty")


def add(*parts: bytes) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        for number, part in enumerate(parts):
            Path(folder, str(number)).write_bytes(part)
        return traces_from("merge", folder)


def find_recordings(path: Path) -> list[str]:
    """`perf record --threads` makes a directory, which is one recording."""
    if not path.is_dir() or ((path / "data").is_file() and (path / "data.0").is_file()):
        return [str(path)]
    return [found for child in sorted(path.iterdir()) for found in find_recordings(child)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__,
                                     formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("binary", type=Path)
    parser.add_argument("recordings", type=Path, help="a folder that every executor can read")
    parser.add_argument("-o", dest="output", required=True)
    parser.add_argument("--hotweld", type=Path, default=shutil.which("hotweld"),
                        help="the program, which is sent to the executors (default: on PATH)")
    parser.add_argument("flags", nargs="*", help="for the final convert, after --")
    args = parser.parse_intermixed_args()
    if not args.hotweld:
        parser.error("hotweld is not on PATH; give --hotweld")
    recordings = find_recordings(args.recordings.absolute())
    if not recordings:
        parser.error(f"{args.recordings} holds no recordings")

    with tempfile.TemporaryDirectory() as folder, SparkContext(appName="hotweld") as spark:
        # Spark renames a link after its target and reads a name as a URL, so it gets plain copies.
        for name, file in (("hotweld", args.hotweld), ("binary", args.binary)):
            spark.addFile(shutil.copy(file, f"{folder}/{name}"))
        # The size of the cluster is no guide: executors may join at any time.
        traces = (spark.parallelize(recordings, min(len(recordings), MOST_TASKS))
                  .map(partial(shrink, args.binary.resolve().name))
                  .treeReduce(add))
    return subprocess.run([args.hotweld.absolute(), "convert", args.binary, "-p", "-",
                           "-o", args.output, *args.flags], input=traces).returncode


if __name__ == "__main__":
    sys.exit(main())
