"""Writes the files that people and agents read, which are views of the store."""
