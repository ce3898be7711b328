"""The seven stages of the pipeline. `run.py` calls them in order."""
