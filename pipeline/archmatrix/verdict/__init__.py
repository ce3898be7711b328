"""Which code runs on which machine. Callers start at `assess.py`."""
