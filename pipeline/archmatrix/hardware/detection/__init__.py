"""Asks the drivers of this machine for its GPUs."""
