"""Addresses, requests, ranges and whole downloads, for every kind of source."""
