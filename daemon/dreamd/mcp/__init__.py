"""Serves memory to agents by the Model Context Protocol."""
