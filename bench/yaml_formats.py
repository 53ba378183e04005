#!/usr/bin/env python3
"""The size of a YAML profile without probes and in each encoding, and how fast one core reads it.

    bench/yaml_formats.py BINARY PROFILE

The time is that of `hotweld merge` on copies of the file, so it includes adding them up. The last
row is the file without its first line, which takes it out of BOLT's layout and through libyaml.
"""
import tempfile
from pathlib import Path

from measure import HOTWELD, Word, argument_parser, cost, run

PROBES = "--profile-write-pseudo-probes"
ENCODINGS: dict[str, list[str]] = {
    "no probes": [], "LLVM 22": [PROBES], "bit mask": [PROBES, "--probe-encoding=bitmask"]}


def megabytes_a_second(file: Path, megabytes: float) -> float:
    """Starting the program and writing the result cost the same for one copy as for many."""
    size = file.stat().st_size / 1e6
    extra = int(megabytes / size) + 1
    listing = file.with_suffix(".list")
    listing.write_text(f"{file}\n" * extra)
    command: list[Word] = [HOTWELD, "merge", "-j", "1", "-o", "/dev/null", file]
    many, one = cost(*command, f"@{listing}", runs=3), cost(*command, runs=3)
    return extra * size / (many.seconds - one.seconds)


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("binary")
    parser.add_argument("profile")
    args = parser.parse_args()
    print(f"{'':10} {'bytes':>11} {'growth':>6} {'zstd':>10} {'growth':>6} {'MB/s':>6}")
    with tempfile.TemporaryDirectory() as scratch:
        plain, packed = Path(scratch, "profile.yaml"), Path(scratch, "profile.yaml.zst")
        base: list[int] = []
        for name, flags in ENCODINGS.items():
            run(HOTWELD, "convert", args.binary, "-p", args.profile, "--profile-format=yaml",
                "-o", plain, "-w", packed, *flags)
            sizes = [plain.stat().st_size, packed.stat().st_size]
            base = base or sizes
            print(f"{name:10} {sizes[0]:11} {sizes[0] / base[0]:6.2f} {sizes[1]:10} "
                  f"{sizes[1] / base[1]:6.2f} {megabytes_a_second(plain, 200):6.0f}", flush=True)
        plain.write_bytes(plain.read_bytes().partition(b"\n")[2])
        print(f"{'libyaml':47} {megabytes_a_second(plain, 20):6.0f}")


if __name__ == "__main__":
    main()
