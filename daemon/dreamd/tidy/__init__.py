"""Consolidates an agent's own folder of Markdown memory, and compares two versions of one."""
