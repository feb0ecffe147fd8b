"""Reads, compares and cleans text, with no model and no store."""
