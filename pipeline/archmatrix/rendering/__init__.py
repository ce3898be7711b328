"""Turns the summary into tables, the page and container files."""
