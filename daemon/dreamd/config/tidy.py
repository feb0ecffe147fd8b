from pydantic import Field

from dreamd.config.fields import ConfigPath, Table


class Tidy(Table):
    """An agent's own Markdown memory, which the service tidies in place. One table for each folder."""

    path: ConfigPath = Field(examples=["~/.claude/projects/-home-ana-shop/memory"])
    sessions: list[ConfigPath] = Field(default=[], examples=[["~/.claude/projects/-home-ana-shop"]])
    """Transcripts in which a person's words count as evidence."""
    max_removals: int | None = Field(default=None, ge=0, examples=[20])
    """The most statements that one pass may remove. Default: a quarter of them, or 10 if that is more."""
