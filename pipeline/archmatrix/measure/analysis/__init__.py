"""From measured libraries to what a package is built for. Callers start at `describe.py`."""
