"""Carries out "remember…", "forget…" and "that's wrong…" without waiting for a dream.

The messages stay in the backlog, and the dream that reads them finds these changes made.
"""

from collections.abc import Sequence

from sqlalchemy import Connection

from dreamd.actions.act import acting
from dreamd.app import App
from dreamd.checks import planted_by_agent
from dreamd.dream.deep import hold_for_review, summary
from dreamd.dream.edits import Draft
from dreamd.dream.scores import is_sure
from dreamd.dream.snapshot import take_snapshot
from dreamd.dream.work import load_turns
from dreamd.models.embedder import CachingEmbedder, Embedder
from dreamd.offline.claims import Claim, select_claims
from dreamd.offline.propose import propose
from dreamd.store.backlog import advance, at_stage
from dreamd.store.cases import add_case_for
from dreamd.store.inbox import add_holds
from dreamd.store.records import FIX, Change
from dreamd.store.scopes import add_scope

_AT_ONCE = 1000


def carry_out_requests(app: App, embedder: Embedder, scope: str) -> set[str]:
    """Takes the messages that light has seen. Returns what went wrong with targets."""
    embedder, unwritten = CachingEmbedder(embedder), set[str]()
    while True:
        with app.store.transaction() as connection:
            if not (ids := at_stage(connection, scope, "seen", _AT_ONCE)):
                return unwritten
            claims = select_claims(load_turns(connection, scope, ids), app.settings.zone, only_requests=True)
            claims = [each for each in claims if each.sources[0].origin == "person" and each.sources[0].kind != FIX]
            # This trial spares the diary an empty run, and has the texts embedded before the ledger is locked.
            trial = _draft(connection, app, embedder, scope, claims) if claims else None
        if trial and (trial.changes or trial.holds):
            with acting(app, scope, "request") as act:
                draft = _draft(act.connection, app, embedder, scope, claims)
                for change in draft.changes:
                    add_scope(act.connection, change.new.scope)
                    if (memory := act.commit(change)).explicit and change.operation == "promote":
                        add_case_for(act.connection, memory, act.now)
                add_holds(act.connection, act.run, draft.holds)
                act.describe(f"at your request: {summary(draft)}")
            unwritten |= act.unwritten
        with app.store.transaction() as connection:
            advance(connection, scope, ids, "seen", "waiting")


def _draft(connection: Connection, app: App, embedder: Embedder, scope: str, claims: Sequence[Claim]) -> Draft:
    forgets = any(claim.intent.startswith("forget") for claim in claims)
    draft = Draft(take_snapshot(connection, scope, None, with_below=forgets), embedder, app.settings, app.now)
    propose(claims, draft)
    draft.link()
    for memory in filter(None, map(draft.find, dict.fromkeys(change.new.id for change in draft.changes))):
        if is_sure(memory) and not memory.lasting and memory.id not in draft.contested:
            promotion = Change.of("promote", memory, "it was asked for", memory.sources[:1], tier="long-term")
            draft.accept(promotion, hold_reason=planted_by_agent(memory, ()))
    hold_for_review(draft)
    return draft
