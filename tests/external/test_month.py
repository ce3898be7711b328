"""A month of ordinary mishaps, through the workflow's own commands, checked after every day."""

from datetime import UTC, date, datetime, timedelta

from support.archives import AMPERE, HOPPER, LINUX, cuda_runtime
from support.server import status
from support.workflow import Workflow, start_remote

CONDA = "pytorch-2.0-cuda118_py311_0"


def wheel(release):
    return f"torch-{release}-cp311-cp311-{LINUX}"


class Month:
    def __init__(self, workflow):
        self.workflow, self.today = workflow, date(2027, 1, 1)
        self.truth = {}
        """For each build that must have a row: what it is built for, and how it is withdrawn."""

    def run(self, **options):
        self.today += timedelta(days=1)
        noon = datetime(*self.today.timetuple()[:3], 12, tzinfo=UTC)
        return self.workflow.run(SOURCE_DATE_EPOCH=str(int(noon.timestamp())), **options)

    def day(self, failing=(), **options):
        day = self.run(**options)
        assert day.failed_jobs == list(failing), self.today
        self.check()
        return day

    def check(self):
        self.site = self.workflow.published()
        withdrawn = self.site.column("withdrawn")
        rows = {name: (archs, withdrawn[name]) for name, archs in self.site.built_for.items()}
        assert rows == self.truth, self.today


def test_a_month(site, server, channel, index, monkeypatch):
    def sources(text):
        (site.root / "data/sources.toml").write_text(f'platforms = ["linux-64"]\n{text}')

    wheels = f'[sources.pypi]\nindex = "{server.url}/pypi"\npackages = ["torch"]\n'
    census = 'packages = ["pytorch", "*"]\nlatest = 1\n'
    sources(f'{wheels}[sources.forge]\nchannel = "{server.url}/conda-forge"\n{census}')
    month = Month(Workflow(start_remote(site, monkeypatch)))
    truth = month.truth

    def release(version, archs=AMPERE, **options):
        truth[wheel(version)] = archs, ""
        return index.add(f"torch-{version}", archs, cuda_runtime("12.6.77"), **options)

    for minor in range(8):
        release(f"2.{minor}.0")
    release("2.8.0", hashed=False)
    channel.add(f"{CONDA}.conda")
    for name in "shop-0.9-cuda129_0", "shop-1.0-cuda129_0", "plain-1.0-h1_0":
        channel.add(f"{name}.conda")
    truth[CONDA] = truth["shop-1.0-cuda129_0"] = AMPERE, ""
    month.day(shards=2)
    assert "Nothing changed" in month.day().summary

    # A file is deleted.
    del index.links["torch"][f"{wheel('2.0.0')}.whl"]
    release("2.9.0")
    truth[wheel("2.0.0")] = AMPERE, "removed"
    assert "its source has removed it" in month.day().summary

    # A patch to the index claims that a scanned build needs a libtorch that does not exist.
    channel.indexes["linux-64"]["packages.conda"][f"{CONDA}.conda"]["depends"] = ["libtorch 2.0.*"]
    channel.write()
    release("2.10.0")
    month.day()

    # Every source is out for two days, and then one has an empty page.
    server.fail("", status(503))
    month.day(failing=["survey"])
    first_day = month.today
    assert f"pypi: failing since {first_day}" in month.day(failing=["survey"]).summary
    assert f"pypi has been failing since {first_day}" in month.site.text("table.md")
    server.faults.clear()
    server.fail("/torch/", lambda handler: handler.reply(200, b"<html></html>"))
    assert "forge: complete" in month.day(failing=["publish"]).summary  # its third day
    assert f"pypi has been failing since {first_day}" in month.site.text("index.html")
    server.faults.clear()
    month.day()
    assert "failing" not in month.site.text("table.md")

    # A day's jobs are published late, after a yank and a replacement that they did not see.
    release("2.11.0", hashed=False)
    late = month.run(publish=False)
    release("2.11.0", HOPPER, hashed=False, attributes="data-yanked")
    truth[wheel("2.11.0")] = HOPPER, "yanked"
    month.day()
    assert month.workflow.run_job(late, "publish")
    month.check()

    # The index has wrong hashes for a day.
    page = index.root / "torch/index.html"
    right = page.read_text()
    page.write_text(right.replace("#sha256=", "#sha256=0"))
    assert "pypi would lose 9 of its 10 rows" in month.day(failing=["publish"]).summary
    page.write_text(right)
    month.day()

    # The census gets a new package, and a release that pushes another out of `latest`.
    for name in "cart-1.0-cuda129_0", "shop-1.1-cuda129_0":
        channel.add(f"{name}.conda", HOPPER)
        truth[name] = HOPPER, ""

    month.day()

    # The release that has left `latest` is replaced, and the new package's last GPU build goes.
    channel.add("shop-1.0-cuda129_0.conda", HOPPER)
    channel.add("cart-1.0-cpu_0.conda", {})
    del channel.indexes["linux-64"]["packages.conda"]["cart-1.0-cuda129_0.conda"]
    channel.write()
    truth |= {"shop-1.0-cuda129_0": (HOPPER, ""), "cart-1.0-cuda129_0": (HOPPER, "removed")}

    # A metapackage arrives whose code is two steps down.
    for name, code, pin in ("top", {}, "middle"), ("middle", {}, "bottom"), ("bottom", HOPPER, ""):
        channel.add(
            f"{name}-1.0-cuda129_0.conda", code, depends=[f"{pin} 1.0 cuda129_0"] if pin else []
        )
        truth[f"{name}-1.0-cuda129_0"] = HOPPER, ""

    # A hash appears for a wheel that had none.
    release("2.8.0")
    month.day()

    # The host of the files refuses them for a day.
    new = [wheel(f"3.{minor}.0") for minor in range(12)]
    for minor in range(12):
        release(f"3.{minor}.0")
    to_come = {name: truth.pop(name) for name in new}
    server.fail(".whl", status(403))
    assert "its files do not come" in month.day(failing=["publish"]).summary
    server.faults.clear()
    truth |= to_come
    month.day(shards=2)

    # An archive is damaged for good, and a new architecture arrives.
    index.add("torch-4.0.0").write_bytes(b"PK\x03\x04 and nothing else")
    release("4.1.0", "sm_120 sm_130")
    server.log.clear()
    assert "- sm_130, in" in month.day().summary
    for _ in range(11):
        month.day()
    asked = server.gets(f"{wheel('4.0.0')}.whl")
    assert len([request for request in asked if "Range" not in request.headers]) <= 6
    assert len([request for request in asked if "Range" in request.headers]) <= 2  # for its list

    # The index is really emptied out, and a manual run allows it.
    for name in new:
        del index.links["torch"][f"{name}.whl"]
    release("4.2.0")
    del truth[wheel("4.2.0")]
    month.day(failing=["publish"])
    truth |= dict.fromkeys(new, (AMPERE, "removed")) | {wheel("4.2.0"): (AMPERE, "")}
    month.day(ALLOW="yes")
    assert month.today == date(2027, 1, 31)
