"""What the manual of a release showed keeps working, and what it stored keeps opening.

Each folder in released/ is named after a commit, and was written by that commit's own code.
"""

import csv
import json
import re
import shutil
from pathlib import Path

import pytest

from archmatrix.model.code import Unmeasured
from archmatrix.store.old_formats.format3 import unmeasured_by
from support.archives import AMPERE
from support.interface import interface

RELEASED = Path(__file__).with_name("released")
RELEASES = sorted(filter(Path.is_dir, RELEASED.iterdir()))
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)


def published(release, name):
    return list(csv.DictReader((release / "reports" / name).read_text().splitlines()))


def corrected(rows):
    """These builds were listed with a target for which they have only nvcc's empty link stub."""
    stubs = {"vllm-0.11.2": "sm_52", "torch-1.1.0": "sm_37", "torch-1.0.1": "sm_37"}
    for row in rows:
        stub = stubs.get("-".join(row["package"].split("-")[:2]))
        for column in ("architectures", "partial") if stub else ():
            row[column] = ", ".join(name for name in row[column].split(", ") if name != stub)
    return rows


def pins(command):
    """The builds that it names. Its other words are mended as installers and indexes change."""
    return re.findall(r" ([a-z]+==?[0-9][\w.+=]*)", command.replace("===", "=="))


def test_every_option_argument_column_and_json_key_of_the_manual_is_still_there():
    promised = (RELEASED / "interface.txt").read_text().splitlines()
    assert sorted(set(promised) - set(interface())) == []


@each_release
def test_its_data_gives_the_same_rows(site, release):
    shutil.copytree(release / "data", site.root / "data", dirs_exist_ok=True)
    assert site.run("table", "--offline").err == ""
    for name in "table.csv", "unscanned.csv":
        then, now = published(release, name), site.csv(name)
        for row in then:
            row.pop("release_order", None)  # the manual says that its numbers can change
        assert [{column: row[column] for column in then[0]} for row in now] == corrected(then)


@pytest.mark.parametrize("release", [each for each in RELEASES if (each / "hand-over").is_dir()])
def test_its_hand_over_folders_are_merged(site, release):
    assert site.run("merge", release / "hand-over").status == 0
    assert site.built_for == {"torch-2.8.0+cu126-cp311-cp311-manylinux_2_28_x86_64": AMPERE}


@each_release
@pytest.mark.parametrize("option", ["--dir", "--data"])
def test_its_data_and_reports_give_the_same_advice(cli, release, option):
    for gpu, commands in json.loads((release / "advice.json").read_text()).items():
        asking = "--gpu", gpu, "--driver", "570", "--platform", "linux-64"
        advised = cli("which", "--json", option, release, *asking).json
        now = [each["install"] for each in advised if each["evidence"] == "scanned"]
        assert list(map(pins, now)) == list(map(pins, commands))


def test_a_stored_sentence_on_unmeasured_code_becomes_its_cause():
    for cause in "no-fatbins", "in-kpack", "imported":
        assert unmeasured_by(Unmeasured(cause).message) == Unmeasured(cause)
    for stored in Unmeasured("external", "a, b.bin"), Unmeasured("not-examined", "anything"):
        assert unmeasured_by(stored.message) == stored
