"""The seven stages, and how archives get through them. `run.py` tells the whole run."""
