"""Finds the installed agents, and hooks each up to dreamd."""
