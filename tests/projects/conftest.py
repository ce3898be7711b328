import shutil

import pytest

from support.projects import ADDRESS, LOCKS


@pytest.fixture
def project(tmp_path, mirror, server, site):
    """Copies a lock file to the working folder, aimed at the test's own server."""
    shutil.copytree(LOCKS / "mirror", mirror, dirs_exist_ok=True)
    (site.root / "data/sources.toml").write_text(
        f"[sources.pypi]\nindex = 'pypi'\nmirror = '{server.url}/pypi'\n"
        f"[sources.conda-forge]\nchannel = 'conda-forge'\nmirror = '{server.url}/conda-forge'\n"
        "[sources.pytorch-wheels]\nindex = 'https://download.pytorch.org/whl'\n"
        f"mirror = '{server.url}/pytorch-wheels'\n"
    )

    def copy(name, edit=lambda text: text):
        (tmp_path / name).write_text(edit((LOCKS / name).read_text().replace(ADDRESS, server.url)))
        return name

    return copy


@pytest.fixture
def check(site, project):
    return lambda *arguments: site.run("check", "--platform", "linux-64", *arguments)
