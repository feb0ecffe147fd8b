"""Deep: scores every memory, passes each proposal to the skeptic, and commits what is left in one transaction."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, delete

from dreamd.config.schema import Settings
from dreamd.dream import rem
from dreamd.dream.extraction import model_works
from dreamd.dream.insights import find_patterns, grounded_themes, propose_patterns
from dreamd.dream.reconcile import pairs_to_check, reconcile
from dreamd.dream.reflection import from_model, from_themes
from dreamd.dream.skills import find_skill
from dreamd.dream.snapshot import Snapshot
from dreamd.dream.tiers import expiries, promotions_and_fadings
from dreamd.models.backends import ModelError
from dreamd.models.budget import CapReachedError
from dreamd.models.chat import ChatModel
from dreamd.models.embedder import Embedder
from dreamd.models.entailment import entailment
from dreamd.skeptic.gate import Replay, record_replay
from dreamd.skeptic.holds import is_bookkeeping
from dreamd.skeptic.proposals import Promote, Relate
from dreamd.skeptic.review import Review
from dreamd.store import ledger
from dreamd.store.cases import add_case_for
from dreamd.store.inbox import Skill, add_holds, add_skill
from dreamd.store.reflections import Reflection, save_reflections
from dreamd.store.runs import Run, record_refusals, update_run
from dreamd.store.tables import among, claims, in_scope
from dreamd.text.clean import counted

# On a long backlog, the earlier days get a reflection from their themes.
_DAYS_FOR_THE_MODEL = 3


@dataclass
class Deliberation:
    """What a dream means to commit."""

    snapshot: Snapshot
    review: Review
    themes: list[dict[str, Any]]
    reflections: list[Reflection] = field(default_factory=list)
    skill: Skill | None = None
    replay: Replay = field(default_factory=Replay)
    pairs_seen: int = 0
    pairs_changed: int = 0
    cap: str | None = None
    """The cap that ended the work early."""


def deliberate(
    snapshot: Snapshot, settings: Settings, scope: str, now: datetime, embedder: Embedder, chat: ChatModel | None
) -> Deliberation:
    """Outside any transaction, since the model may take minutes."""
    entails = entailment if settings.skeptic.nli else None
    review = Review(
        snapshot.memories, snapshot.testimony, now, settings.zone, entails, snapshot.inherited, snapshot.asked
    )
    night = Deliberation(snapshot, review, snapshot.themes)
    for claim in snapshot.claims:
        if claim.doubt:
            review.refuse("add", claim.text, claim.doubt, claim.sources)
    sound = [claim for claim in snapshot.claims if not claim.doubt]
    for proposal in rem.propose(sound, review, snapshot.vectors, scope, settings.embedding, now):
        review.consider(proposal)
    if chat:
        try:
            _consult(night, chat, embedder, settings, now)
        except CapReachedError as error:
            night.cap = str(error)
        except ModelError as error:
            # One question that the model can never answer must not block the scope for good.
            if not (snapshot.keeps_failing and model_works(chat)):
                raise ModelError(f"{error} (in REM)") from None
            review.refuse("reflect", "the rest of REM", f"after two failed dreams it was left out, as {error}", ())
    reflected = {reflection.day for reflection in night.reflections}
    night.reflections += [from_themes(day, said) for day, said in snapshot.days.items() if day not in reflected]
    if night.skill and night.reflections:
        last = max(night.reflections, key=lambda reflection: reflection.day)
        mention = f"Steps that have worked twice wait in the inbox as the skill {night.skill.name}."
        night.reflections[night.reflections.index(last)] = replace(last, text=f"{last.text} {mention}")
    for proposal in expiries(list(review.memories.values()), settings, now):
        review.consider(proposal)
    contested = review.contested
    for proposal in promotions_and_fadings(list(review.memories.values()), snapshot.uses, settings, now):
        if not (isinstance(proposal, Promote) and proposal.memory_id in contested):
            review.consider(proposal)
    hold_for_review(review, settings)
    return night


def hold_for_review(review: Review, settings: Settings) -> None:
    if settings.review == "all":
        review.hold_back(lambda group: None if all(map(is_bookkeeping, group)) else 'review is set to "all"')


def _consult(night: Deliberation, chat: ChatModel, embedder: Embedder, settings: Settings, now: datetime) -> None:
    review = night.review
    by_text = {claim.text: claim.vector for claim in night.snapshot.claims}
    added = {change.new.id: by_text[change.new.text] for change in review.changes if change.operation == "add"}
    vectors = night.snapshot.vectors | added

    pairs = pairs_to_check(review, [*night.snapshot.unreconciled, *added], vectors, settings.embedding.related_above)
    night.pairs_seen = len(pairs)
    for proposal in reconcile(chat, review, pairs):
        night.pairs_changed += not isinstance(proposal, Relate)
        review.consider(proposal)
    patterns, shown = find_patterns(chat, review)
    night.themes = grounded_themes(patterns, shown) or night.themes
    for proposal in propose_patterns(patterns, shown, review, vectors, embedder, settings.embedding, now):
        review.consider(proposal)
    tonight = set(night.snapshot.message_ids)
    night.skill = find_skill(chat, embedder, review, night.snapshot.episodes, tonight, settings.embedding.related_above)
    for day, said in list(night.snapshot.days.items())[-_DAYS_FOR_THE_MODEL:]:
        night.reflections += filter(None, [from_model(chat, review, settings, day, said)])


def commit(connection: Connection, run: Run, night: Deliberation) -> Run:
    snapshot, review = night.snapshot, night.review
    ledger.commit(connection, review.changes, run_id=run.id, actor=run.kind, now=run.started_at)
    add_holds(connection, run, review.holds)
    if night.skill:
        add_skill(connection, run, night.skill)
    record_replay(connection, run, night.replay)
    for memory_id in dict.fromkeys(change.new.id for change in review.changes if change.operation == "promote"):
        if (memory := review.memories[memory_id]).explicit and memory.lasting:
            add_case_for(connection, memory, run.started_at)
    record_refusals(connection, run, review.refusals)
    save_reflections(connection, run, night.reflections)
    settled = among(claims.c.id, (row for claim in snapshot.claims for row in claim.ids))
    connection.execute(delete(claims).where(in_scope(claims, run.scope), settled))
    read = f"read {counted(len(snapshot.message_ids), 'message')}" if snapshot.message_ids else "no new messages"
    aside = snapshot.read.get("set_aside")
    notes = [
        read,
        summary(review),
        "a skill waits in `dreamd inbox`" if night.skill else None,
        aside and f"{counted(aside, 'session')} set aside",
        night.cap and f"{night.cap}, so the rest waits",
    ]
    return update_run(
        connection,
        run,
        outcome="partial"
        if night.cap
        else "dreamed"
        if review.changes or review.refusals or review.holds or night.skill
        else "quiet",
        reason="; ".join(filter(None, notes)),
        read=snapshot.read,
        themes=night.themes,
        replay=night.replay.summary(),
    )


def summary(review: Review) -> str:
    changed = {
        operation: {change.new.id for change in review.changes if change.operation == operation}
        for operation in ("add", "promote", "reinforce", "supersede", "demote", "fade", "expire", "dispute", "forget")
    }
    absorbed = {change.new.id for change in review.changes if change.operation == "merge" and change.new.superseded_by}
    counts = {
        "kept": len(changed["promote"]),
        "noted": len(changed["add"] - changed["promote"] - changed["supersede"] - changed["expire"] - absorbed),
        "merged": len(changed["reinforce"] | absorbed),
        "superseded": len(changed["supersede"]),
        "demoted": len(changed["demote"]),
        "faded": len(changed["fade"]),
        "expired": len(changed["expire"]),
        "disputed": len(changed["dispute"]),
        "forgot": len(changed["forget"]),
        "refused": len(review.refusals),
        "held for `dreamd inbox`": len(review.holds),
    }
    return ", ".join(f"{verb} {count}" for verb, count in counts.items() if count) or "nothing to change"
