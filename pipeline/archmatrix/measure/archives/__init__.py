"""An archive in, named streams out. Knows nothing of GPU code or URLs."""
