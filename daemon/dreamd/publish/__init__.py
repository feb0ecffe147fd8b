"""The files that people and agents read. They are views of the store."""
