"""Proposes edits without a chat model."""
