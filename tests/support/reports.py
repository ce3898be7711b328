"""A folder that archmatrix works in, and ways to read what it left there."""

import csv
import shutil
from pathlib import Path

PYTORCH_ALONE = Path(__file__).parents[1] / "released/e690ca3/data/sources.toml"


class Site:
    def __init__(self, root, cli):
        self.root, self._cli = root, cli
        # With a data/ of its own, it does not start from the bundled records.
        (root / "data").mkdir(parents=True)
        shutil.copy(PYTORCH_ALONE, root / "data")

    def run(self, command, *arguments):
        return self._cli(command, "--dir", self.root, *arguments)

    def stages(self, mirror, *names):
        """Run these stages in turn, as `make` would with MIRROR set. Returns the last run."""
        ran = None
        for name in names:
            reads_sources = name in ("fetch", "select", "download")
            ran = self.run(name, *(["--mirror", mirror] if reads_sources else []))
        return ran

    def table(self, mirror, *arguments):
        ran = self.run("table", "--mirror", mirror, *arguments)
        assert ran.status == 0, ran.text
        return ran

    def sibling(self, name):
        return Site(self.root.with_name(name), self._cli)

    def text(self, name):
        return (self.root / "reports" / name).read_text("utf-8")

    def csv(self, name):
        return list(csv.DictReader(self.text(name).splitlines()))

    def column(self, name):
        return {row["package"]: row[name] for row in self.csv("table.csv")}

    @property
    def built_for(self):
        return {
            package: cell.replace(",", "") for package, cell in self.column("built_for").items()
        }

    @property
    def unscanned(self):
        return {
            row["package"]: f"{row['state']}: {row['reason']}" for row in self.csv("unscanned.csv")
        }

    def stored(self):
        """Every file that would be committed."""
        paths = (path.relative_to(self.root) for path in self.root.rglob("*") if path.is_file())
        kept = (path for path in paths if not {"cache", ".git"} & set(path.parts))
        return {str(path): (self.root / path).read_bytes() for path in kept}

    def records(self):
        return sorted((self.root / "data" / "records").rglob("*.json"))

    def archives(self):
        return [path for path in (self.root / "data/cache/archives").rglob("*") if path.is_file()]
