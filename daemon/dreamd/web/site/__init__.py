"""Renders the pages. Their forms work without the one script, which only makes them quicker."""
