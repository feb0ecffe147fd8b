"""Serves the HTTP API, MCP, the probes and the pages."""
