"""Container images: their formats, their layers, and the file tree that those stack up to."""
