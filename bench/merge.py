#!/usr/bin/env python3
"""Merge profiles beside merge-fdata-22, and see how time and memory grow with their number.

    bench/merge.py BINARY PROFILE...

Each PROFILE, of any kind, is first converted to fdata and to YAML.
"""
import tempfile
from pathlib import Path

from measure import HOTWELD, argument_parser, compare, cost, run

FDATA_INPUTS, YAML_INPUTS = 16, 2
FEW, MANY = 1000, 10_000
HOST_LINES = 2000


def beside_peer(label: str, files: list[Path], count: int, out: Path) -> None:
    inputs = (files * count)[:max(count, len(files))]
    megabytes = sum(file.stat().st_size for file in inputs) / 1e6
    compare(f"{len(inputs)} {label} files, {megabytes:.0f} MB",
            cost(HOTWELD, "merge", *inputs, "-o", out, runs=5),
            cost("merge-fdata-22", *inputs, "-o", out, runs=3), "merge-fdata")


def write_hosts(fdata: Path, folder: Path) -> list[Path]:
    """Deals the records out to files of the size that one host's short recording gives."""
    lines = fdata.read_bytes().splitlines(keepends=True)
    headers = [line for line in lines[:2] if not line[:1].isdigit()]
    records = lines[len(headers):]
    hosts = [folder / f"host{number}" for number in range(len(records) // HOST_LINES + 1)]
    for number, host in enumerate(hosts):
        host.write_bytes(b"".join(headers + records[number::len(hosts)]))
    return hosts


def at_scale(fdata: Path, folder: Path) -> None:
    hosts, listing = write_hosts(fdata, folder), folder / "list"
    costs = []
    for count in (FEW, MANY):
        listing.write_text("".join(f"{hosts[number % len(hosts)]}\n" for number in range(count)))
        costs.append(cost(HOTWELD, "merge", f"@{listing}", "-o", folder / "out"))
        print(f"{count} inputs: {costs[-1]}", flush=True)
    print(f"{MANY // FEW} times the inputs: {costs[1].seconds / costs[0].seconds:.1f} times the "
          f"time, {costs[1].megabytes / costs[0].megabytes:.2f} times the memory")


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("binary")
    parser.add_argument("profiles", nargs="+")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        fdata = [folder / f"{number}.fdata" for number in range(len(args.profiles))]
        yaml = [file.with_suffix(".yaml") for file in fdata]
        for profile, as_fdata, as_yaml in zip(args.profiles, fdata, yaml):
            run(HOTWELD, "convert", args.binary, "-p", profile, "-o", as_fdata, "-w", as_yaml)
        beside_peer("fdata", fdata, FDATA_INPUTS, folder / "out")
        beside_peer("YAML", yaml, YAML_INPUTS, folder / "out")
        at_scale(fdata[0], folder)


if __name__ == "__main__":
    main()
