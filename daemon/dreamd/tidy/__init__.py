"""Consolidates an agent's own folder of Markdown memory."""
