"""Deep checks the edits against memory as it is now, scores every memory, and commits in one transaction."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from sqlalchemy import Connection

from dreamd.checks import is_bookkeeping, planted_by_agent
from dreamd.dream.edits import Draft
from dreamd.dream.rulings import shares_a_quote
from dreamd.dream.scores import expiries, is_sure, promotions_and_fadings
from dreamd.dream.snapshot import has_changed
from dreamd.dream.summary import reflections_on, tally, themes_of
from dreamd.dream.withdrawn import follow_evidence
from dreamd.dream.work import Work, ready
from dreamd.models.routing import title_of
from dreamd.publish.context import prompt_for
from dreamd.replay.gate import Replay, Replayer, embed_evidence, pass_gate, record_replay
from dreamd.store import ledger
from dreamd.store.backlog import Batch, backlog_ids, drop_batches_by_id, load_batches, mark_committed
from dreamd.store.cases import active_cases, add_case_for
from dreamd.store.evidence import session_starts
from dreamd.store.inbox import Skill, add_holds, add_skill
from dreamd.store.records import WISHES, Change, Memory, Refusal, Source
from dreamd.store.runs import Reflection, Run, last_by_hand, record_refusals, save_reflections, update_run
from dreamd.store.scopes import add_scope
from dreamd.text.clean import counted, listed


@dataclass
class Plan:
    """A dream's changes, before they are committed."""

    draft: Draft
    batches: list[Batch]
    message_ids: list[int]
    mode: str
    read: dict[str, Any]
    themes: list[dict[str, Any]]
    reflections: list[Reflection]
    skill: Skill | None = None
    replay: Replay = field(default_factory=Replay)
    cap: str | None = None
    """It names the cap that ended the work early."""
    outdated: bool = False
    """It is true if an act kept the plan from being replayed. It must be made again even if that act is undone."""

    def take_skill(self, found: Skill | Refusal | None) -> None:
        if isinstance(found, Refusal):
            self.draft.refusals.append(found)
        elif found:
            self.skill = found
            mention = f"Steps that have worked twice wait in the inbox as the skill {found.name}."
            self.reflections[-1:] = [replace(last, text=f"{last.text} {mention}") for last in self.reflections[-1:]]


def plan_dream(work: Work) -> Plan:
    """Applies the stored edits and scores the result. It calls no chat model, so it can be done again after an act."""
    draft, batches = work.draft(ready)
    read_by_models = [key for batch in batches for key in batch.message_ids]
    ids = [*read_by_models, *work.without_model, *work.too_old]
    _end_guesses(draft, set(read_by_models))
    with work.store.transaction() as connection:
        follow_evidence(connection, draft)
        mark_ignored(connection, draft)
    draft.link()
    score(draft, work.files)
    hold_for_review(draft)
    with work.store.transaction() as connection:
        read, days = tally(connection, work, ids)
        themes = themes_of(connection, work, batches)
        reflections = reflections_on(connection, work, batches, days)
    read |= {"models": sorted({batch.model for batch in batches})} if batches else {}
    read |= {"again": len(again)} if (again := draft.snapshot.again.intersection(ids)) else {}
    read |= {"requests": len(done)} if (done := _carried_out(draft, set(ids) - again)) else {}
    names = [*read.get("models", ()), *[None] * (not batches or read.get("without_model", 0) > 0)]
    mode = listed([title_of(work.settings.chat, name) for name in names])
    return Plan(draft, batches, ids, mode, read, themes, reflections)


def is_outdated(connection: Connection, plan: Plan) -> bool:
    """Tells whether an act has changed something that the plan rests on. The caller holds the ledger's lock."""
    draft = plan.draft
    if last_by_hand(connection, draft.person) == draft.snapshot.last_by_hand:
        return False
    stored = {batch.id for batch in load_batches(connection, draft.scope)}
    return (
        plan.outdated
        or any(batch.id not in stored for batch in plan.batches)
        or not backlog_ids(connection, draft.scope).issuperset(plan.message_ids)
        or has_changed(connection, draft.snapshot)
    )


def outlook(work: Work) -> str | None:
    """Returns what the next dream would change, if the second reading agrees."""
    draft, batches = work.draft(list)
    score(draft, work.files)
    return summary(draft) if batches or work.without_model else None


def hold_for_review(draft: Draft) -> None:
    if draft.settings.review == "all":
        draft.hold_back(lambda group: None if all(map(is_bookkeeping, group)) else 'review is set to "all"')


def replay_cases(work: Work, plan: Plan) -> None:
    """Tries the changes against the scope's replay cases, and holds those that make one worse."""
    draft, scope = plan.draft, work.scope
    if not (draft.changes or plan.message_ids):
        return
    with work.store.transaction() as connection:
        found = active_cases(connection, scope, limit=work.settings.replay.most_cases)
    if not found:
        return
    # Before the lock, since an endpoint may be slow.
    embed_evidence(work.store, work.embedder, scope, found)
    work.embedder.for_queries.embed([case.question for case in found])
    work.embedder.embed([*(case.question for case in found), *(change.new.text for change in draft.changes)])
    with work.store.transaction() as connection, connection.begin_nested() as trial:
        ledger.lock(connection, draft.person)
        plan.outdated = is_outdated(connection, plan)
        if not plan.outdated:
            replayer = Replayer(connection, work.embedder, work.settings, scope, work.now)
            plan.replay = pass_gate(replayer, found, draft.changes, {**draft.inherited, **draft.memories})
            draft.hold_back(lambda group: plan.replay.held.get(group[0].new.id))
        trial.rollback()  # which frees the lock, even in a dry run


def commit(connection: Connection, run: Run, plan: Plan) -> Run:
    draft = plan.draft
    ledger.commit(connection, draft.changes, run_id=run.id, actor=run.kind, now=run.started_at)
    for scope in {change.new.scope for change in draft.changes} - {run.scope}:
        add_scope(connection, scope)
    add_holds(connection, run, draft.holds)
    if plan.skill:
        add_skill(connection, run, plan.skill)
    record_replay(connection, run, plan.replay)
    for memory_id in dict.fromkeys(change.new.id for change in draft.changes if change.operation == "promote"):
        if (memory := draft.find(memory_id)) and memory.explicit and memory.lasting:
            add_case_for(connection, memory, run.started_at)
    record_refusals(connection, run, draft.refusals)
    save_reflections(connection, run, plan.reflections)
    mark_committed(connection, run.scope, plan.message_ids)
    drop_batches_by_id(connection, run.scope, (batch.id for batch in plan.batches))
    aside, old, asked = (plan.read.get(key) for key in ("set_aside", "too_old", "requests"))
    notes = [
        f"read {counted(len(plan.message_ids), 'message')}" if plan.message_ids else "no new messages",
        summary(draft),
        asked and f"{counted(asked, 'request')} had been carried out already",
        "a skill waits in `dreamd inbox`" if plan.skill else None,
        aside and f"{counted(aside, 'session')} set aside",
        old and f"{old:,} of the messages are older than chat.history_days, and `dream --again` would read them",
        plan.cap and f"{plan.cap}, so the rest waits",
    ]
    left_a_mark = draft.changes or draft.refusals or draft.holds or plan.skill or asked
    return update_run(
        connection,
        run,
        outcome="partial" if plan.cap else "dreamed" if left_a_mark else "quiet",
        reason="; ".join(filter(None, notes)),
        mode=plan.mode if plan.read.get("evidence") else run.mode,
        read=plan.read,
        themes=plan.themes,
        replay=plan.replay.summary(),
    )


def summary(draft: Draft) -> str:
    changed = {
        operation: {change.new.id for change in draft.changes if change.operation == operation}
        for operation in ("add", "promote", "reinforce", "supersede", "demote", "fade", "expire", "dispute", "forget")
    }
    absorbed = {change.new.id for change in draft.changes if change.operation == "merge" and change.new.superseded_by}
    counts = {
        "kept": len(changed["promote"]),
        "noted": len(changed["add"] - changed["promote"] - changed["supersede"] - changed["expire"] - absorbed),
        "merged": len(changed["reinforce"] | absorbed),
        "superseded": len(changed["supersede"]),
        "demoted": len(changed["demote"]),
        "faded": len(changed["fade"]),
        "retired": len(changed["expire"]),
        "disputed": len(changed["dispute"]),
        "forgot": len(changed["forget"]),
        "refused": len(draft.refusals),
        "held for `dreamd inbox`": len(draft.holds),
    }
    return ", ".join(f"{verb} {count}" for verb, count in counts.items() if count) or "nothing to change"


def mark_ignored(connection: Connection, draft: Draft) -> None:
    """Marks the wishes that a person had to say again, in a session whose prompt already held them."""
    repeats: dict[str, list[Source]] = defaultdict(list)
    for change in draft.changes:
        if change.operation == "reinforce" and change.old and change.old.lasting and change.old.kind in WISHES:
            repeats[change.new.id] += [each for each in change.evidence if each.origin == "person" and each.time]
    if not any(repeats.values()):
        return
    in_prompt = {memory.id for memory in prompt_for(connection, draft.settings, draft.scope).memories}
    since = ledger.lasting_since(connection, draft.scope, in_prompt & repeats.keys())
    starts = session_starts(connection, draft.scope, {each.session for found in repeats.values() for each in found})
    for memory in filter(None, map(draft.find, sorted(since))):
        counted_sessions = {source.session for source in memory.ignored}
        by_session = {each.session: each for each in repeats[memory.id] if each.session not in counted_sessions}
        late = [each for name, each in by_session.items() if name in starts and starts[name] > since[memory.id]]
        if late and memory.status == "current":
            ignored_in = (*memory.ignored_in, *(source.message_id for source in late))
            reason = "it was in the prompt, and had to be said again"
            draft.accept(Change.of("reinforce", memory, reason, late, ignored_in=ignored_in))


def _carried_out(draft: Draft, message_ids: set[int]) -> list[Memory]:
    """Returns the memories that light has already made of these messages, at the person's request."""
    before = (*draft.snapshot.memories, *draft.snapshot.inherited)
    return [each for each in before if any(source.message_id in message_ids for source in each.sources)]


def _end_guesses(draft: Draft, read: set[int]) -> None:
    """Retires what was guessed without a model, once a model has read its evidence anew."""
    written = [
        each for each in (*draft.memories.values(), *draft.inherited.values()) if each.by_model and is_sure(each)
    ]
    for guess in (draft.memories[key] for key in sorted(draft.reopened)):
        if guess.status not in ("current", "faded") or guess.by_model or guess.sources[-1].message_id not in read:
            continue
        reason, cited = "a chat model has read its conversation anew", guess.sources[:1]
        if successor := next((each for each in written if shares_a_quote(each, guess)), None):
            draft.accept(Change.of("supersede", guess, reason, cited, status="superseded", superseded_by=successor.id))
        else:
            draft.accept(Change.of("expire", guess, reason, cited, status="expired", true_until=draft.now))


def score(draft: Draft, files: Mapping[str, str]) -> None:
    for change in expiries(list(draft.memories.values()), draft.settings, draft.now):
        draft.accept(change)
    contested = draft.contested
    for change in promotions_and_fadings(
        list(draft.memories.values()), draft.snapshot.uses, files, draft.settings, draft.now
    ):
        if change.operation != "promote":
            draft.accept(change)
        elif change.new.id not in contested:
            draft.accept(change, hold_reason=planted_by_agent(change.new, draft.inherited.values()))
    for memory_id in dict.fromkeys(change.new.id for change in draft.changes):
        if (memory := draft.inherited.get(memory_id)) and is_sure(memory) and not memory.lasting:
            draft.accept(Change.of("promote", memory, "it holds in all projects", memory.sources[:1], tier="long-term"))
