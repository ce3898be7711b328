"""Writes, compares, publishes and reads back the tables and the page."""
