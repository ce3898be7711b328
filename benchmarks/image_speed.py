"""Times `archmatrix check` on an image of a real venv, which umoci writes, and `doctor` on it."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from timing import ARCHMATRIX, Timing, median, timed

_CARDS = ("--gpu", "H100@580,RTX 5090@580")
_COMPARED_ON = ("--gpu", "V100@580,T4@535,H100@580,RTX 5090@580")


def umoci(*arguments: str | Path) -> None:
    subprocess.run(["umoci", *arguments], check=True)


def write_image(image: Path, venv: Path) -> None:
    umoci("init", "--layout", image)
    umoci("new", "--image", f"{image}:venv")
    python = venv / "bin/python"
    while python.is_symlink():  # a venv whose Python is not in the image is a fault
        python = python.parent / python.readlink()
        if not python.is_relative_to(venv):
            umoci("insert", "--image", f"{image}:venv", python, python)
    umoci("insert", "--image", f"{image}:venv", venv, "/opt/venv")


def show(what: str, timings: list[Timing]) -> None:
    middle = median(timings)
    print(f"| {what} | {middle.seconds:.2f} s | {middle.peak_megabytes:.0f} MB |", flush=True)


def printed_json(*arguments: str | Path) -> Any:
    command = [*ARCHMATRIX, *arguments, *_COMPARED_ON, "--json"]
    return json.loads(subprocess.run(command, capture_output=True).stdout)


def compare_verdicts(image: str, venv: Path) -> None:
    by_doctor = {
        (package["name"], each["gpu"], each["verdict"], each["runs"])
        for package in printed_json("doctor", "--env", venv)["packages"]
        for each in package["verdicts"]
    }
    in_image = {
        (each["name"], result["gpu"], each["verdict"], each["runs"])
        for result in printed_json("check", image)
        for each in result["packages"]
    }
    if by_doctor != in_image:
        sys.exit(f"the verdicts differ: {sorted(by_doctor ^ in_image)}")
    print(f"\nAll {len(in_image)} verdicts are those of `doctor`.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("venv", type=lambda path: Path(path).absolute())
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    runs = range(arguments.runs)
    with tempfile.TemporaryDirectory() as folder:
        image, cache = Path(folder, "image"), Path(folder, "cache")
        os.environ["XDG_CACHE_HOME"] = str(cache)
        write_image(image, arguments.venv)
        largest = max(image.glob("blobs/*/*"), key=lambda path: path.stat().st_size)
        bare = sys.executable, Path(__file__).with_name("references.py"), "layer", largest
        check = *ARCHMATRIX, "check", f"{image}:venv", *_CARDS

        def cold() -> Timing:
            shutil.rmtree(cache, ignore_errors=True)
            return timed(check)

        def with_a_new_layer(number: int) -> Timing:
            (script := Path(folder, "app.py")).write_text(f"print({number})")
            umoci("insert", "--image", f"{image}:venv", script, "/app/app.py")
            return timed(check)

        print(f"| Work on a layer of {largest.stat().st_size / 1e9:.1f} GB | Time | Memory |")
        print("|---|---|---|")
        in_turns = [(timed(bare), cold()) for _ in runs]
        show("Bare decompression", [pair[0] for pair in in_turns])
        show("`check`, with an empty cache", [pair[1] for pair in in_turns])
        show("`check` again", [timed(check) for _ in runs])
        show("`check`, with a new top layer", list(map(with_a_new_layer, runs)))
        doctor = *ARCHMATRIX, "doctor", "--env", arguments.venv, *_CARDS
        show("The first `doctor` on the venv", [timed(doctor)])
        show("`doctor` again", [timed(doctor) for _ in runs])
        compare_verdicts(f"{image}:venv", arguments.venv)


if __name__ == "__main__":
    main()
