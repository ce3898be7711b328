"""Frozen types, with the ways in which each is spelled."""
