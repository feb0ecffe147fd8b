"""Turns transcript files into redacted evidence in the store."""
