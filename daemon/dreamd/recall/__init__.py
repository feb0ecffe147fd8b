"""Searches memories and evidence."""
