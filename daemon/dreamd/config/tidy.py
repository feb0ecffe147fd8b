from pydantic import Field

from dreamd.config.fields import ConfigPath, Table


class Tidy(Table):
    """An agent's own Markdown memory, which the service tidies in place. One table for each folder."""

    path: ConfigPath = Field(examples=["~/.claude/projects/-home-ana-shop/memory"])
