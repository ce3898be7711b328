"""Times `archmatrix scan` against the old way and against bare decompression."""

import argparse
import shutil
import sys
from pathlib import Path

from timing import ARCHMATRIX, Timing, median, timed

_CUFFT = "nvidia_cufft-12.5*.whl"  # the old way finds no code in it
_ARCHIVES = (
    "libtorch-2.5.1-*.conda",
    "torch-2.14.1-cp311-*.whl",
    "pytorch-1.6.0-*.tar.bz2",
    _CUFFT,
)


def _cell(timings: list[Timing]) -> str:
    if not timings:
        return "finds nothing"
    middle, seconds = median(timings), [each.seconds for each in timings]
    spread = f"{min(seconds):.1f} to {max(seconds):.1f}"
    return f"{middle.seconds:.1f} s ({spread}), {middle.peak_megabytes:,.0f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--archive", action="append", metavar="GLOB", help="time these instead")
    arguments = parser.parse_args()
    if not shutil.which("cuobjdump"):
        sys.exit("the old way needs cuobjdump 12.9 on PATH (conda-forge: cuda-cuobjdump=12.9)")
    patterns = arguments.archive or _ARCHIVES
    archives = [
        path for pattern in patterns for path in sorted(arguments.corpus.rglob(pattern))[:1]
    ]
    if not archives:
        sys.exit(f"{arguments.corpus} has none of {', '.join(patterns)}")

    reference = (sys.executable, Path(__file__).with_name("references.py"))
    ways = {"scan": (*ARCHMATRIX, "scan"), "old": (*reference, "old"), "bare": (*reference, "bare")}
    print(f"Medians of {arguments.runs} runs, with their range and peak memory.\n")
    print(
        "| Archive | `scan` | Old way | Bare | Old ÷ `scan` | `scan` ÷ bare |\n" + "|---" * 6 + "|"
    )
    for archive in archives:
        timed([*ways["scan"], archive])  # brings the file into the page cache
        runs: dict[str, list[Timing]] = {way: [] for way in ways}
        for _ in range(arguments.runs):
            for way, command in ways.items():  # in turns, so that drift hits all three alike
                if way != "old" or not archive.match(_CUFFT):
                    runs[way].append(timed([*command, archive]))
        seconds = {way: median(timings).seconds for way, timings in runs.items() if timings}
        cells = map(_cell, runs.values())
        gain = f"{seconds['old'] / seconds['scan']:.1f}" if "old" in seconds else ""
        ratios = f"{gain} | {seconds['scan'] / seconds['bare']:.2f}"
        print(f"| {archive.name} | {' | '.join(cells)} | {ratios} |", flush=True)


if __name__ == "__main__":
    main()
