from pydantic import Field

from dreamd.config.fields import ConfigPath, Scope, Table


class Target(Table):
    """An agent's file that gets one marked block of memory, one table for each. See docs/agents.md."""

    path: ConfigPath = Field(examples=["~/.codex/AGENTS.md"])
    scope: Scope | None = Field(None, examples=["me/shop"])
    """Default: the project that the file lies in or belongs to, else me."""
    personal: bool = False
    """In a git repository, show all memories. Default: only those that you `dreamd share`."""
    max_bytes: int | None = Field(None, ge=1, examples=[32768])
    """These three cap the whole file, your text included. Default: what the agent that reads it loads."""
    max_characters: int | None = Field(None, ge=1, examples=[20000])
    max_lines: int | None = Field(None, ge=1, examples=[200])
