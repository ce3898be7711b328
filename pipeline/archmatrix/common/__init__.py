"""Errors, limits, files, streams and text: small helpers that know nothing of GPUs."""
