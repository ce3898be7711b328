"""The verdict of every real build on every architecture and driver, as text.

After a change that is meant to alter verdicts, write the file again and read its diff:

    python tests/support/golden.py > tests/golden/verdicts.txt
"""

import csv
import sys
from itertools import groupby
from pathlib import Path

import archmatrix

REAL_DATA = Path(__file__).parents[1] / "released/3c0c3f4"
NVIDIA = (
    "20 21 30 32 35 37 50 52 53 60 61 62 70 72 75 80 86 87 88 89 90 100 101 103 107 110 120 121"
)
AMD = "803 900 906 908 90a 942 950 1010 1012 1030 1031 1032 1100 1101 1102 1103 1150 1151 1200 1201"
DRIVERS = (
    "390 410 418 440 450 455 460 465 470 495 510 515 520 525 530 535 545 550 555 560 565 570 575 "
    "580 590 595 610 615"
)
GPUS = [
    *(
        f"sm_{number}{driver}"
        for number in NVIDIA.split()
        for driver in ["", *(f"@{branch}" for branch in DRIVERS.split())]
    ),
    *(f"gfx{number}" for number in AMD.split()),
]


def questions():
    """Each package, with each platform that it has builds for."""
    rows = csv.DictReader((REAL_DATA / "reports/table.csv").read_text().splitlines())
    asked = {(row["name"], row["platform"].replace("noarch", "linux-64")) for row in rows}
    asked = {(name.replace("pytorch", "torch"), platform) for name, platform in asked}
    return sorted({*asked, ("triton", "linux-64")})


def in_short(verdict):
    findings = sorted({f"{each['severity'][0]}:{each['id']}" for each in verdict["findings"]})
    without = [f"-{family.replace(' ', '')}" for family in verdict["without"]]
    blocked = "!" if verdict["verdict"] in ("native", "jit") and not verdict["runs"] else ""
    return " ".join([verdict["verdict"] + blocked, verdict["via"] or "-", *without, *findings])


def by_driver(verdicts):
    """The verdict without a driver, and then from each driver at which it changes."""
    steps = [(in_short(each), each["driver"]) for each in verdicts]
    first = [next(alike) for _, alike in groupby(steps, key=lambda step: step[0])]
    return " | ".join(f"R{driver} {text}" if driver else text for text, driver in first)


def lines(folder):
    """`folder` holds the data of REAL_DATA."""
    for name, platform in questions():
        builds = archmatrix.which(name, gpu=GPUS, platform=platform, all=True, dir=folder)
        for build in sorted(builds, key=lambda each: (each["source"], each["package"])):
            if build["evidence"] != "scanned":
                continue
            yield f"{build['source']} {build['package']}"
            archs = {}
            for arch, verdicts in groupby(build["verdicts"], key=lambda each: each["arch"]):
                archs.setdefault(by_driver(verdicts), []).append(arch)
            yield from (f"  {' '.join(names)}: {steps}" for steps, names in archs.items())


if __name__ == "__main__":
    print("\n".join(lines(sys.argv[1] if sys.argv[1:] else REAL_DATA)))
