"""Frozen types and the small helpers that every layer shares. Imports no other layer."""
