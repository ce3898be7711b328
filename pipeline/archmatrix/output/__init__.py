"""Turns facts into words: text, Markdown, JSON, the tables and the page."""
