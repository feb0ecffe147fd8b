"""Transcript files in, redacted evidence out."""
