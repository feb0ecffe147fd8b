from pydantic import Field

from dreamd.config.fields import Table


class Cluster(Table):
    """Many hosts on one external database. See docs/cluster.md."""

    enabled: bool = False
    """`dreamd run` leaves light, REM, dreams and lifts to `dreamd worker`. A change needs a restart."""
    files: bool = True
    """Whether this host keeps MEMORY.md, DREAMS.md, skills and targets. A worker never does."""
    poll_seconds: float = Field(2, ge=0.05, le=60)
    """How often an idle worker or scheduler looks for work. This holds on one host too."""
    stalled_seconds: float = Field(60, ge=1, le=3600)
    """A worker that is silent for this long loses its job. Give every host the same value."""
