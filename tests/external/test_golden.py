"""No verdict on a real build changes unnoticed. support/golden.py says how to accept a change."""

import shutil
from pathlib import Path

from support import golden


def test_every_real_build_keeps_its_verdicts_on_every_architecture_and_driver(cli, tmp_path):
    shutil.copytree(golden.REAL_DATA / "data", tmp_path / "data")
    assert cli("summarize").status == 0  # from the records, so that today's analysis is held too
    expected = (Path(__file__).parents[1] / "golden/verdicts.txt").read_text()
    assert list(golden.lines(tmp_path)) == expected.splitlines()
