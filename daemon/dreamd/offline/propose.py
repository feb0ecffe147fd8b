"""Sets each claim against what is already remembered, and proposes the edits that follow."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol

from dreamd.checks import about_the_same_person
from dreamd.offline.claims import Claim
from dreamd.scopes import lineage, person_of
from dreamd.store.edits import Add, Again, Edit, Line, Replace, Retire
from dreamd.store.memories import new_memory_id
from dreamd.store.records import FIX, NOTED_WORTH, REMOVED, REVIVED_BY_REQUEST, SURE_WORTH, Memory, person_said_since
from dreamd.text.analysis import analyse, content_terms, mentions, resembles, same_polarity
from dreamd.text.changes import Verdict, announces_a_change, plain_change, text_key
from dreamd.text.standing import is_order
from dreamd.text.words import sentences, stem, words

_MAY_CONTRADICT = "the two may contradict each other, or may both be true"
_MOST_AT_ONCE, _MOST_ASKED = 3, 20


class Draft(Protocol):
    """A scope's memory as the edits so far would leave it. Later claims build on it."""

    scope: str
    memories: dict[str, Memory]
    inherited: dict[str, Memory]

    def find(self, memory_id: str | None) -> Memory | None: ...

    def consider(self, edit: Edit) -> None: ...


def propose(claims: Sequence[Claim], draft: Draft) -> None:
    if not claims:
        return
    proposer = _Proposer(draft)
    for claim in sorted(claims, key=lambda claim: (claim.said_at, claim.sources[0].message_id)):
        if claim.intent in ("state", "correct"):
            proposer.state(claim)
        else:
            for edit in removals(claim, [*draft.memories.values(), *draft.inherited.values()]):
                draft.consider(edit)


class _Proposer:
    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._by_term: defaultdict[str, list[str]] = defaultdict(list)
        for memory in (*draft.inherited.values(), *draft.memories.values()):
            self._index(memory.id, memory.statement)

    def state(self, claim: Claim) -> None:
        draft = self._draft
        scope = person_of(draft.scope) if claim.everywhere else draft.scope
        near = self._near(claim)
        own = [each for each in near if each.scope == scope]
        cited = (claim.sources[0].message_id, claim.sources[0].quote)
        # A request was carried out when it was first seen, and a model may have reworded it since.
        if any(cited == (source.message_id, source.quote) for each in near if each.by_model for source in each.sources):
            return
        if same := next((each for each in own if self._repeats(claim, each)), None):
            memory_id = same.id
            if claim.worth or same.lasting:
                draft.consider(_again(claim, same))
        elif claim.worth:
            memory_id = self._add(claim, scope)
        else:
            self._update(claim, [each for each in near if each.status == "current" and _is_kept(each)])
            return
        if memory := draft.find(memory_id):
            for edit in self._contradictions(claim, memory, near):
                draft.consider(edit)

    def _add(self, claim: Claim, scope: str) -> str:
        line = _line(claim, scope, claim.worth)
        self._draft.consider(Add(line))
        self._index(line.id, claim.statement)
        return line.id

    def _update(self, remark: Claim, kept: list[Memory]) -> None:
        """Keeps a passing remark only in place of a memory. An order for now leaves a standing rule alone."""
        if is_order(remark.statement):
            return
        quote, corrects = remark.sources[0].quote, remark.intent == "correct"
        kept = [each for each in kept if each.said_at <= remark.said_at]
        verdicts = {each: plain_change(each.statement, remark.statement, quote, corrects=corrects) for each in kept}
        ended = [each for each in kept if verdicts[each] == "surely"]
        is_sure = len(ended) == 1 and (corrects or announces_a_change(quote))
        if not ended:
            ended = [each for each in kept if verdicts[each] or (corrects and resembles(each.text, remark.statement))]
        for memory in ended[:1]:
            line = _line(remark, self._draft.scope, SURE_WORTH)
            self._draft.consider(Replace(memory.id, line, hold_reason=None if is_sure else _MAY_CONTRADICT))
            self._index(line.id, remark.statement)

    def _contradictions(self, claim: Claim, memory: Memory, near: list[Memory]) -> Iterator[Edit]:
        """Yields the edits by which the newer wins, by when it was said and not by when it was read."""
        found: list[tuple[Memory, Memory, Verdict]] = []
        for other in sorted(near, key=lambda each: each.said_at):
            older, newer = sorted((other, memory), key=lambda each: each.said_at)
            # Two sentences of one message seldom take each other back.
            if other.id == memory.id or older.sources[0].message_id == newer.sources[0].message_id:
                continue
            if other.status != "current" or memory.status != "current" or newer.sources[0].kind == FIX:
                continue
            corrects = claim.intent == "correct" and newer is memory and claim.kind != "rule"
            if verdict := plain_change(older.statement, newer.statement, newer.sources[0].quote, corrects=corrects):
                found.append((older, newer, verdict))
        # A statement changes one thing. If it would end two memories, it does not tell which.
        rivals = {text_key(older.text) for older, newer, verdict in found if newer is memory and verdict == "surely"}
        for older, newer, verdict in found:
            is_sure = verdict == "surely" and not (newer is memory and len(rivals) > 1)
            if older.scope != newer.scope:
                if claim.intent == "correct" and newer is memory and older.lasting:
                    # What is corrected in a project may hold only there.
                    hold_reason = f"it holds in all of {older.scope}, but was corrected here"
                    yield Retire(older.id, "disputed", "it was called wrong", claim.sources, hold_reason=hold_reason)
            elif is_sure and (_is_kept(newer) or not _is_kept(older)):
                yield Replace(older.id, newer.id)
            elif _is_kept(older) and _is_kept(newer):
                yield Replace(older.id, newer.id, hold_reason=_MAY_CONTRADICT)

    def _repeats(self, claim: Claim, memory: Memory) -> bool:
        """Tells whether the claim joins the memory.

        Going back to an old value starts a new memory, but an old statement that is read late joins the old one.
        """
        if text_key(memory.statement) != text_key(claim.statement):
            return False
        successor = self._draft.find(memory.superseded_by)
        if successor and successor.ruled_at and successor.explicit:
            return not person_said_since(claim.sources, successor.ruled_at)
        ended_at = successor.said_at if successor else memory.true_until
        if memory.status in ("superseded", "expired"):
            cited = any(source.message_id == claim.sources[0].message_id for source in memory.sources)
            return cited or (ended_at is not None and claim.said_at < ended_at)
        return True

    def _near(self, claim: Claim) -> list[Memory]:
        """Returns the memories that share the claim's rarest words, the current ones first."""
        lists = sorted(filter(None, (self._by_term.get(term) for term in _terms(claim.statement))), key=len)
        found = filter(None, map(self._draft.find, dict.fromkeys(key for keys in lists[:3] for key in keys)))
        seen = [each for each in found if each.scope in lineage(self._draft.scope) and each.status not in REMOVED]
        alike = [each for each in seen if each.kind != "insight" and about_the_same_person(each, claim)]
        return sorted(alike, key=lambda each: each.status != "current")

    def _index(self, memory_id: str, statement: str) -> None:
        for term in _terms(statement):
            self._by_term[term].append(memory_id)


def _terms(statement: str) -> list[str]:
    return sorted(content_terms(statement)) or [text_key(statement)]


def _is_kept(memory: Memory) -> bool:
    return memory.lasting or memory.worth >= SURE_WORTH


def _is_a_lesson(claim: Claim) -> bool:
    return claim.intent == "correct" and claim.kind == "rule"


def _again(claim: Claim, memory: Memory) -> Again:
    """Builds the edit for a repeat. What was only noted is kept once it has been said in a second session."""
    is_repeated = claim.worth == NOTED_WORTH and any(
        each.session != claim.sources[0].session for each in memory.sources
    )
    worth = SURE_WORTH if is_repeated else claim.worth
    return Again(memory.id, claim.sources, worth, explicit=claim.explicit, corrective=_is_a_lesson(claim))


def _line(claim: Claim, scope: str, worth: float) -> Line:
    return Line(
        new_memory_id(scope, claim.sources[0].message_id, claim.text),
        claim.text,
        claim.speaker,
        claim.kind,
        worth,
        claim.sources,
        claim.explicit,
        _is_a_lesson(claim),
        claim.everywhere,
    )


def removals(claim: Claim, memories: Iterable[Memory]) -> Iterator[Retire]:
    earlier = [
        memory
        for memory in memories
        if memory.status not in (*REVIVED_BY_REQUEST, "purged")
        and max(memory.said_at, memory.ruled_at or memory.said_at) <= claim.said_at
    ]
    if claim.intent == "dispute":
        yield from _disputes(claim, [each for each in earlier if each.lasting])
        return
    earlier = [memory for memory in earlier if about_the_same_person(memory, claim)]
    named = [memory for memory in earlier if _is_named(memory, claim)]
    hold_reason = f"it would remove {len(named)} memories at once" if _count(named) > _MOST_AT_ONCE else None
    if not named:
        named = [each for each in earlier if each.lasting and _may_be_meant(each, claim)][:_MOST_ASKED]
        hold_reason = "you asked to forget something in other words than these"
    for memory in named:
        yield Retire(memory.id, "forgotten", "it was asked to be forgotten", claim.sources, hold_reason=hold_reason)


def _disputes(claim: Claim, memories: list[Memory]) -> Iterator[Retire]:
    """Yields the memories that a reply stated. The claim's text is that reply, which was called wrong."""
    for memory in memories:
        text = memory.statement
        if any(mentions(part, text) and same_polarity(part, text) for part in sentences(claim.statement)):
            # "You keep bees." says nothing but "I keep bees."
            is_all = analyse(claim.statement).terms == analyse(text).terms
            hold_reason = None if is_all else "a reply that was called wrong said this, among other things"
            yield Retire(memory.id, "disputed", "it was called wrong", claim.sources, hold_reason=hold_reason)


def _is_named(memory: Memory, claim: Claim) -> bool:
    if meant := claim.turn_meant:
        cited = (each.quote for each in memory.sources if each.message_id == meant.message_id)
        return any(quote in meant.quote or meant.quote in quote for quote in cited)
    wanted = text_key(claim.statement)
    if claim.intent == "forget-subject" and content_terms(wanted):
        return f" {_stems(wanted)} " in f" {_stems(memory.statement)} "
    return bool(wanted) and wanted == text_key(memory.statement)


def _may_be_meant(memory: Memory, claim: Claim) -> bool:
    if claim.intent == "forget-turn":
        return mentions(claim.statement, memory.statement)
    return resembles(claim.statement, memory.statement)


def _count(memories: list[Memory]) -> int:
    return len({text_key(memory.text) for memory in memories if memory.status == "current"})


def _stems(text: str) -> str:
    return " ".join(map(stem, words(text)))
