"""Readers of what earlier releases, and the script before them, have stored."""
