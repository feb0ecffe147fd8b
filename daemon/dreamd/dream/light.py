"""Light: makes new evidence searchable, and notes how the person felt. It calls no chat model."""

from dreamd.config.schema import Settings
from dreamd.curate.affect import BY_A_CORRECTION, frustrate
from dreamd.models.embedder import Embedder
from dreamd.recall.vectors import fill_vectors
from dreamd.scopes import person_of
from dreamd.store.backlog import advance, at_stage
from dreamd.store.database import Store
from dreamd.store.evidence import load_messages
from dreamd.text.objections import objects

_AT_ONCE = 1000


def light(store: Store, embedder: Embedder, settings: Settings, scope: str) -> None:
    fill_vectors(store, embedder, person_of(scope))
    while True:
        with store.transaction() as connection:
            ids = at_stage(connection, scope, "new", _AT_ONCE)
            for row in load_messages(connection, scope, advance(connection, scope, ids, "new", "seen")):
                if row.time and row.origin == "person" and objects(row.text):
                    frustrate(connection, settings, scope, BY_A_CORRECTION, row.time, row.seen_at)
        if len(ids) < _AT_ONCE:
            return
