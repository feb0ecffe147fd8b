"""A small, current, sourced memory for AI agents."""

__version__ = "0.4.0"
