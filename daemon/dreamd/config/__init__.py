"""Settings, and where dreamd keeps its files."""
