"""The pages of the manual."""

import re
from pathlib import Path

PROJECT = Path(__file__).parents[2]
PAGES = {
    path: path.read_text("utf-8") for path in [PROJECT / "README.md", *PROJECT.glob("docs/*.md")]
}
MANUAL = "\n".join(PAGES.values())


def is_documented(name):
    """Whether the manual has the name as a whole word, so that --all is not found in --allow."""
    return bool(re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", MANUAL))
