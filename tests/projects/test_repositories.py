"""Dependencies that come from git."""

import pytest

from support.archives import AMPERE, HOPPER
from support.images import as_folder
from support.projects import add_wheel, commit, git, write

PLAIN = {"setup.py": b"from setuptools import setup\nsetup(name='ext', version='1')"}
KERNELS = {"csrc/kernel.cu": b""}


@pytest.fixture
def checked(cli, mirror):
    add_wheel(mirror, "kernels-1.0", HOPPER)

    def check(address):
        file = write("requirements.txt", f"kernels\next @ git+{address}")
        ran = cli("check", file, "--gpu", "H100", "--mirror", mirror, "--json")
        assert ran.status == (not ran.json[0]["runs"] and not ran.json[0]["advisory"])
        return ran.json[0]["verdict"], str(ran.json[0]["packages"])

    return check


def test_the_pinned_commit_is_the_one_that_is_listed(checked, tmp_path):
    folder = tmp_path / "ext"
    first = commit(folder, PLAIN)
    git(folder, "tag", "v1")
    commit(folder, KERNELS)
    for revision in first, first[:8], "v1":
        assert checked(f"{folder.as_uri()}@{revision}")[0] == "native"
    for revision in "", "@main":
        verdict, said = checked(f"{folder.as_uri()}{revision}")
        assert (verdict, "builds-from-source" in said) == ("unknown", True)
    assert checked(f"{folder.as_uri()}@nosuch")[0] == "unknown"


def test_what_it_requires_is_judged_too(checked, mirror, tmp_path):
    add_wheel(mirror, "old-1.0", AMPERE)
    setup = b"import setuptools\nsetuptools.setup(install_requires=['old'])"
    commit(tmp_path / "ext", {"python/setup.py": setup} | KERNELS)
    verdict, said = checked(f"{(tmp_path / 'ext').as_uri()}#subdirectory=python")
    assert verdict == "no", said


@pytest.mark.parametrize(
    ("files", "address", "outcome"),
    [
        (PLAIN, "../inner", "native"),
        (KERNELS, "../inner", "kernel.cu"),
        (PLAIN, "../gone", "vendor/s"),
    ],
)
def test_submodules_are_followed(checked, tmp_path, files, address, outcome):
    commit(tmp_path / "ext", PLAIN, (address, commit(tmp_path / "inner", files)))
    verdict, said = checked((tmp_path / "ext").as_uri())
    assert verdict == outcome or (verdict == "unknown" and outcome in said)


def test_an_empty_submodule_of_a_folder_is_unknown(cli, mirror, tmp_path):
    add_wheel(mirror, "kernels-1.0", HOPPER)
    as_folder(PLAIN | {".gitmodules": b"[submodule 's']\n\tpath = vendor/s\n"}, tmp_path / "ext")
    file = write("requirements.txt", "kernels\n./ext")
    ran = cli("check", file, "--gpu", "H100", "--mirror", mirror)
    assert (ran.status, "submodule vendor/s" in ran.out) == (1, True)


def test_under_a_mirror_no_other_host_is_asked_and_a_waiver_holds(checked, cli, server, mirror):
    verdict, said = checked(f"{server.url.replace('//', '//me:S3CRET@')}/ext.git@main")
    assert (verdict, server.log, "S3CRET" in said) == ("unknown", [], False)
    write("pyproject.toml", "[[tool.archmatrix.waiver]]\npackage='ext'\ngpu='H100'\nreason='ours'")
    assert cli("check", "requirements.txt", "--gpu", "H100", "--mirror", mirror).status == 0


def test_no_transport_runs_a_command(checked, tmp_path, monkeypatch):
    (tmp_path / ".gitconfig").write_text("[protocol]\nallow = always")
    commit(tmp_path / "ext", PLAIN, (f"ext::touch {tmp_path}/ran", "1" * 40))
    assert checked((tmp_path / "ext").as_uri())[0] == "unknown"
    assert not (tmp_path / "ran").exists()


def test_a_project_whose_build_leads_out_of_its_folder_has_the_kernels_there(checked, tmp_path):
    setup = b"import setuptools\nrun(['cmake', '..'])\nsetuptools.setup()"
    commit(tmp_path / "ext", {"python/setup.py": setup} | KERNELS)
    assert checked(f"{(tmp_path / 'ext').as_uri()}#subdirectory=python")[0] == "unknown"
