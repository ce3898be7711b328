"""Today's date, in UTC."""

import os
import time
from datetime import UTC, date, datetime


def today() -> date:
    """Return today's date. SOURCE_DATE_EPOCH overrides it, as in reproducible builds."""
    fixed = os.environ.get("SOURCE_DATE_EPOCH", "").strip()
    is_usable = fixed.isdecimal() and len(fixed) <= 11
    return datetime.fromtimestamp(int(fixed) if is_usable else time.time(), UTC).date()
