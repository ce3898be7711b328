"""Fleets as people write them down, and `which` for one that no single build serves."""

from pathlib import Path

import pytest

ARCHS = "--archs", "7.0 9.0", "--cuda", "12.8", "--json"


def saved(text, encoding="utf-8"):
    Path("fleet").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    return "--fleet", "fleet"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        '[[machine]]\ngpu = "V100"\ndriver = "470.57.02"\n'
        '[[machine]]\nGPU = ["H100"]\ndriver = 535',
        "name, driver_version\nTesla V100-SXM2-16GB, 470.57.02\n\nname, driver_version\n"
        "NVIDIA H100 80GB HBM3, 535\nNVIDIA H100 80GB HBM3, 535\n",
        "node1: Tesla V100-SXM2-16GB, 470.57.02\nnode2: NVIDIA H100 PCIe, 535",
        "Driver Version;Name\n470.57.02;V100\n535;H100",
    ],
)
def test_each_machine_has_its_own_driver(cli, text, encoding):
    entries = cli("check", *ARCHS, *saved(text, encoding)).json
    assert [(each["arch"], each["driver"], each["verdict"]) for each in entries] == [
        *(("sm_70", "470.57.02", "old-driver"), ("sm_90", "535", "native"))
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[[machine]]\ngpu = 'T4'\ndrivr = '535'", "did you mean 'driver'"),
        ("[[machine]]\ngpu = 'T4'\ndriver = 535.10", "in quotes"),
        ("[[machine]]\nname = 'a'", "has no gpu"),
        ("name, driver_version\nNo devices were found", "line 2: unknown GPU"),
        ("name, driver_version\nTesla T4", "line 2: it has no driver"),
        ("", "names no machine"),
    ],
)
def test_a_fault_in_a_fleet_is_named(cli, text, message):
    ran = cli("check", *ARCHS, *saved(text))
    assert ran.status == 2
    assert message in ran.err


def test_which_proposes_the_fewest_builds_that_serve_a_fleet(cli):
    fleet = saved("GTX 1080 Ti, 535\nV100, 580\nH100, 535\nRTX 5090, 570\nGH200, 580")
    asking = "which", "torch<=2.16.0", "--python", "3.12", "--source", "pypi", *fleet
    ran = cli(*asking)
    assert ran.status == 1
    assert ran.out.startswith("No one build of torch runs on")
    served = {
        (each["version"], each["platform"]): [verdict["arch"] for verdict in each["verdicts"]]
        for each in cli(*asking, "--json").json
    }
    assert served == {
        ("2.10.0", "linux-64"): ["sm_70", "sm_90", "sm_120"],
        ("2.7.1", "linux-64"): ["sm_61"],
        ("2.16.0", "linux-aarch64"): ["sm_90"],
    }


def test_a_build_whose_cudnn_lacks_a_card_does_not_serve_the_fleet(cli):
    asking = "--gpu", "GTX 1080,5090", "--source", "pypi", "--platform", "linux-64"
    assert "torch===2.7.1" in cli("which", *asking).out
    assert cli("which", *asking, "--json").json == []


def test_doctor_shows_a_grid_for_a_fleet(site, env):
    env.install_torch()
    out = site.run("doctor", "--env", env.root, *saved("V100, 535\nH100, 535")).out
    assert "torch 2.8.0  no    native" in out


@pytest.mark.parametrize(
    "text",
    [
        "sep=;\nOur GPUs;;\nHostname;GPU;Driver\na;V100;470\nb;H100;535",
        "name,gpu,driver,memory.total [MiB]\na,V100,470,16 MiB\nb,H100,535,80 MiB",
        "a, V100, 470\nb, H100, 535",
        "host\tname\tcompute_cap\tdriver_version\na\tV100\t7.0\t470\nb\tNew\t9.0\t535",
    ],
)
def test_a_spreadsheet_with_a_title_and_hosts(cli, text):
    entries = cli("check", *ARCHS, *saved(text)).json
    assert [(e["machine"], e["arch"], e["driver"]) for e in entries] == [
        *(("a", "sm_70", "470"), ("b", "sm_90", "535"))
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[[machine]]\ngpu = 'T4'\n[[machines]]\ngpu = 'K80'", "did you mean 'machine'"),
        ("driver = '470'\n[[machine]]\ngpu = 'T4'", "unknown key 'driver'"),
        ("[[machine]]\ngpu = 'T4'\nGPU = 'K80'", "twice"),
        ("name, drvier\nT4, 470", "unknown column 'drvier'"),
        ("name, driver\nT4, 470, K80", "more cells"),
        ("Volta\ngpu\nH100", "line 1: it has no driver"),
        pytest.param("x" * 200_000, "larger than", id="long"),
        ("K80\nname, driver\nT4, 470", "line 1: it has no driver"),
    ],
)
def test_nothing_in_a_fleet_is_dropped(cli, text, message):
    ran = cli("check", *ARCHS, *saved(text))
    assert ran.status == 2
    assert message in ran.err


def test_a_driver_beside_a_fleet_that_has_drivers_gets_a_message(cli):
    ran = cli("check", *ARCHS, *saved("V100, 535"), "--driver", "470")
    assert "--driver does not apply to the 1 machine that has" in ran.err


@pytest.mark.parametrize(
    ("typed", "archs"),
    [
        ("NVIDIA RTX PRO 5000 Black...", "120"),
        ("NVIDIA RTX 4000 Ada Gener...", "89"),
        ("Tesla V100-SXM2...", "70"),
        ("g5.xlarge, p2.xlarge", "86 37"),
        ("A100 MIG; T4", "80 75"),
        ("T4 and L4", "75 89"),
        ("4x T4 + 2x GTX 1070", "75 61"),
        ("(8, 6), (9, 0)", "86 90"),
        ("A100, 40GB", "80"),
        ("ampere", "80 86"),
        ("Blackwell", "100 103 120"),
        ("8.6+", "86 89 90 100 103 120"),
        ("Volta, 10.3+@580", "70 103 120"),
        ("NVIDIA A10...", ""),
        ("A100 MIG T4", ""),
        ("g5.xlarge p2.xlarge", ""),
        ("L4 (T4)", ""),
        ("A100 MIG, V1000", ""),
    ],
)
def test_a_text_gives_all_of_its_gpus_or_an_error(cli, typed, archs):
    ran = cli("check", *ARCHS, "--platform=linux-64", "--gpu", typed)
    found = [each["arch"].removeprefix("sm_") for each in ran.json] if ran.status != 2 else []
    assert found == archs.split()


def test_a_floor_on_arm_has_the_jetsons(cli):
    ran = cli("check", *ARCHS, "--platform=linux-aarch64", "--gpu=10.3+")
    assert [each["arch"] for each in ran.json] == ["sm_103", "sm_107", "sm_110", "sm_120", "sm_121"]
