from pydantic import Field

from dreamd.config.fields import ConfigPath, Table


class Target(Table):
    """An agent's file that gets one marked block of memory, one table for each."""

    path: ConfigPath = Field(examples=["~/.codex/AGENTS.md"])
