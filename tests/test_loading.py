"""An environment is judged by the files that Python and the loader would take."""

import json
import struct
import sys

import pytest

from archmatrix.inputs.installed import loader
from support.archives import AMPERE, HOPPER, LINUX, cuda_runtime, wheel
from support.binaries import library, linking
from support.images import SITE, VENV, Image, as_folder, installed

OWN = f"cpython-3{sys.version_info.minor}-x86_64-linux-gnu.so"
STALE = "cpython-38-x86_64-linux-gnu.so"
SYMBOL = "_ZN3c104cuda9SetDeviceEi"
PACKAGE = {"ops/__init__.py": b""}


@pytest.fixture(autouse=True)
def no_system_libraries(monkeypatch):
    monkeypatch.setattr(loader, "_LOADERS_CACHE", "/nowhere")
    monkeypatch.setattr(loader, "_SYSTEM_FOLDERS", ())
    monkeypatch.delenv("LD_LIBRARY_PATH", raising=False)


@pytest.fixture
def judged(cli, env):
    """Return the verdict on an H100 and the ids of the findings that stand in its way."""

    def judge(what=env.root, *more):
        (result,) = cli("check", what, "--gpu", "H100", "--json", *more).json
        ids = {each["id"] for each in result["findings"] if each["severity"] != "notes"}
        return (
            "runs" if result["runs"] else result["verdict"],
            *sorted(ids - {"runtime-compiler"}),
        )

    return judge


def torch(code, **linked):
    lib = {"torch/lib/libtorch_cuda.so": linking(code=library(code), **linked)}
    lib["torch/lib/libc10.so"] = linking()
    return {"torch/__init__.py": b""} | lib


@pytest.mark.parametrize(("first", "second"), [(HOPPER, AMPERE), (AMPERE, HOPPER)])
@pytest.mark.parametrize("way", ["path", "path without records", "user", "system"])
def test_the_first_torch_on_the_path_decides(
    judged, env, tmp_path, monkeypatch, way, first, second
):
    python = env.site_packages.parent.name
    system = tmp_path / f"usr/lib/{python}/site-packages"
    (env.root / "pyvenv.cfg").write_text(
        f"home = {tmp_path}/usr/bin\ninclude-system-site-packages = true\n"
    )
    folder = {
        "user": tmp_path / f".local/lib/{python}/site-packages",
        "system": env.site_packages,
    }.get(way, tmp_path / "path")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "path"))
    as_folder(installed("torch-2.7.0", torch(second), folder="."), system)
    files = installed("torch-2.8.0", torch(first), folder=".")
    as_folder(torch(first) if way == "path without records" else files, folder)
    assert judged() == (("runs",) if first == HOPPER else ("no", "no-code"))


def test_in_an_image_the_folder_of_its_user_comes_first(judged):
    system = installed("torch-2.7.0", torch(AMPERE), folder="usr/lib/python3.12/site-packages")
    user = installed(
        "torch-2.8.0", torch(HOPPER), folder="root/.local/lib/python3.12/site-packages"
    )
    assert judged(Image(system | user).saved()) == ("runs",)


def test_a_package_of_another_name_can_shadow(judged, env, tmp_path, monkeypatch):
    env.install("ops_gpu-1", PACKAGE | {"ops/_C.so": library(HOPPER)})
    monkeypatch.setenv("PYTHONPATH", as_folder(PACKAGE, tmp_path / "cpu").as_posix())
    assert judged() == ("no", "cpu-only")


@pytest.mark.parametrize("needed", [["libc10.so"], []])
def test_symbols_are_held_to_the_torch_that_is_imported(judged, env, tmp_path, needed):
    env.install("torch-2.8.0", torch(HOPPER))
    extension = linking(*needed, imports=[SYMBOL], code=library(HOPPER))
    later = installed("torch-2.7.0", torch(HOPPER, exports=[SYMBOL]), folder=".")
    as_folder(later | installed("ops-1", {"ops/_C.so": extension}, folder="."), tmp_path / "later")
    (env.site_packages / "later.pth").write_text(str(tmp_path / "later"))
    assert judged() == ("native", "abi-mismatch")


def for_arm(data):
    return data[:18] + struct.pack("<H", 183) + data[20:]


MODULES = {
    "for another Python": ({f"_C.{STALE}": library(HOPPER)}, ("native", "wrong-python")),
    "a stale one has the card": (
        {f"_C.{STALE}": library(HOPPER, weight=9000), f"_C.{OWN}": library(AMPERE)},
        ("no", "no-code"),
    ),
    "a stale one lacks the card": (
        {f"_C.{STALE}": library(AMPERE, weight=9000), f"_C.{OWN}": library(HOPPER)},
        ("runs",),
    ),
    "the tag comes first": (
        {"_C.abi3.so": library(HOPPER, weight=9000), f"_C.{OWN}": library(AMPERE)},
        ("no", "no-code"),
    ),
    "for another processor": (
        {"_C.so": for_arm(linking(code=library(HOPPER)))},
        ("native", "wrong-platform"),
    ),
    "a binding without kernels": (
        {"_C.so": library(HOPPER), "dnn.so": linking("libcudnn.so.9")},
        ("native", "missing-library"),
    ),
    "a binding that lacks another library": (
        {
            "_C.so": linking("libk.so", "libmpi.so.40", run_path="$ORIGIN"),
            "libk.so": library(HOPPER),
        },
        ("unknown", "missing-library"),
    ),
    "a stale binding beside another module": (
        {
            f"_C.{STALE}": linking("libk.so", run_path="$ORIGIN"),
            "_util.abi3.so": linking(),
            "libk.so": library(HOPPER),
        },
        ("unknown", "wrong-python"),
    ),
    "code that loads only the C library": (
        {"_C.so": linking("libk.so"), "lib/libk.so": library(HOPPER), "a.py": b"CDLL('libc.so.6')"},
        ("unknown", "missing-library"),
    ),
    "its own library, out of reach": (
        {"_C.so": linking("libk.so"), "lib/libk.so": library(HOPPER)},
        ("unknown", "missing-library"),
    ),
    "its own library, by a run path": (
        {"_C.so": linking("libk.so", run_path="$ORIGIN/lib"), "lib/libk.so": library(HOPPER)},
        ("runs",),
    ),
    "its own library, by its own code": (
        {"_C.so": linking("libk.so"), "lib/libk.so": library(HOPPER), "a.py": b"ctypes.CDLL(k)"},
        ("runs",),
    ),
}


@pytest.mark.parametrize(("files", "outcome"), MODULES.values(), ids=MODULES)
def test_a_venv_and_its_image_are_judged_by_the_modules_that_load(judged, env, files, outcome):
    files = PACKAGE | {f"ops/{name}": data for name, data in files.items()}
    env.install("ops-1", files)
    folder = SITE.replace("python3.12", env.site_packages.parent.name)
    assert (
        judged()
        == judged(Image(VENV | installed("ops-1", files, folder=folder)).saved())
        == outcome
    )


def test_a_wheel_is_held_to_the_python_that_is_named(judged, tmp_path):
    path = tmp_path / f"ops-1-cp310-cp310-{LINUX}.whl"
    path.write_bytes(wheel(path.name, {"ops/_C.so": library(HOPPER)})[0])
    assert judged(path) == judged(path, "--python", "3.10") == ("runs",)
    assert judged(path, "--python", "3.12") == ("native", "wrong-python")


@pytest.mark.parametrize(
    "release", ["cupy_cuda12x-14.0.0", "jax_cuda12_plugin-0.7.0", "tensorflow-2.20.0"]
)
def test_what_a_package_opens_by_name_has_to_be_there(judged, env, tmp_path, monkeypatch, release):
    env.install(release, PACKAGE | {"ops/_C.so": linking("libcudart.so.12", code=library(HOPPER))})
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    (tmp_path / "libcudart.so.12").write_bytes(linking())
    assert judged() == ("native", "missing-library")
    for name in [
        "cublas.so.12",
        "cufft.so.11",
        "cupti.so.12",
        "cusolver.so.11",
        "cusparse.so.12",
        "nvrtc.so.12",
    ]:
        (tmp_path / f"lib{name}").write_bytes(linking())
    assert judged() == ("runs",)


def test_the_library_path_outranks_a_wheel_that_a_run_path_leads_to(
    judged, env, tmp_path, monkeypatch
):
    module = linking("libcublas.so.12", run_path="$ORIGIN/../nvidia", code=library(HOPPER))
    env.install("ops-1", PACKAGE | {"ops/_C.so": module}, cuda_runtime("12.8.90"))
    env.install("nvidia_cublas_cu12-12.8", {"nvidia/libcublas.so.12": library(HOPPER)})
    assert judged() == ("runs",)
    (tmp_path / "libcublas.so.12").write_bytes(library(AMPERE))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    assert judged() == ("no", "no-code")


PROJECTS = {
    "an unused library": ({"third_party/old/libdemo.so": library(AMPERE, weight=9000)}, "runs"),
    "a library that its code may open": (
        {"out/libk.so": library(AMPERE), "ops/a.py": b"ctypes.CDLL(path)"},
        "unknown",
    ),
    "an earlier build": ({"build_old/_C.so": library(AMPERE)}, "runs"),
    "a second package": ({"more/__init__.py": b"", "more/_C.so": library(AMPERE)}, "no"),
    "a module far down": ({"vendor/old/demo/_C.so": library(AMPERE)}, "unknown"),
}


@pytest.mark.parametrize(("files", "outcome"), PROJECTS.values(), ids=PROJECTS)
@pytest.mark.parametrize("way", ["editable", "finder", "PYTHONPATH"])
def test_a_project_s_folder_holds_packages(judged, env, tmp_path, monkeypatch, way, files, outcome):
    project = as_folder(
        PACKAGE | {"ops/_C.so": library(HOPPER, weight=4000)} | files, tmp_path / "project"
    )
    if way == "PYTHONPATH":
        monkeypatch.setenv("PYTHONPATH", str(project))
    else:
        record = env.install("ops-1", {"ops.pth": bytes(project)} if way == "editable" else {})
        origin = {"url": project.as_uri(), "dir_info": {"editable": True}}
        (record / "direct_url.json").write_text(json.dumps(origin))
        (record / "top_level.txt").write_text("ops\nmore\n")
    assert judged()[0] == outcome


def test_a_module_beside_a_shadowed_package_is_still_imported(judged, env, tmp_path, monkeypatch):
    env.install_torch()
    env.install("ops-1", PACKAGE | {"ops/a.py": b"", "ops_cuda.so": library(AMPERE)})
    monkeypatch.setenv("PYTHONPATH", str(as_folder(PACKAGE, tmp_path / "checkout")))
    assert judged() == ("no", "no-code")


def test_a_package_that_pkgutil_shares_shadows_nothing(judged, env, tmp_path, monkeypatch):
    shared = {"ns/__init__.py": b"__path__ = __import__('pkgutil').extend_path(__path__, __name__)"}
    env.install_torch()
    env.install("ops-1", shared | {"ns/ops/_C.so": library(AMPERE)})
    monkeypatch.setenv("PYTHONPATH", str(as_folder(shared, tmp_path / "more")))
    assert judged() == ("no", "no-code")


def test_what_an_earlier_python_or_pip_has_left_does_not_count(judged, env):
    env.install_torch()
    as_folder(torch(AMPERE), env.root / "lib/python3.9/site-packages")
    as_folder({"~orch/lib/libtorch_cuda.so": library(AMPERE)}, env.site_packages)
    assert judged() == ("runs",)


def test_code_that_changes_the_path_is_not_guessed_at(judged, env):
    env.install_torch()
    (env.site_packages / "a.pth").write_text("import sys; sys.path.insert(0, '/elsewhere')")
    assert judged() == ("unknown", "not-examined")


def test_the_finder_of_setuptools_says_which_copy_is_meant(judged, env, tmp_path):
    copies = {"old/ops/_C.so": library(HOPPER), "bindings/python/ops/_C.so": library(AMPERE)}
    project = as_folder(copies, tmp_path / "project")
    finder = f"MAPPING: dict[str, str] = {{'ops': '{project}/bindings/python/ops'}}\n"
    record = env.install("ops-1", {"__editable___ops_1_finder.py": finder.encode()})
    origin = {"url": project.as_uri(), "dir_info": {"editable": True}}
    (record / "direct_url.json").write_text(json.dumps(origin))
    assert judged() == ("no", "no-code")


def test_an_extension_needs_the_libraries_of_torch_that_it_links_to(judged, env):
    env.install("torch-2.8.0", torch(HOPPER))
    env.install("ops-1", {"ops/_C.so": linking("libtorch_hip.so", code=library(HOPPER))})
    assert judged() == ("unknown", "missing-library")


def test_a_package_that_cannot_load_is_unknown_as_the_lost_library_may_hold_kernels(judged, env):
    env.install("torch-2.8.0", torch(HOPPER))
    env.install("plain-1", {"plain/_core.so": linking(), "plain/_tbb.so": linking("libtbb.so.12")})
    assert judged() == ("runs",)
    env.install("ops-1", PACKAGE | {"ops/_C.so": linking("libkernels.so")})
    assert judged() == ("unknown", "missing-library")


def test_a_copy_for_newer_processors_is_judged_too(judged, env):
    module = linking("libk.so", run_path="$ORIGIN")
    env.install(
        "ops-1", PACKAGE | {"ops/_C.so": module, "ops/libk.so": library(HOPPER, weight=9000)}
    )
    assert judged() == ("runs",)
    as_folder({"ops/glibc-hwcaps/x86-64-v3/libk.so": library(AMPERE)}, env.site_packages)
    assert judged() == ("no", "no-code")


def test_a_run_path_that_is_too_deep_leads_nowhere(judged, env):
    module = linking("libcublas.so.12", run_path="/a" * 2000, code=library(HOPPER))
    env.install("ops-1", PACKAGE | {"ops/_C.so": module})
    assert judged() == ("native", "missing-library")
