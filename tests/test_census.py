"""Every GPU package of a channel, the reports on them all, and a table of one's own wheels."""

import pytest

import archmatrix
from archmatrix.common import limits
from archmatrix.stages import run
from archmatrix.store import selection
from support.archives import AMPERE, HOPPER, LINUX, cuda_runtime, wheel
from support.binaries import REAL, library
from support.workflow import git, start_remote

pytestmark = pytest.mark.usefixtures("without_declared_builds")

CUDA = ["cuda-version >=12.9,<13"]


@pytest.fixture
def census(site, mirror):
    def configure(*lines, packages='"*"'):
        source = f'[sources.forge]\nchannel = "{mirror}/conda-forge"\npackages = [{packages}]'
        text = "\n".join(['platforms = ["linux-64"]', source, *lines])
        (site.root / "data/sources.toml").write_text(text)

    configure()
    return configure


def table(site, *arguments):
    ran = site.run("table", *arguments)
    assert ran.status == 0, ran.text
    return ran


def test_every_gpu_package_is_selected_and_no_other(site, channel, census):
    channel.add("by-need-1.0-h1_0.conda", depends=CUDA)
    channel.add("by-label-1.0-cuda129_h1_0.conda")
    channel.add("by-constraint-1.0-h1_0.conda", constrains=CUDA)
    channel.add("plain-1.0-h1_0.conda", depends=["zlib"])
    channel.add("by-need-1.0-cpu_h1_0.conda")
    table(site)
    assert sorted(site.column("name").values()) == ["by-constraint", "by-label", "by-need"]
    assert "forge | complete: 3 of 3" in site.text("table.md")


def test_latest_limits_all_but_the_packages_that_are_named(site, channel, census):
    for name in "shop", "named":
        for version in "1.9", "1.10", "1.11":
            channel.add(f"{name}-{version}-cuda129_0.conda")
    census("latest = 2", packages='"named", "*"')
    table(site)
    assert [name for name in site.built_for if "1.9" in name] == ["named-1.9-cuda129_0"]
    assert len(site.built_for) == 5
    assert "only 2 of its releases" in site.run("which", "shop", "--gpu", "V100").out


def test_a_build_that_falls_out_of_latest_unscanned_is_not_pending_for_ever(site, channel, census):
    census("latest = 1")
    channel.add("shop-1.0-cuda129_0.conda")
    for stage in "fetch", "select":
        site.run(stage)
    channel.add("shop-2.0-cuda129_0.conda")
    table(site)
    assert (list(site.built_for), site.unscanned) == (["shop-2.0-cuda129_0"], {})


@pytest.mark.parametrize(("line", "packages"), [("latest = 0", '"*"'), ("latest = 2", '"shop"')])
def test_a_latest_that_means_nothing_is_an_error(site, census, line, packages):
    census(line, packages=packages)
    ran = site.run("table")
    assert ran.status == 2
    assert "latest in [sources.forge]" in ran.err


def test_a_metapackage_gets_the_code_of_the_package_that_it_pins(site, channel, census):
    channel.add("engine-2.1-h1_0.conda", HOPPER, CUDA)
    channel.add("shop-2.1-h2_0.conda", {}, [*CUDA, "engine 2.1 h1_0"])
    channel.add("cart-core-3.0-h1_0.conda", constrains=CUDA)
    channel.add("cart-3.0-h2_0.conda", {}, [*CUDA, "cart-core 3.0 h1_0"])
    table(site)
    assert (site.built_for["shop-2.1-h2_0"], site.built_for["cart-3.0-h2_0"]) == (HOPPER, AMPERE)


def test_a_package_without_a_binary_costs_no_download(site, channel, server):
    noise = library("sm_80", weight=900_000)
    files = {"include/cuda/std/array": noise, "share/doc/cccl/LICENSE": noise[::-1]}
    path = channel.add("cuda-cccl-12.9-h1_0.conda", files, CUDA)
    ran = site.table(server.url, "--source", "conda-forge", "--package", "*")
    assert site.unscanned == {"cuda-cccl-12.9-h1_0": "no-gpu-code: it has no GPU code"}
    assert " kB downloaded" in ran.out
    assert path.stat().st_size > 1500000


def test_pytorch_comes_first_and_then_the_newest_of_each_package(site, channel, server):
    for name in "a", "b", "pytorch":
        for version in "1.0", "2.0":
            channel.add(f"{name}-{version}-cuda129_0.conda")
    site.table(server.url, "--source", "conda-forge", "--package", "a=2")
    plan = site.table(server.url, "--source", "conda-forge", "--package", "*", "--dry-run").out
    order = [line.split()[2].rsplit("-", 1)[0] for line in plan.splitlines()[:-1]]
    assert order == ["pytorch-2.0", "pytorch-1.0", "b-2.0", "a-1.0", "b-1.0"]


def test_follow_pins_scans_the_gpu_libraries_that_builds_pin(site, index, cli):
    text = f'[sources.ours]\nindex = "{index.root}"\npackages = ["torch"]\nfollow_pins = true'
    (site.root / "data/sources.toml").write_text(text)
    pins = ["cuda-toolkit[cublas]==13.0.2", "nvidia-nccl-cu13==2.28.9", "sympy==1.13.1"]
    index.add("torch-2.11.0", requires=pins)
    parts = [f"nvidia-{name}==13.1.0.*; extra == '{name}'" for name in ("cublas", "npp")]
    index.add("cuda_toolkit-13.0.2", {}, parts)
    for release in "nccl_cu13-2.28.9", "nccl_cu13-2.30.7", "cublas-13.1.0.3", "npp-13.1.0.3":
        index.add(f"nvidia_{release}")
    index.add("sympy-1.13.1")
    assert "4 scanned, 0 reused" in table(site).out
    versions = sorted(name.split("-cp")[0] for name in site.built_for)
    assert versions == ["nvidia_cublas-13.1.0.3", "nvidia_nccl_cu13-2.28.9", "torch-2.11.0"]
    assert "0 scanned, 4 reused" in table(site).out


@pytest.fixture
def ecosystem(site, channel, census):
    channel.add("modern-1.0-cuda129_0.conda", "sm_70 sm_80 sm_90")
    channel.add("modern-2.0-cuda129_0.conda", "sm_80 sm_90 sm_100 sm_120")
    channel.add("chatty-7.0-cuda129_0.conda", "sm_86 sm_120 compute_80")
    channel.add("lagging-1.0-cuda129_0.conda", "sm_70 sm_75 sm_80")
    channel.add("mixer-1.0-cuda129_0.conda", {"k.so": (REAL / "named/compiles.so").read_bytes()})
    table(site)
    return {(row["name"], row["generation"]): row for row in site.csv("ecosystem.csv")}


def test_ecosystem_csv_has_the_newest_release_and_the_last_that_runs(ecosystem):
    def cells(name, generation):
        return list(ecosystem[name, generation].values())[4:8]

    assert cells("modern", "Volta") == ["no", "2.0", "1.0", ""]
    assert cells("modern", "Hopper") == ["native", "2.0", "2.0", "525.60.13"]
    assert cells("chatty", "Hopper") == ["jit", "7.0", "7.0", "555.42.02"]
    assert cells("mixer", "Turing")[0] == "jit"


def test_ecosystem_md_counts_and_names_the_packages(site, ecosystem):
    text = site.text("ecosystem.md")
    assert "| Hopper | 1 | 2 | 0 | 1 |" in text
    assert "| [lagging](packages/lagging.md) 1.0 | not at all |" in text
    assert (
        "| [chatty](packages/chatty.md) 7.0 | Ampere and Hopper | 555.42.02 | 525.60.13 |" in text
    )
    assert "| forge | every GPU package | 4 counted | complete: 5 of 5 builds scanned |" in text
    assert "The newest release of all 4 projects" in site.text("ecosystem.svg")


def test_changes_csv_has_what_each_release_gained_and_lost(site, ecosystem):
    changes = {row["capability"]: (row["before"], row["after"]) for row in site.csv("changes.csv")}
    assert (changes["sm_70"], changes["sm_120"]) == (("native", "no"), ("no", "native"))
    assert "sm_80" not in changes
    assert {(row["release"], row["previous"]) for row in site.csv("changes.csv")} == {
        ("2.0", "1.0")
    }


def test_analysts_get_sizes_an_order_bytes_and_dates(site, index, mirror):
    for version in "2.9.1", "2.10.0":
        path = index.add(f"torch-{version}", attributes='data-upload-time="2026-01-21T10:00:00Z"')
    site.table(mirror)
    newest = max(site.csv("table.csv"), key=lambda row: int(row["release_order"]))
    assert (newest["release"], newest["published"]) == ("2.10.0", "2026-01-21")
    assert int(newest["size"]) == path.stat().st_size
    assert archmatrix.load(site.root, "targets")["bytes"].min() > 500


def test_table_md_has_the_best_builds_then_the_matrix_then_the_list(site, index, mirror):
    index.add("torch-2.8.0+cu128", {"k.so": library(HOPPER, "sm_50", weight=90_000)})
    site.table(mirror)
    headings = [line for line in site.text("table.md").splitlines() if line.startswith("## ")]
    assert headings[0] == "## The best build of PyTorch on linux-64, NVIDIA"
    assert headings.index("## PyTorch on linux-64, NVIDIA") < headings.index(
        "## Builds in pypi, linux-64"
    )
    assert "| sm_80, sm_90, compute_90 | sm_50 |" in site.text("table.md")


@pytest.mark.parametrize(
    ("asked", "found"),
    [
        ("jax", {"jax-cuda12-plugin", "jaxlib"}),
        ("cupy", {"cupy-cuda12x", "cupy"}),
        ("onnxruntime", {"onnxruntime-gpu"}),
        ("faiss", {"faiss-gpu-cu12"}),
        ("xgboost", {"xgboost"}),
        ("faiss-gpu-cu12", {"faiss-gpu-cu12"}),
    ],
)
def test_the_names_that_people_use_find_the_packages(site, mirror, channel, index, asked, found):
    for name in "jaxlib", "libfaiss", "libxgboost", "cupy-core":
        channel.add(f"{name}-1.0-cuda129_0.conda")
    channel.add("cupy-1.0-cuda129_1.conda", {}, ["cupy-core 1.0 cuda129_0"])
    wheels = "jax_cuda12_plugin jax_cuda12_pjrt cupy_cuda12x onnxruntime_gpu faiss_gpu_cu12 xgboost"
    for name in wheels.split():
        index.add(f"{name}-1.0")
    site.run("table", "--channel", channel.root, "--index", index.root)
    builds = site.run("which", asked, "--gpu", "A100", "--platform", "linux-64", "--json").json
    assert {each["name"] for each in builds} == found


@pytest.mark.parametrize("options", [[], ["--offline"]])
@pytest.mark.parametrize("is_flat", [False, True])
def test_a_table_of_ones_own_wheels_works_at_the_first_try(cli, tmp_path, index, options, is_flat):
    for name in "shop", "cart":
        filename = f"{name}-1.0-py3-none-{LINUX}.whl"
        if is_flat:
            index.root.mkdir(exist_ok=True)
            (index.root / filename).write_bytes(wheel(filename, {"k.so": library(AMPERE)})[0])
        else:
            index.add(f"{name}-1.0")
    ran = cli("table", "--index", f"ours={index.root}", *options)
    assert ran.status == 0
    assert "table.md has 2 builds" in ran.out
    text = (tmp_path / "reports/table.md").read_text()
    assert "## cart on" in text
    assert "## shop on" in text
    assert "torch" not in text


def test_a_table_without_a_build_says_why(cli, index, server):
    index.add("shop-1.0", tag="py3-none-macosx_11_0_arm64")
    for options, reason in (
        (["--index", index.root], "--platform names another"),
        (["--index", f"{server.url}/pypi", "--offline"], "--offline reads only"),
    ):
        ran = cli("table", *options)
        assert ran.status == 1
        assert reason in ran.err
    assert "--package" in cli("table", "--index", f"{server.url}/pypi").err


# Data that scales


def test_a_question_reads_only_the_packages_that_it_is_about(site, cli, server, mirror, ecosystem):
    (mirror / "reports").symlink_to(site.root / "reports")
    assert cli("which", "modern", "--gpu", "H100", "--data", f"{server.url}/reports").status == 0
    assert [len(server.gets(f"summary/{name}.json")) for name in ("modern", "chatty")] == [1, 0]


def test_a_day_rewrites_only_what_changed_and_equals_a_fresh_run(site, channel, ecosystem):
    untouched = [site.root / "reports/packages/chatty.md", site.root / "data/summary/chatty.json"]
    before = [path.stat().st_mtime_ns for path in untouched]
    channel.add("modern-1.5-cuda129_0.conda", HOPPER)
    table(site)
    assert [path.stat().st_mtime_ns for path in untouched] == before
    fresh = site.sibling("fresh")
    (fresh.root / "data/sources.toml").write_bytes((site.root / "data/sources.toml").read_bytes())
    table(fresh)
    assert site.stored() == fresh.stored()


def test_a_pull_during_a_run_leaves_no_report_stale_for_good(site, index, mirror, monkeypatch):
    index.add("torch-2.8.0+cu126")
    site.table(mirror)
    index.add("torch-2.9.0+cu126")
    (record,), report = site.records(), run.report

    def pull_and_report(*arguments):
        record.write_text(record.read_text().replace("sm_86", "sm_89"))
        report(*arguments)

    with monkeypatch.context() as during:
        during.setattr(run, "report", pull_and_report)
        assert "changed during the run" in site.table(mirror).err
    assert "sm_89" in site.run("which", "torch==2.8.0", "--gpu", "RTX 4090").out
    site.table(mirror)
    assert sorted(site.built_for.values()) == [AMPERE, "sm_80 sm_89"]


def test_files_that_grow_too_large_are_split_and_read_whole(site, index, mirror, monkeypatch):
    for minor in range(30):
        index.add(f"torch-2.{minor}.0", requires=cuda_runtime("12.6.77"))
    whole = site.sibling("whole")
    whole.table(mirror)
    monkeypatch.setattr(limits, "COMMITTED_FILE_BYTES", 3000)
    monkeypatch.setattr(selection, "_BUILDS_IN_A_FILE", 8)
    site.table(mirror)
    for folder in "data/summary", "data/selection/pypi":
        assert len(list((site.root / folder).iterdir())) > 2
    for name in "table", "support", "targets":
        assert (site.root / f"reports/{name}-2.csv").exists()
        assert archmatrix.load(site.root, name).equals(archmatrix.load(whole.root, name))
    asking = "which", "--gpu", "A100", "--all", "--json"
    assert site.run(*asking).json == whole.run(*asking).json
    assert "0 scanned, 30 reused" in site.table(mirror).out


def test_an_oversized_package_costs_only_itself(site, index, mirror, monkeypatch):
    index.add("torch-2.8.0+cu126")
    index.add("torch-2.9.0+cu126", {f"torch/{n}.so": library(AMPERE) for n in range(40)})
    monkeypatch.setattr(limits, "COMMITTED_FILE_BYTES", 5000)
    site.table(mirror)
    (reason,) = site.unscanned.values()
    assert len(site.built_for) == 1
    assert "the size of its record is over" in reason


def test_publish_never_commits_a_file_that_github_would_refuse(site, index, mirror, monkeypatch):
    remote = start_remote(site, monkeypatch)
    index.add("torch-2.8.0+cu126")
    site.table(mirror)
    monkeypatch.setattr(limits, "REFUSED_FILE_BYTES", 900_000)
    (site.root / "data/notes.bin").write_bytes(bytes(1_000_000))
    ran = site.run("publish", "--push")
    assert ran.status == 0
    assert "data/notes.bin is left out" in ran.err
    pushed = git(remote, "ls-tree", "-r", "--name-only", "main").split()
    assert "reports/table.csv" in pushed
    assert "data/notes.bin" not in pushed


def forge(site, mirror, more=""):
    text = f'[sources.forge]\nchannel = "{mirror}/conda-forge"\npackages = ["*"]\n{more}'
    (site.root / "data/sources.toml").write_text(text)
    assert site.run("table").status == 0
    return site


@pytest.mark.parametrize("pin", ["{} 2.19 {}", '{}[version="==2.19",build="{}"]'])
@pytest.mark.parametrize("packages", ['"*"', '"tensorflow"'])
def test_code_is_followed_through_several_pins_and_steps(site, channel, mirror, pin, packages):
    def add(name, code, *pinned):
        depends = [pin.format(each, "cuda128_0") for each in pinned]
        channel.add(f"{name}-2.19-cuda128_0.conda", code, depends=depends)

    add("tensorflow", {}, "tensorflow-base", "tensorflow-estimator")
    add("tensorflow-base", {}, "libtensorflow_cc", "libtensorflow_framework")
    add("tensorflow-estimator", {})
    add("libtensorflow_cc", HOPPER)
    add("libtensorflow_framework", {})
    text = f'[sources.forge]\nchannel = "{mirror}/conda-forge"\npackages = [{packages}]'
    (site.root / "data/sources.toml").write_text(text)
    assert site.run("table").status == 0
    assert site.built_for["tensorflow-2.19-cuda128_0"] == HOPPER
    best, *_ = site.run(
        "which", "tensorflow", "--gpu", "H100", "--platform", "linux-64", "--json"
    ).json
    assert best["name"] == "tensorflow"


def test_a_package_for_cpus_is_no_holder_whatever_its_name(site, channel, mirror):
    channel.add("pocl-cuda-7.0-h1_0.conda", HOPPER, depends=["pocl-core 7.0 h2_0", "__cuda"])
    channel.add("pocl-core-7.0-h2_0.conda", {})
    assert forge(site, mirror).built_for == {"pocl-cuda-7.0-h1_0": HOPPER}


def test_the_last_gpu_build_of_a_package_is_marked_when_it_is_deleted(site, channel, mirror):
    for name in "shop-1.0-cuda129_0", "shop-1.0-cpu_0", "other-1.0-cuda129_0":
        channel.add(f"{name}.conda", HOPPER if "cuda" in name else {})
    forge(site, mirror)
    del channel.indexes["linux-64"]["packages.conda"]["shop-1.0-cuda129_0.conda"]
    channel.write()
    assert forge(site, mirror).column("withdrawn")["shop-1.0-cuda129_0"] == "removed"


def test_a_build_that_has_left_latest_is_scanned_again_when_it_changes(site, channel, mirror):
    channel.add("shop-1.0-cuda129_0.conda", HOPPER)
    forge(site, mirror, "latest = 1")
    channel.add("shop-2.0-cuda129_0.conda", HOPPER)
    forge(site, mirror, "latest = 1")
    channel.add("shop-1.0-cuda129_0.conda", AMPERE)
    assert forge(site, mirror, "latest = 1").built_for["shop-1.0-cuda129_0"] == AMPERE


@pytest.mark.parametrize("listed", ["mart-1.0-cuda128_0", "mart-1.0-cuda128_1"])
def test_a_package_with_kernels_gets_none_from_what_it_pins(site, channel, census, listed):
    files = {"lib/k.so": library("sm_80", weight=300_000)}
    channel.add("shop-1.0-cuda128_0.conda", files, depends=["mart 1.0 cuda128_0"])
    channel.add(f"{listed}.conda", "sm_90")
    table(site)
    assert site.built_for["shop-1.0-cuda128_0"] == "sm_80"


def test_a_scanned_build_that_is_replaced_by_one_for_cpus_loses_its_row(site, channel, census):
    channel.add("shop-1.0-h1_0.conda", HOPPER, depends=["__cuda"])
    channel.add("other-1.0-cuda128_0.conda")
    table(site)
    channel.add("shop-1.0-h1_0.conda", {})
    table(site)
    assert list(site.built_for) == ["other-1.0-cuda128_0"]
