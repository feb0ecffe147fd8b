"""Light takes in new evidence, and carries out requests without waiting for a dream. It calls no chat model."""

from collections.abc import Sequence

from sqlalchemy import Connection

from dreamd.actions.act import acting
from dreamd.app import App
from dreamd.checks import planted_by_agent
from dreamd.config.schema import Settings
from dreamd.dream.deep import hold_for_review, mark_ignored, summary
from dreamd.dream.edits import Draft
from dreamd.dream.scores import is_sure
from dreamd.dream.snapshot import take_snapshot
from dreamd.dream.work import load_turns
from dreamd.models.embedder import CachingEmbedder, Embedder
from dreamd.offline.claims import Claim, select_claims
from dreamd.offline.propose import propose
from dreamd.recall.vectors import check_embedder, fill_memory_vectors
from dreamd.scopes import person_of
from dreamd.store.affect import BY_A_CORRECTION, frustrate
from dreamd.store.backlog import advance, at_stage, has_backlog
from dreamd.store.cases import add_case_for
from dreamd.store.database import Store
from dreamd.store.evidence import MessageRow, load_messages, replies_to, turns_before
from dreamd.store.inbox import add_holds
from dreamd.store.records import FIX, Change
from dreamd.store.scopes import add_scope
from dreamd.store.withdrawals import withdraw
from dreamd.text.pasted import own_words
from dreamd.text.requests import objects, off_the_record

_AT_ONCE = 1000


def light(store: Store, embedder: Embedder, settings: Settings, scope: str) -> bool:
    """Takes the scope's new messages, and tells whether there were any."""
    any_new = False
    while True:
        with store.transaction() as connection:
            ids = at_stage(connection, scope, "new", _AT_ONCE)
            rows = load_messages(connection, scope, advance(connection, scope, ids, "new", "seen"))
            spoken = [row for row in rows if row.origin == "person"]
            for row in spoken:
                if row.time and objects(row.text):
                    frustrate(connection, settings, scope, BY_A_CORRECTION, row.time, row.seen_at)
            _withdraw_what_is_off_the_record(connection, scope, spoken)
        any_new |= bool(ids)
        if len(ids) < _AT_ONCE:
            break
    _prepare_vectors(store, embedder, scope)
    return any_new


def _prepare_vectors(store: Store, embedder: Embedder, scope: str) -> None:
    """Readies all that a dream needs of the search index. It compares new lines with memories, never with messages."""
    fill_memory_vectors(store, embedder, person_of(scope))
    with store.transaction() as connection:
        has_work = has_backlog(connection, scope)
    if has_work:
        check_embedder(store, embedder)


def _withdraw_what_is_off_the_record(connection: Connection, scope: str, spoken: Sequence[MessageRow]) -> None:
    """Withdraws such turns before any model is shown them. The replies go too, since they may repeat them."""
    earlier = turns_before(connection, scope, (row.id for row in spoken), ["person"])
    unwanted: list[MessageRow] = []
    for row in spoken:
        before = earlier.get(row.id)
        which = off_the_record(own_words(row.text))
        if which == "previous" and before:
            unwanted += [before, row]
        elif which == "this" or (before and off_the_record(own_words(before.text)) == "next"):
            unwanted.append(row)
    if unwanted:
        replies = load_messages(connection, scope, {key for row in unwanted for key in replies_to(connection, row)})
        withdraw(connection, [*unwanted, *replies])


def carry_out_requests(app: App, embedder: Embedder, scope: str) -> set[str]:
    """Carries out "remember…", "forget…" and "that's wrong…" in new messages. Returns what went wrong with targets.

    The messages stay in the backlog, and the dream that reads them finds these changes made.
    """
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


def _draft(connection: Connection, app: App, embedder: CachingEmbedder, scope: str, claims: Sequence[Claim]) -> Draft:
    forgets = any(claim.intent.startswith("forget") for claim in claims)
    draft = Draft(take_snapshot(connection, scope, None, with_below=forgets), embedder, app.settings, app.now)
    propose(claims, draft)
    mark_ignored(connection, draft)
    draft.link()
    for memory in filter(None, map(draft.find, dict.fromkeys(change.new.id for change in draft.changes))):
        if is_sure(memory) and not memory.lasting and memory.id not in draft.contested:
            promotion = Change.of("promote", memory, "it was asked for", memory.sources[:1], tier="long-term")
            draft.accept(promotion, hold_reason=planted_by_agent(memory, ()))
    hold_for_review(draft)
    return draft
