#!/usr/bin/env python3
"""Times `hotweld report` beside `hotweld convert` to YAML, and the opening of its web page."""
import statistics
import sys
import tempfile
import time
from pathlib import Path

from measure import HOTWELD, ROOT, Word, argument_parser, cost

sys.path.append(str(ROOT / "tools"))
from browser import chromium  # noqa: E402


def seconds_to_open(page: Path) -> float:
    """From the start of navigation in a new browser until the first whole frame is painted."""
    with chromium() as tab:
        start = time.perf_counter()
        tab.open(page)
        seconds = time.perf_counter() - start
        if tab.problems:
            sys.exit(f"the page is broken: {tab.problems}")
        return seconds


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("binary")
    parser.add_argument("profile")
    parser.add_argument("--runs", type=int, default=5)
    args = parser.parse_args()
    inputs = [args.binary, "-p", args.profile]

    with tempfile.TemporaryDirectory() as folder:
        page = Path(folder) / "report.html"
        convert = cost(HOTWELD, "convert", *inputs, "--profile-format=yaml",
                       "-o", Path(folder) / "profile.yaml", runs=args.runs)
        print(f"convert to YAML: {convert}")
        forms: dict[str, list[Word]] = {"text": [], "JSON": ["--json"], "HTML": ["--html", page]}
        for form, flags in forms.items():
            report = cost(HOTWELD, "report", *inputs, *flags, runs=args.runs)
            print(f"report as {form}: {report}; "
                  f"{report.seconds / convert.seconds:.2f} times as long")
        seconds = statistics.median(seconds_to_open(page) for _ in range(args.runs))
        print(f"the page: {page.stat().st_size / 1e6:.2f} MB, opens in {seconds:.2f} s")


if __name__ == "__main__":
    main()
