"""Wheel indexes."""
