"""Turns a file, a project, an installed environment or an image into environments."""
