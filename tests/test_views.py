"""Every report is a view of the support table, and says what `which` says."""

import csv
import json
import re
import shutil
from collections import defaultdict
from xml.etree import ElementTree

import pytest

from archmatrix.advice.ranking import Advice, Query
from archmatrix.cli import main
from archmatrix.common import cores
from archmatrix.hardware.arch_lists import capability
from archmatrix.hardware.drivers import driver_branches
from archmatrix.hardware.reference import generations, known_archs
from archmatrix.model.machines import Card, Driver, Gpu
from archmatrix.model.pythons import parse_python
from archmatrix.model.targets import processors
from archmatrix.model.versions import Spec, numbers
from archmatrix.profiles.packages import common_name, profile_of, project_of
from archmatrix.store.catalogue import Catalogue
from archmatrix.store.summary import summary_in
from archmatrix.text.remedies import command_of
from support.archives import AMPERE, HOPPER, cuda_runtime
from support.manual import PROJECT

MARKS = {"native": "✅", "jit": "JIT", "unknown": "❓", "no": "❌"}


@pytest.fixture(scope="module")
def reports(frozen_data, tmp_path_factory):
    root = tmp_path_factory.mktemp("views")
    shutil.copytree(frozen_data, root / "data")
    assert main(["report", "--dir", str(root)]) == 0
    return root / "reports"


def advice(summary, name, platform, cards, python=""):
    return Advice(Catalogue(summary, name), Query(Spec(name), platform, python), cards)


def outcome(verdict):
    return "no" if verdict.is_blocked else verdict.answer


def verdicts_of_which(summary, name, platform):
    """Return what `which --all` says of each build, by capability."""
    built_for = {arch for row in summary.rows for arch in processors(row.code.built_for)}
    cards = [Card(Gpu(arch, arch), None, platform) for arch in {*known_archs(), *built_for}]
    return [
        (build.candidate, {card.gpu.arch: verdict for card, verdict in build.verdicts.items()})
        for build in advice(summary, name, platform, cards).ranked
    ]


def page_of(reports, name):
    path = "table.md" if name == "torch" else f"packages/{name}.md"
    return (reports / path).read_text().replace("\N{NO-BREAK SPACE}", " ").replace("\\", "")


def cell(generation, verdicts):
    archs = defaultdict(list)
    for arch in generation.archs:
        archs[outcome(verdicts[arch])].append(capability(arch))
    if len(archs) == 1:
        return MARKS[next(iter(archs))]
    return "<br>".join(f"{MARKS[e]} <sub>{' '.join(archs[e])}</sub>" for e in MARKS if e in archs)


def test_every_view_says_what_which_says(reports):
    summary = summary_in(reports).select()
    rows = defaultdict(dict)
    for row in csv.DictReader((reports / "support.csv").read_text().splitlines()):
        build = [
            row[key] for key in ("name", "release", "source", "variant", "toolkit", "platform")
        ]
        for python in row["python"].split(", "):
            rows[*build, python][row["capability"]] = row
    unchecked = set(rows)
    places = {(profile_of(key[0]).name, key[5]) for key in rows}
    for name, platform in sorted(places):
        for candidate, verdicts in verdicts_of_which(summary, name, platform):
            build, toolkit = candidate.build, candidate.row.toolkit
            if candidate.row.state == "no-gpu-code" or common_name(build.name) != common_name(name):
                continue
            for python in candidate.pythons or [build.python]:
                key = build.name, build.release, build.source, build.variant, toolkit.exact_name
                unchecked.discard(key := (*key, build.platform, python))
                assert rows[key], key
                for arch, row in rows[key].items():
                    runs = "" if verdicts[arch].answer == "unknown" else str(verdicts[arch].runs)
                    assert (row["verdict"], row["runs"]) == (outcome(verdicts[arch]), runs.lower())
                    assert row["evidence"] == candidate.evidence
            if name == project_of(name):
                for vendor in candidate.row.code.vendors:
                    cells = " | ".join(cell(e, verdicts) for e in generations(vendor, platform))
                    title = re.escape(f"**{build.release}** {toolkit.title}".strip())
                    line = rf"{title}<br><sub>[^|]*\| {re.escape(cells)} \|"
                    assert re.search(line, page_of(reports, name)), candidate.title
    assert unchecked == set()


def test_the_picture_and_the_best_builds_say_what_which_says(reports):
    summary, columns = summary_in(reports).select(), generations("nvidia", "linux-64")
    judged = verdicts_of_which(summary, "torch", "linux-64")
    picture = ElementTree.parse(reports / "matrix.svg").getroot()
    labels = [e.text for e in picture.findall("{*}text") if re.match(r"\d+\.\d+", e.text or "")]
    states = [each.get("class") for each in picture.findall("{*}g")]
    assert len(states) == len(labels) * len(columns) > 0
    for at, label in enumerate(labels):
        oldest, newest = numbers(label)[:2], numbers(label)[-2:]
        every_series = {numbers(candidate.build.release)[:2] for candidate, _ in judged}
        for series in (each for each in every_series if oldest <= each <= newest):
            of_series = [v for e, v in judged if numbers(e.build.release)[:2] == series]
            for column, generation in enumerate(columns):
                found = {outcome(each[arch]) for each in of_series for arch in generation.archs}
                assert states[at * len(columns) + column] == next(e for e in MARKS if e in found)

    table = page_of(reports, "torch").split("## ")[1].replace("&lt;", "<")
    for generation in columns:
        for arch in generation.archs:
            asked = advice(summary, "torch", "linux-64", [Card(Gpu(arch, arch), None, "linux-64")])
            named = rf"\*\*{generation.name}( {capability(arch)})?\*\*.*"
            expected = f"<code>{command_of(asked.install(asked.best))}<" if asked.best else "❌"
            assert expected in re.search(named, table)[0]


def first_that_fits(entries, python, driver):
    for entry in entries:
        oldest = numbers(entry["min_driver"] or "0")
        is_new_enough = numbers(driver) >= oldest[: len(numbers(driver))]
        is_old_enough = numbers(driver)[0] <= int(entry["max_driver"] or 9999)
        if python in entry["python"] and is_new_enough and is_old_enough:
            return entry
    return None


@pytest.mark.parametrize("python", ["3.8", "3.11", "3.13"])
def test_the_first_entry_of_the_api_that_fits_is_what_which_advises(reports, python):
    summary = summary_in(reports).select()
    projects = json.loads((reports / "api/v1/index.json").read_text())["projects"]
    assert "torch" in projects
    assert "libtorch" not in projects
    for name in projects:
        file = json.loads((reports / f"api/v1/{name}.json").read_text())
        for platform, entries in file["platforms"].items():
            drivers = [Driver(str(each)) for each in driver_branches(platform)[-14:] if each % 2]
            drivers += map(Driver, ["470", "525.50", "570.124.06", "580", "590"])
            columns = [*generations("nvidia", platform), *generations("amd", platform)]
            archs = [each.archs[-1] for each in columns if not each.only_on]
            cards = [
                Card(Gpu(arch, arch), driver, platform)
                for arch in archs
                for driver in (drivers if arch.startswith("sm_") else [None])
            ]
            asked = advice(summary, name, platform, cards, parse_python(python))
            for card in cards:
                builds = sorted((each.on([card]) for each in in_catalogue_order(asked)), key=rank)
                best = next((each for each in builds[:1] if each.is_usable), None)
                driver = card.driver.version if card.driver else "0"
                entry = first_that_fits(entries[card.gpu.arch], python, driver)
                expected = best and (command_of(asked.install(best)), best.candidate.evidence)
                assert (entry and (entry["install"], entry["evidence"])) == expected, (name, card)


def in_catalogue_order(asked):
    order = {
        id(each): at for at, each in enumerate(asked.catalogue.candidates(asked.query.spec.name))
    }
    return sorted(asked.ranked, key=lambda build: order[id(build.candidate)])


def rank(build):
    return build.rank


def test_the_manuals_use_of_the_api_gives_the_command_of_which(cli, reports):
    manual = (PROJECT / "docs/reports.md").read_text("utf-8")
    (example,) = re.findall(r"```py\n(.*?)```", manual, re.DOTALL)
    asking = "--gpu", "6.1", "--driver", "570.124.06", "--python", "3.12", "--platform", "linux-64"
    expected = cli("which", "--json", *asking).json[0]["install"]
    names = {}
    exec(example.replace("https://example.org/reports", reports.as_uri()), names)
    assert names["best"]["install"] == expected


def test_a_build_whose_framework_fails_is_a_failure_in_every_view(site, index, mirror):
    index.add("torch-2.8.0", AMPERE, cuda_runtime("12.8.90"))
    index.add("torchvision-0.23.0", HOPPER, ["torch==2.8.0"])
    site.table(mirror)
    rows = (each for each in site.csv("support.csv") if each["evidence"] == "scanned")
    (row,) = (e for e in rows if (e["name"], e["capability"]) == ("torchvision", "sm_90"))
    assert (row["verdict"], row["runs"], row["caveat"]) == ("no", "false", "dependency")
    assert "| ✅ | ✅ | ❌ | ❌ | ❌ |" in site.text("packages/torchvision.md")
    api = json.loads(site.text("api/v1/torchvision.json"))
    assert [e for e in api["platforms"]["linux-64"]["sm_90"] if e["source"] == "pypi"] == []


def test_a_split_package_is_one_project_and_names_the_holder_of_its_code(reports):
    rows = list(csv.DictReader((reports / "table.csv").read_text().splitlines()))
    assert {row["name"] for row in rows if row["project"] == "torch"} == {
        "torch",
        "pytorch",
        "libtorch",
    }
    holders = {row["code_in"] for row in rows if row["name"] == "pytorch"} - {""}
    assert holders
    assert holders <= {row["package"] for row in rows if row["name"] == "libtorch"}


def test_every_core_gives_the_same_reports_as_one(site, index, mirror, monkeypatch):
    index.add("torch-2.8.0", AMPERE)
    index.add("vllm-0.11.0", HOPPER, ["torch==2.8.0"])
    site.table(mirror)
    monkeypatch.setattr(cores, "_BUILDS_WORTH_FORKING_FOR", 0)
    forked = site.sibling("forked")
    forked.table(mirror)
    assert forked.stored() == site.stored()
