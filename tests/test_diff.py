"""`diff` says which cards a change gains or loses."""

import itertools
import random
from pathlib import Path

import pytest

import archmatrix
from support.archives import LINUX, wheel
from support.binaries import elf, fatbin, library, linking
from support.images import VENV, Image, installed
from support.projects import add_sdist, add_wheel, lock_of, write


def built(release, code, requires=(), folder="."):
    files = code if isinstance(code, dict) else {"kernels/_C.so": library(code)}
    path = Path(folder, f"{release}-py3-none-{LINUX}.whl")
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(wheel(path.name, files, requires)[0])
    return path


def changes(ran):
    return {each["arch"]: each["change"] for each in ran.json["cards"] if each["change"] != "same"}


def test_it_names_the_cards_and_not_only_the_targets(cli):
    old, new = built("kernels-1", "sm_80 sm_90 compute_90"), built("kernels-2", "sm_70 sm_80 sm_90")
    ran = cli("diff", old, new, "--json")
    lost = dict.fromkeys(["sm_100", "sm_103", "sm_120", "sm_121"], "lost")
    assert (changes(ran), ran.status) == ({"sm_70": "gained", "sm_75": "gained", **lost}, 1)
    assert ran.json == archmatrix.diff(old, new)
    rtx = next(each for each in ran.json["cards"] if each["arch"] == "sm_120")
    assert (rtx["before"], rtx["after"], rtx["findings"][0]["id"]) == ("jit", "no", "no-code")
    text = cli("diff", old, new).out
    parts = "lost    Blackwell and Blackwell RTX: jit → no", "_C.so: loses compute_90", "in MB"
    assert text.index(parts[0]) < text.index(parts[1]) < text.index(parts[2])
    assert cli("diff", old, new, "--gpu", "A100,H100").status == 0


def with_marlin(own, marlin):
    code = fatbin(own, weight=90_000) + fatbin(marlin, kernel="quantized")
    return {"kernels/_C.so": elf({".nv_fatbin": code})}


WORSE = {
    "JIT for native": ("sm_80 sm_90", "sm_80 compute_80", "native → jit"),
    "a lost family": (
        with_marlin("sm_80 sm_90", "sm_80 sm_90"),
        with_marlin("sm_80 sm_90", "sm_80"),
        "kernels of Marlin are lost",
    ),
    "a library that is renamed": (
        {
            "k/_C.so": library("sm_80 sm_90", weight=90_000),
            "k.libs/libx-0a1b2c3d.so.1.2": library("sm_80 sm_90"),
        },
        {
            "k/_C.so": library("sm_80 sm_90", weight=90_000),
            "k.libs/libx-9f8e7d6c.so.1.3": library("sm_80"),
        },
        "kernels of libx.so are lost",
    ),
    "newer PTX": (
        {"k/_C.so": elf({".nv_fatbin": fatbin("sm_80 compute_80", ptx_version=(8, 4))})},
        {"k/_C.so": elf({".nv_fatbin": fatbin("sm_80 compute_80", ptx_version=(8, 7))})},
        "driver goes from 550.54.14 to 570.26",
    ),
}


@pytest.mark.parametrize(("before", "after", "said"), WORSE.values(), ids=WORSE)
def test_a_card_that_is_worse_off_fails_only_the_strict_gate(cli, before, after, said):
    old, new = built("kernels-1", before), built("kernels-2", after)
    ran = cli("diff", old, new, "--gpu", "H100")
    assert ran.status == 0, ran.out
    assert said in ran.out, ran.out
    ran = cli("diff", old, new, "--gpu", "H100", "--strict", "--json")
    assert (ran.status, changes(ran)) == (1, {"sm_90": "worse"})
    assert changes(cli("diff", new, old, "--gpu", "H100", "--json")) == {"sm_90": "better"}


def test_a_new_family_that_never_had_the_card_is_no_loss(cli):
    old, new = (
        built("kernels-1", "sm_80 sm_90"),
        built("kernels-2", with_marlin("sm_80 sm_90", "sm_90")),
    )
    ran = cli("diff", old, new, "--strict", "--json")
    assert (ran.status, changes(ran)) == (0, {})


def test_a_card_that_may_have_run_and_now_cannot_is_lost(cli):
    optional = {"k/_extra.so": library("sm_80 sm_90", weight=900_000)}
    old = built("kernels-1", {"k/_C.so": library("sm_75 sm_80 sm_90", weight=200_000), **optional})
    new = built("kernels-2", {"k/_C.so": library("sm_80", weight=200_000), **optional})
    ran = cli("diff", old, new, "--gpu", "T4", "--json")
    assert (ran.status, ran.json["cards"][0]["before"], changes(ran)) == (
        1,
        "unknown",
        {"sm_75": "lost"},
    )


def test_the_bytes_of_each_target(cli):
    ran = cli("diff", built("kernels-1", "sm_70 sm_80"), built("kernels-2", "sm_80"), "--json")
    sizes = {each["target"]: (each["before"], each["after"]) for each in ran.json["bytes"]}
    assert sizes["sm_70"][0] > sizes["sm_70"][1] == 0
    assert sizes["sm_80"][0] == sizes["sm_80"][1] > 0


@pytest.mark.parametrize("old", ["torch==2.7.1", "torch==2.7.9"])
def test_a_side_that_was_not_examined_is_never_no_change(cli, old):
    ran = cli("diff", old, "torch==2.7.9", "--offline", "--python", "3.11", "--json")
    assert ({each["change"] for each in ran.json["cards"]}, ran.status) == ({"unknown"}, 1)


def test_two_lock_files_and_a_package_that_changed_unseen(cli, mirror, server):
    kernels = add_wheel(mirror, "kernels-1.0", "sm_80")
    old = Path(lock_of(kernels, url=server.url)).rename("pylock.old.toml")
    new = lock_of(add_wheel(mirror, "kernels-2.0", "sm_90"), url=server.url)
    ran = cli("diff", old, new, "--gpu", "A100,H100", "--markdown")
    assert ran.status == 1
    assert "| ❌ lost | A100 |" in ran.out
    assert "| ✅ gained | H100 |" in ran.out

    add_sdist(mirror, "plain-1.0")
    old = write("requirements.txt", "kernels==1.0")
    new = write(
        "requirements-new.txt", "kernels==1.0\nplain @ git+https://127.0.0.1:9/plain@1234567"
    )
    ran = cli("diff", old, new, "--gpu", "A100", "--mirror", mirror, "--strict", "--json")
    assert (ran.status, changes(ran)) == (1, {"sm_80": "unknown"})


def test_two_environments(cli, env, tmp_path):
    env.install_torch("sm_70 sm_80")
    other = type(env)(tmp_path / "other")
    other.install_torch("sm_80")
    assert changes(cli("diff", env.root, other.root, "--gpu", "V100,A100", "--json")) == {
        "sm_70": "lost"
    }


def test_a_driver_upgrade(cli):
    path = built("kernels-1+cu128", "sm_70 sm_90")
    ran = cli("diff", path, "--gpu", "V100@535,H100@470", "--to-driver", "595", "--json")
    assert (ran.status, changes(ran)) == (1, {"sm_70": "lost", "sm_90": "gained"})
    ran = cli("diff", path, "--gpu", "V100", "--to-driver", "595")
    assert ran.status == 2
    assert "present driver" in ran.err
    assert cli("diff", path).status == 2


def test_in_two_folders_a_wheel_that_is_gone_loses_its_cards(cli):
    for folder, release in (
        ("old", "kernels-1+cu126"),
        ("old", "kernels-1+cu130"),
        ("new", "kernels-2+cu130"),
    ):
        built(release, "sm_70" if "cu126" in release else "sm_80", folder=folder)
    ran = cli("diff", "old", "new", "--json")
    assert (ran.status, changes(ran)) == (1, {"sm_70": "lost", "sm_75": "lost"})


def test_a_library_that_has_no_gpu_code_left_is_a_loss_unless_it_was_renamed(cli):
    main = {"k/_C.so": library("sm_80 sm_90", weight=90_000)}
    old = built("kernels-1", main | {"k/ops.so": library("sm_80 sm_90")})
    emptied = built("kernels-2", main | {"k/ops.so": elf({})})
    renamed = built("kernels-3", main | {"k/operators.so": library("sm_80 sm_90")})
    assert changes(cli("diff", old, emptied, "--gpu", "H100", "--json")) == {"sm_90": "worse"}
    assert changes(cli("diff", old, renamed, "--gpu", "H100", "--json")) == {}


def test_a_toolkit_that_both_sides_lack_hides_no_loss(cli, env, tmp_path):
    other = type(env)(tmp_path / "other")
    for each, code in (env, "sm_70 sm_80"), (other, "sm_80"):
        each.install("kernels-1", {"k/_C.so": linking("libcudart.so.99", code=library(code))})
    ran = cli("diff", env.root, other.root, "--gpu", "V100,A100", "--json")
    assert (ran.status, changes(ran)) == (1, {"sm_70": "lost"})


def test_a_wheel_for_another_platform_loses_every_card(cli):
    path = Path("kernels-2-py3-none-manylinux_2_28_aarch64.whl")
    path.write_bytes(wheel(path.name, {"kernels/_C.so": library("sm_90")})[0])
    assert changes(cli("diff", built("kernels-1", "sm_90"), path, "--json")) == {"sm_90": "lost"}


def test_a_package_that_goes_cpu_only_beside_another_is_a_loss(cli, env, tmp_path):
    other = type(env)(tmp_path / "other")
    env.install("search_gpu-1", {"search/_C.so": library("sm_90")})
    other.install("search_cpu-2", {"search/_C.so": elf({})})
    for each in env, other:
        each.install_torch()
    ran = cli("diff", env.root, other.root, "--gpu", "H100", "--strict", "--json")
    assert (ran.status, changes(ran)) == (1, {"sm_90": "worse"})


def test_a_git_pin_that_moves_is_a_change(cli, mirror):
    add_wheel(mirror, "kernels-1.0", "sm_80")
    files = [
        write(f"requirements-{commit}.txt", f"kernels\nplain @ git+https://127.0.0.1:9/p@{commit}")
        for commit in ("1234567", "89abcde")
    ]
    ran = cli("diff", *files, "--gpu", "A100", "--mirror", mirror, "--json")
    assert changes(ran) == {"sm_80": "unknown"}


def test_an_image_that_asks_for_a_newer_driver_is_worse(cli):
    files = VENV | installed("kernels-1+cu126", {"k/_C.so": library("sm_86")})
    old, new = (
        Image(files, variables=[f"NVIDIA_REQUIRE_CUDA=cuda>={cuda}"]).saved(f"{cuda}.tar")
        for cuda in ("12.6", "12.8")
    )
    ran = cli("diff", old, new, "--gpu", "RTX 3090", "--strict")
    assert (ran.status, "the oldest driver goes from 560 to 570" in ran.out) == (1, True)


@pytest.mark.parametrize(("code", "change"), [("sm_90", {}), ("sm_80", {"sm_90": "worse"})])
def test_a_library_that_moves_is_a_loss_only_if_it_drops_the_card(cli, code, change):
    main = {"k/_C.so": library("sm_80 sm_90", weight=90_000)}
    old = built("kernels-1", main | {"k/_C_attention.so": library("sm_90")})
    new = built("kernels-2", main | {"k/attention/_C.so": library(code)})
    assert changes(cli("diff", old, new, "--gpu", "H100", "--json")) == change


def test_a_spec_and_a_wheel_are_compared_as_two_builds(cli, mirror):
    add_wheel(mirror, "base-1.0", "sm_90")
    add_wheel(mirror, "kernels-1.0", "sm_80 sm_90", requires=["base"])
    new = built("kernels-2", "sm_80 sm_90")
    ran = cli("diff", "kernels==1.0", new, "--gpu", "A100,H100", "--mirror", mirror, "--json")
    assert [each["before"]["name"] for each in ran.json["packages"]] == ["kernels"]
    assert changes(ran) == {"sm_80": "unknown"}  # what it requires fails there


def test_inputs_on_which_check_disagrees_are_never_the_same(cli, tmp_path):
    chance, inputs = random.Random(31), []
    for number in range(10):
        code = library(chance.choice(["sm_80", "sm_86", "sm_90", "sm_80 compute_80"]))
        name = chance.choice(["_C.so", "_C.so", "_C.cpython-38-x86_64-linux-gnu.so"])
        files = {f"k/{name}": linking(*chance.choice([[], [], ["libcudart.so.99"]]), code=code)}
        variables = chance.choice([[], ["NVIDIA_REQUIRE_CUDA=cuda>=12.8"]])
        image = Image(VENV | installed("k-1", files), variables=variables)
        inputs.append(
            image.saved(f"{number}.tar") if number % 3 else built("k-1", files, folder=str(number))
        )
    gpu = "--gpu", "RTX 3090@550"
    passing = [each for each in inputs if cli("check", each, *gpu).status == 0]
    assert 2 < len(passing) < 8
    for good, bad in itertools.product(passing, set(inputs) - set(passing)):
        for pair in (good, bad), (bad, good):
            assert changes(cli("diff", *pair, *gpu, "--json")), pair
