"""Errors, limits, files, streams and text: small helpers that every folder uses."""
