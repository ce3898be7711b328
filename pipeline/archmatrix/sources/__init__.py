"""Conda channels and wheel indexes. Callers go through `kinds.py`, and never ask which."""
