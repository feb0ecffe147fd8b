"""Renders the pages, which hold no script."""
