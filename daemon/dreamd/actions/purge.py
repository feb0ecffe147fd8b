"""Works out what goes when memories, a session or a scope are purged, and erases it."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Connection

from dreamd.actions.act import Act, acting, lock_all_scopes
from dreamd.actions.forget import forget_sessions
from dreamd.app import App
from dreamd.caches import clear_caches
from dreamd.checks import insights_on, is_copy, lookalikes
from dreamd.config.home import Home
from dreamd.models.embedder import local_embedder
from dreamd.publish.files import drop_kept_copies
from dreamd.scopes import person_of
from dreamd.store import ledger
from dreamd.store.cases import Case
from dreamd.store.erasures import (
    TEXT_KEYS,
    erase_accounts_of,
    erase_copies,
    erase_messages,
    erase_rest_of,
    fingerprint,
    loose_fingerprint,
    note_erasures,
    rewrite_texts,
)
from dreamd.store.evidence import MessageRow, messages_by_id, messages_holding, replies_to
from dreamd.store.inbox import drop_item, items_in
from dreamd.store.memories import memories_in
from dreamd.store.records import PURGED, Memory, removed_as
from dreamd.store.withdrawals import Session, mark_purged, messages_of
from dreamd.text.analysis import content_terms, is_first_person, mentions, names_in, particulars
from dreamd.text.changes import text_key
from dreamd.text.clean import counted, one_line
from dreamd.text.statements import without_request
from dreamd.text.words import UNSPACED, sentences, stem, words

# The embedder's vocabulary spells an everyday word in one or two pieces.
_PIECES_OF_A_RARE_WORD = 3
# A rare word that a person uses in more sessions than this is part of their daily work.
_MOST_SESSIONS = 5
# In scripts without spaces, this many characters in a row are seldom shared by chance.
_RUN = 4
OUT_OF_REACH = (
    "Not touched: the transcripts and agents' notes themselves, exports and backups kept elsewhere, what was sent to a "
    "model, and Postgres's freed pages and log until it reuses them."
)


@dataclass
class Traces:
    statements: set[str] = field(default_factory=set)
    """These are the wordings that the purged memories have had, and their quotes."""
    rare_words: set[str] = field(default_factory=set)
    """These go wherever they stand."""
    names: set[str] = field(default_factory=set)
    """These go only from the conversations that the memories came from."""
    memory_ids: set[str] = field(default_factory=set)
    message_ids: set[int] = field(default_factory=set)
    """These messages go whole."""
    wordings: set[str] = field(default_factory=set)
    """These exact texts go, though their memory stays."""
    spared: set[object] = field(default_factory=set)
    """These are the ids of messages in which somebody else says the same of themselves."""
    kept: set[str] = field(default_factory=set)
    """These are the sentences of other memories and their quotes, which stay."""

    def shows(self, sentence: str, *, is_reply: bool = False) -> bool:
        """Tells whether it repeats a statement. The reply to one may do so in half of its words."""
        key, terms = text_key(without_request(sentence)), content_terms(sentence)
        for statement in self.statements:
            wanted = content_terms(statement)
            is_specific = len(wanted) > 2 or bool(particulars(statement))
            is_echo = (is_reply and 2 * len(wanted & terms) >= len(wanted) > 0) or (is_specific and wanted <= terms)
            if key == text_key(without_request(statement)) or (is_echo and one_line(sentence) not in self.kept):
                return True
        return False

    def without(self, text: str, *, is_near: bool = True, is_reply: bool = False) -> str:
        for sentence in sentences(text) if self.statements else ():
            if self.shows(sentence, is_reply=is_reply):
                text = text.replace(sentence, PURGED)
        return self.without_rare_words(_without(self.names, text) if is_near else text)

    def without_rare_words(self, text: str) -> str:
        return _without(self.rare_words, text, re.I)

    def scrub(self, value: Any, *, is_text: bool = False, whole: bool = False) -> Any:
        """Takes any stored JSON: memories, sources, changes, themes, or rows that hold them."""
        if isinstance(value, str):
            return value if not is_text else PURGED if whole or value in self.wordings else self.without(value)
        if isinstance(value, list):
            return [self.scrub(each, is_text=is_text, whole=whole) for each in value]
        if not isinstance(value, dict) or value.get("message_id") in self.spared:
            return value
        own = value.get("memory_id", value.get("id")) in self.memory_ids or value.get("message_id") in self.message_ids
        if "tier" in value and not own and value["text"] not in self.wordings:
            return value  # The history of a memory that stays must still replay.
        own |= isinstance(value.get("new"), dict) and value["new"]["id"] in self.memory_ids
        return {key: self.scrub(each, is_text=key in _SAID, whole=whole or own) for key, each in value.items()}


_SAID = TEXT_KEYS - {"reason", "session", "given_id", "hid", "showed"}


def messages_with(connection: Connection, person: str, texts: Collection[str]) -> list[MessageRow]:
    """Returns at least those that share a content word with one of the texts."""
    starts = {
        stem(word)[:-1] if len(stem(word)) > 3 else word
        for text in texts
        for word in words(text)
        if content_terms(word)
    }
    return messages_holding(connection, person, {*starts, *texts})


def identifying_words(purged: Collection[Memory]) -> tuple[set[str], set[str]]:
    """Returns their rare words and their names. In another language than English, every word would look rare."""
    rare, names = set(), set()
    for statement in {memory.statement for memory in purged}:
        found = re.findall(rf"[^\W_{UNSPACED}]+(?:[-.@/_][^\W_{UNSPACED}]+)*", statement)
        pieces = {word: local_embedder().pieces(word) for word in found}
        plain = [word for word in found if word.islower()]
        is_english = 2 * sum(pieces[word] == 1 for word in plain) >= len(plain)
        for word in found:
            is_code = len(word) > 3 and bool(re.search(r"\d|\w[.@/_]\w", word)) and not re.match(r"(19|20)\d\d\b", word)
            if is_code or (is_english and word.isalpha() and pieces[word] >= _PIECES_OF_A_RARE_WORD):
                rare.add(word)
        names |= {name for name in names_in(statement) if len(name) > 2}
        for run in re.findall(f"[{UNSPACED}]{{{_RUN},}}", statement):
            names |= {run[start : start + _RUN] for start in range(len(run) - _RUN + 1)}
    return rare, names


def holds(word: str, text: str) -> bool:
    return bool(re.search(_pattern(word), text, re.I))


def daily_words(found: Iterable[str], said: Collection[MessageRow]) -> Iterator[str]:
    for word in found:
        if len({row.session for row in said if row.origin == "person" and holds(word, row.text)}) > _MOST_SESSIONS:
            yield word


def may_give_away(memory: Memory, traces: Traces, identifying: Iterable[str]) -> bool:
    return any(holds(word, memory.text) for word in identifying) or any(
        mentions(memory.statement, statement) for statement in traces.statements
    )


def _pattern(word: str) -> str:
    if re.match(f"[{UNSPACED}]", word):
        return re.escape(word)
    return rf"(?<![^\W_{UNSPACED}]){re.escape(word)}(?:'?s)?(?![^\W_{UNSPACED}])"


def _without(found: Collection[str], text: str, flags: int = 0) -> str:
    """Runs of characters overlap, so their places are joined before they are replaced."""
    places = {at for word in found for match in re.finditer(_pattern(word), text, flags) for at in range(*match.span())}
    if not places:
        return text
    return "".join(PURGED * (at - 1 not in places) if at in places else letter for at, letter in enumerate(text))


@dataclass(frozen=True)
class PurgePlan:
    memories: list[Memory]
    messages: list[tuple[MessageRow, str]]
    """It has each message that loses words, with what is left of it."""
    traces: Traces
    lookalikes: list[Memory]
    daily_words: list[str]
    """These would identify it, but the person uses them all the time."""


@contextmanager
def purging(app: App, scope: str) -> Iterator[Act]:
    with lock_all_scopes(app, person_of(scope)) as scopes:
        with acting(app, scope, "purge") as act:
            act.scopes |= {*scopes}
            yield act
        for each in scopes:
            drop_kept_copies(app.home, each)
    clear_caches()
    act.notes += [f"This copy may still hold it: {path}" for path in copies_in(app.home)]
    act.notes.append(OUT_OF_REACH)


def copies_in(home: Home) -> list[str]:
    """Returns the backups in dreamd's home, those of `tidy` included, which a purge does not rewrite."""
    return sorted(str(path) for name in ("backups", "tidy") for path in home.path.joinpath(name).glob("*"))


def plan_purge(connection: Connection, named: Sequence[Memory], more_words: Collection[str] = ()) -> PurgePlan:
    """Takes the memories with their copies, and those that they replaced, which are their history."""
    person = person_of(named[0].scope)
    known = _unpurged(connection, person)
    purged = list(named)
    for each in purged:
        purged += [it for it in known if (it.superseded_by == each.id or is_copy(it, each)) and it not in purged]
    history = ledger.history_of(connection, person, (each.id for each in purged))
    cited = [source for each in purged if each.kind != "insight" for source in each.sources]
    # A quote such as "yes" says nothing outside its own message.
    quotes = {source.quote for source in cited if len(content_terms(source.quote)) > 1}
    traces = Traces(({entry.change.new.statement for entry in history} | quotes) - {PURGED})
    rare, names = identifying_words(purged)
    purged += list(insights_on(purged, known))
    others = [each for each in known if each not in purged]
    texts = [text for each in others for text in (each.statement, *(source.quote for source in each.sources))]
    traces.kept = {one_line(sentence) for text in texts for sentence in sentences(text)}

    said = messages_with(connection, person, {*traces.statements, *more_words})
    speakers = {each.speaker for each in named if is_first_person(each.statement)}
    if speakers and None not in speakers:
        traces.spared = {row.id for row in said if row.origin == "person" and row.speaker not in (None, *speakers)}
    shared = {word for word in rare | names if any(holds(word, each.text) for each in others)}
    daily = set(daily_words((rare | names) - shared, said))
    traces.rare_words, traces.names = (rare - shared - daily) | {*more_words}, names - shared - daily

    quoted = list(messages_by_id(connection, person, (each.message_id for each in cited)))
    near, replies = {row.session for row in quoted}, {key for row in quoted for key in replies_to(connection, row)}
    changed = []
    for row in {row.id: row for row in (*quoted, *said) if row.id not in traces.spared}.values():
        text = row.text
        for source in (each for each in cited if each.message_id == row.id):
            text = re.sub(r"\s+".join(map(re.escape, source.quote.split())), PURGED, text)
        if (text := traces.without(text, is_near=row.session in near, is_reply=row.id in replies)) != row.text:
            changed.append((row, text))
    alike = {each.id for memory in named for each in lookalikes(memory, others)}
    left = [each for each in others if each.id in alike or may_give_away(each, traces, [*rare, *names, *more_words])]
    return PurgePlan(purged, changed, traces, left, sorted(daily & rare - {*more_words}))


def purge(act: Act, named: Sequence[Memory], more_words: Collection[str] = ()) -> None:
    plan = plan_purge(act.connection, named, more_words)
    _erase(act, plan.memories, {row.id: text for row, text in plan.messages}, plan.traces)
    wordings = [(text, each.speaker) for each in named for text in plan.traces.statements]
    digests = (digest(*each) for each in wordings for digest in (fingerprint, loose_fingerprint))
    note_erasures(act.connection, act.run.person, digests, act.now)
    act.list_lookalikes([each for key in plan.lookalikes if (each := act.memory(key.id))], "forget --purge")


def plan_session_purge(connection: Connection, sessions: Collection[Session]) -> PurgePlan:
    """Shows what `purge_sessions` would take."""
    rows = messages_of(connection, sessions)
    ids = {row.id for row in rows}
    known = _unpurged(connection, rows[0].person)
    purged = [each for each in known if all(source.message_id in ids for source in each.sources)]
    return PurgePlan(purged, [(row, PURGED) for row in rows], Traces(), [], [])


def purge_sessions(act: Act, sessions: Collection[Session]) -> None:
    traces = Traces(message_ids=forget_sessions(act, sessions))
    traces.wordings = {each.old.text for each in act.changes if each.old and each.old.text != each.new.text}
    forgotten = act.memories(act.run.scope, "person", "forgotten")
    purged = [each for each in forgotten if all(source.message_id in traces.message_ids for source in each.sources)]
    ids = {each.id for each in purged}
    purged += [
        each
        for each in forgotten
        if each.kind == "insight" and each.id not in ids
        if ids & {*each.related} or traces.message_ids & {source.message_id for source in each.sources}
    ]
    mark_purged(act.connection, sessions)
    erase_accounts_of(act.connection, act.run.person, messages_of(act.connection, sessions))
    _erase(act, purged, dict.fromkeys(traces.message_ids, PURGED), traces)


def purge_scope(act: Act, sessions: Collection[Session]) -> None:
    """Erases all of the act's scope and those below it, even what no session holds."""
    purge_sessions(act, sessions)
    erase_rest_of(act.connection, act.run.scope)


def _erase(act: Act, purged: Collection[Memory], texts: dict[int, str], traces: Traces) -> None:
    """Erases the texts. The rows of memories and messages stay, so that ids and history hold together."""
    connection, person = act.connection, act.run.person
    traces.memory_ids = {memory.id for memory in purged}
    whole = [row.text for row in messages_by_id(connection, person, traces.message_ids)]
    gone = {*traces.wordings, *(memory.text for memory in purged), *whole}

    def stays(case: Case) -> bool:
        # What a user wrote only happens to share a phrase with a message. What dreamd drew is made of it.
        drawn = case.origin != "user" and any(
            (case.must and case.is_answered_by([text])) or case.is_spoilt_by([text]) for text in gone
        )
        return not (
            drawn or traces.memory_ids & {*case.memory_ids} or traces.shows(" ".join(case.must + case.must_not))
        )

    for memory in purged:
        act.change("purge", memory, "a person purged it", text=PURGED, entities=(), **removed_as("purged", act.now))
    ledger.erase(connection, person, traces.scrub)
    erase_messages(connection, person, texts, act.now)
    for item in items_in(connection, person, "person"):
        if traces.memory_ids & {*(change.new.id for change in item.changes), item.edit and item.edit.memory_id}:
            drop_item(connection, item)
    erase_copies(connection, person, traces.scrub, stays)
    if traces.rare_words:
        rewrite_texts(connection, person, traces.without_rare_words)
    act.describe(f"erased {counted(len(purged), 'memory', 'memories')}, and text in {counted(len(texts), 'message')}")


def _unpurged(connection: Connection, person: str) -> list[Memory]:
    return [each for each in memories_in(connection, person, "person") if each.status != "purged"]
