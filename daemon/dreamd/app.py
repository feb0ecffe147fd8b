"""Bundles what every piece of work needs: the store, the settings, the home and the time."""

from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property

from dreamd.config.home import Home
from dreamd.config.schema import Settings
from dreamd.models.embedder import Embedder, embedder_for
from dreamd.store.database import Store


@dataclass(frozen=True)
class App:
    store: Store
    settings: Settings
    home: Home
    now: datetime
    unavailable: dict[str, str] = field(default_factory=dict)
    """It has the chat models that turned out to be down, with the reason, so that no further scope calls them."""

    @cached_property
    def embedder(self) -> Embedder:
        return embedder_for(self.settings.embedding)
