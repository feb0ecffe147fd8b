"""Tries a dream's changes against the scope's replay cases, and keeps none of them."""

from dreamd.curate.desk import Desk
from dreamd.dream.deep import Deliberation
from dreamd.models.embedder import Embedder, RememberingEmbedder
from dreamd.skeptic.gate import pass_gate
from dreamd.skeptic.replay import Replayer
from dreamd.store import ledger
from dreamd.store.cases import is_active, load_cases
from dreamd.store.runs import Run, last_by_hand
from dreamd.store.tables import cases, in_scope


def replay_cases(desk: Desk, embedder: Embedder, run: Run, night: Deliberation) -> None:
    if not (night.review.changes or night.snapshot.message_ids):
        return
    with desk.store.transaction() as connection:
        found = load_cases(connection, in_scope(cases, run.scope), is_active, limit=desk.settings.replay.most_cases)
    if not found:
        return
    embedder = RememberingEmbedder(embedder)
    embedder.embed([*(case.question for case in found), *(change.new.text for change in night.review.changes)])
    with desk.store.transaction() as connection, connection.begin_nested() as trial:
        ledger.lock(connection, run.person)
        if last_by_hand(connection, run.person) == night.snapshot.last_by_hand:
            night.replay = pass_gate(
                Replayer(connection, embedder, desk.settings, run.scope, desk.now), found, night.review
            )
        trial.rollback()  # which frees the lock, even in a dry run
