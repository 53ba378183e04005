#!/usr/bin/env python3
"""Times `hotweld convert` beside perf2bolt, to fdata and to YAML, and compares their fdata.

Without arguments, it records the C compiler building hotweld's own sources, and uses that.
"""
import tempfile
from pathlib import Path

from measure import HOTWELD, ROOT, Word, argument_parser, compare, cost, run


def record_compiler(folder: Path) -> tuple[Path, Path]:
    sources = sorted(ROOT.glob("src/[bc]*/*.c"))
    recording = folder / "cc1.data"
    run(HOTWELD, "record", "--rate", "2000", "-o", recording, "--", "env", "-C", folder,
        "gcc", "-O2", "-D_GNU_SOURCE", "-I", ROOT / "src", "-S", *sources)
    return Path(run("gcc", "-print-prog-name=cc1").strip()), recording


def is_recording(profile: Path) -> bool:
    with profile.open("rb") as file:
        return file.read(7) == b"PERFILE"


def equal_share(ours: Path, theirs: Path) -> float:
    our_lines, their_lines = (set(path.read_bytes().splitlines()) for path in (ours, theirs))
    return len(our_lines & their_lines) / len(our_lines | their_lines)


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("binary", nargs="?", type=Path)
    parser.add_argument("profile", nargs="?", type=Path)
    parser.add_argument("--peer", default="perf2bolt-22")
    args = parser.parse_args()
    if args.binary and not args.profile:
        parser.error("a binary needs a profile")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        binary, profile = (args.binary, args.profile) if args.binary else record_compiler(folder)
        peer_flags = ["--strict=0", "--allow-stripped", *["--pa"] * (not is_recording(profile))]
        for kind in ("fdata", "yaml"):
            job: list[Word] = [binary, "-p", profile, f"--profile-format={kind}", "-o"]
            ours = cost(HOTWELD, "convert", *job, folder / f"ours.{kind}", runs=7)
            peer = cost(args.peer, *job, folder / f"theirs.{kind}", *peer_flags)
            compare(f"{profile.name} to {kind}", ours, peer, args.peer)
        share = equal_share(folder / "ours.fdata", folder / "theirs.fdata")
        print(f"equal fdata lines: {share:.3%}")


if __name__ == "__main__":
    main()
