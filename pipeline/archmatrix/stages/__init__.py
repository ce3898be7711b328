"""The seven stages, one module each. `run.py` tells the whole run."""
