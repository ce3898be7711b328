"""Files, environments and local GPUs, as distributions and machines."""
