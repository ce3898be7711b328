"""A stream of bytes in, GPU targets out. Knows nothing of archives or URLs."""
