"""From an archive or folder to its measured libraries. Callers start at `package.py`."""
