"""A small, current, sourced memory for AI agents."""

__version__ = "0.2.0"
