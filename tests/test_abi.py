"""An extension that was built for another torch."""

import io

import pytest
from elftools.elf.dynamic import DynamicSegment
from elftools.elf.elffile import ELFFile

from archmatrix.measure.binaries.linkage import linkage_in
from support.archives import AMPERE
from support.binaries import library, linking
from support.images import SITE, VENV, Image, as_folder, installed
from support.projects import add_wheel, lock_of

KEPT, GONE = "_ZN3c105ErrorC2ENSt7__cxx1112basic_stringE", "_ZN3c104cuda9SetDeviceEi"
TORCH = installed(
    "torch-2.8.0+cu128",
    {
        "torch/lib/libc10.so": linking(exports=[KEPT]),
        "torch/lib/libtorch_cuda.so": linking(
            "libc10.so", imports=[KEPT, GONE], code=library(AMPERE)
        ),
    },
)


def extension(*imports, **more):
    return linking("libc10.so", imports=["memcpy", *imports], code=library(AMPERE), **more)


CASES = {
    "all there": ({"flash/_C.so": extension(KEPT)}, None),
    "one that torch only imports": ({"flash/_C.so": extension(KEPT, GONE)}, "fails"),
    "a weak one": ({"flash/_C.so": extension(KEPT, weak=[GONE])}, None),
    "one of its own": (
        {"flash/_C.so": extension(GONE), "flash/b.so": linking("libc10.so", exports=[GONE])},
        None,
    ),
    "an optional library": (
        {"flash/_C.so": extension(KEPT), "flash/libb.so": linking("libc10.so", imports=[GONE])},
        "warns",
    ),
    "a second module": (
        {"flash/op3d.so": extension(KEPT), "flash/op2d.so": linking("libc10.so", imports=[GONE])},
        "fails",
    ),
    "one for each torch": (
        {"flash/24/_C.so": extension(GONE), "flash/28/_C.so": extension(KEPT)},
        "warns",
    ),
}


@pytest.mark.parametrize(("files", "severity"), CASES.values(), ids=CASES)
def test_the_symbols_are_compared_on_disk_and_in_an_image(cli, env, files, severity):
    every = TORCH | installed("flash_attn-2.6.3", files, ["torch"])
    as_folder(
        {name.removeprefix(f"{SITE}/"): data for name, data in every.items()}, env.site_packages
    )
    ran = cli("doctor", "--env", env.root, "--gpu", "A100", "--json")
    (in_image,) = cli("check", Image(VENV | every).saved(), "--gpu", "A100", "--json").json
    for findings in ran.json["packages"][1]["verdicts"][0]["findings"], in_image["findings"]:
        found = [each["severity"] for each in findings if each["id"] == "abi-mismatch"]
        assert found == ([severity] if severity else [])
    assert ran.status == (severity == "fails")


OLD_FLASH = {"flash/_C.so": extension(GONE)}
USER = "root/.local/lib/python3.12/site-packages"
IN_AN_IMAGE = {
    "pip install --user": (TORCH | installed("flash-1", OLD_FLASH, folder=USER), "fails"),
    "pip install --target": (TORCH | installed("flash-1", OLD_FLASH, folder="app"), "fails"),
    "built in place": (TORCH | {"app/_C.so": extension(GONE)}, "fails"),
    "without GPU code": (
        TORCH | installed("codec-1", {"_C.so": linking("libc10.so", imports=[GONE])}),
        "fails",
    ),
    "beside a libtorch for C++": (
        {"opt/lib/libc10.so": linking(exports=[KEPT]), "app/libops.so": extension(GONE)},
        "fails",
    ),
    "without any torch": (installed("flash-1", OLD_FLASH), "warns"),
}


@pytest.mark.parametrize(("files", "severity"), IN_AN_IMAGE.values(), ids=IN_AN_IMAGE)
def test_an_extension_is_compared_wherever_it_lies(cli, files, severity):
    ran = cli("check", Image(VENV | files).saved(), "--gpu", "A100", "--json")
    findings = (each for environment in ran.json for each in environment["findings"])
    assert [each["severity"] for each in findings if each["id"] == "abi-mismatch"] == [severity]
    assert ran.status == 1


def test_the_remedy_names_all_that_the_right_wheel_must_have(cli):
    files = (
        VENV | TORCH | installed("flash_attn-2.6.3", {"flash/_C.so": extension(GONE)}, ["torch"])
    )
    said = cli("check", Image(files).saved(), "--gpu", "A100").out
    assert f"needs 1 symbol that torch 2.8.0 lacks, and so will not load: {GONE}" in said
    assert "for torch 2.8, CUDA 12.8, the C++11 ABI (cxx11abiTRUE) and Python 3.12." in said


@pytest.mark.parametrize(
    ("torch", "label", "named"),
    [
        ("2.8.0", "cu12torch2.4cxx11abifalse", "torch 2.4"),
        ("2.8.0", "cu12torch2.8cxx11abifalse", "the old C++ ABI"),
        ("2.8.0", "cu12torch2.8cxx11abitrue", None),
        ("2.10.0", "pt28cu128", "torch 2.8"),
        ("2.10.0", "pt210cu128", None),
        ("2.1.0", "pt21cu121", None),
        ("2.10.0", "torch2100cu128", None),
        ("2.8.0", "torch280cu128", None),
        ("2.1.0", "torch210cu121", None),
        ("2.8.0", "pyt240cu121", "torch 2.4"),
        ("2.8.0", "cu12torch25.06", None),
        ("2.10.0", "torch2.9.0andhigher", None),
        ("2.8.0", "torch2.9.0andhigher", "torch 2.9"),
        ("2.8.0", "opt20", None),
    ],
)
def test_in_a_lock_file_a_label_only_warns(cli, mirror, server, torch, label, named):
    wheels = (
        add_wheel(mirror, f"torch-{torch}", AMPERE),
        add_wheel(mirror, f"flash-2+{label}", AMPERE),
    )
    ran = cli("check", lock_of(*wheels, url=server.url), "--gpu", "A100")
    assert (ran.status, "its label names" in ran.out) == (0, bool(named))
    assert not named or f"its label names {named}" in ran.out


def test_pyelftools_reads_the_same_symbols_and_run_path():
    data = extension(KEPT, GONE, weak=["_ZN2at4weakEv"], run_path="$ORIGIN/../lib:/opt")
    (table,) = (
        e for e in ELFFile(io.BytesIO(data)).iter_segments() if isinstance(e, DynamicSegment)
    )
    needed = (e for e in table.iter_symbols() if e["st_info"]["bind"] == "STB_GLOBAL")
    (run_path,) = (tag.runpath for tag in table.iter_tags("DT_RUNPATH"))
    linkage = linkage_in(io.BytesIO(data), "_C.so")
    assert ["memcpy", *linkage.imports] == [each.name for each in needed]
    assert ":".join(linkage.run_paths) == run_path
