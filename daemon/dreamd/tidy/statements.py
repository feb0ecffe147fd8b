"""Merges repeated statements, and takes out those that a newer one contradicts."""

import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import date

from dreamd.text.analysis import content_terms
from dreamd.text.dates import is_relative
from dreamd.tidy.draft import Draft, Edit, Splice, insertion, removal, replacement
from dreamd.tidy.links import link_to, target_of
from dreamd.tidy.notes import INDEX, LEANS, LINK, OUTDATED, RULE, Block, Statement, plain, unstamped
from dreamd.tidy.redundancy import Lookalikes, absorbs, contradicts, is_event, outdates, share_a_subject

_REACH = 8
_OVER_THE_CAP = "the pass would remove more than its cap; look at these, then raise --max-removals"
# Steps and tasks mean something by their place.
_STEP = re.compile(r"\s*(?:\d+[.)]|[-*+]\s+\[.\])\s")


def claims(draft: Draft) -> Iterator[Statement]:
    """Yields the statements that stand alone, and so can be merged or replaced."""
    for block in draft.blocks():
        if not block.pointer and not _STEP.match(block.marker + block.text) and not _is_outdated(block):
            for each in block.statements:
                stands_alone = len(content_terms(each.claim)) > 1 and not LEANS.match(each.claim)
                if stands_alone and not each.claim.endswith(":") and not re.search(r"<!--|^See \[", each.text):
                    yield each


def supersede(draft: Draft) -> None:
    """Retires each statement that a newer one ends, and reports the disagreements that it cannot order."""
    found = sorted(claims(draft), key=lambda each: each.written.last, reverse=True)
    peers, ended = _Peers(found), set()
    for older in found:
        if older.block.note.is_journal:
            continue
        others = [each for each in peers.of(older) if each not in ended]
        if newer := next((each for each in others if outdates(each, older)), None):
            ended.add(older)
            where = link_to(newer.block.note.name, older.block.note)
            reason = f"{newer.block.note.name} says otherwise on {newer.written.first}"
            retire(draft, older, newer.claim, newer.written.first, reason, where=where)
        else:
            _report_a_disagreement(draft, older, others)


def _report_a_disagreement(draft: Draft, one: Statement, others: list[Statement]) -> None:
    for other in others:
        if other.written.last < one.written.first:
            continue
        if share_a_subject(one, other, alike=True) and contradicts(one.claim, other.claim):
            reason = "they disagree, and nothing tells which is newer"
            if one.written.last < other.written.first:
                reason = f"{other.block.note.name} disagrees later, but perhaps of something else"
            if Edit("supersede", other.block.note.name, other.claim, one.claim, reason) not in draft.refusals:
                draft.refuse(Edit("supersede", one.block.note.name, one.claim, other.claim, ""), reason)
            return


def retire(draft: Draft, older: Statement, claim: str, day: date, reason: str, where: str = "", new: str = "") -> None:
    """Removes the statement or puts `new` in its place. If reasons or details rest on it, it is marked instead."""
    block = older.block
    if older.followers or older.is_relied_on:
        mark = f"Outdated since {day} (see {where}): " if where else f"Outdated since {day}: "
        splice = replacement(older, (f"{new} " if new else "") + mark + older.text)
    else:
        splice = replacement(older, new) if new else removal(older)
    doubt = None if draft.may_remove else _OVER_THE_CAP
    if draft.make(Edit("supersede", block.note.name, older.text, claim, reason), splice, doubt=doubt):
        draft.removals += 1
        draft.signposts[block.note.name] = where
        _update_summaries(draft, older, claim, reason)


def merge(draft: Draft) -> None:
    """Removes each statement that another one says in full."""
    found = sorted((each for each in claims(draft) if not each.block.note.is_journal), key=_rank)
    peers, places = _Peers(found), {each: place for place, each in enumerate(found)}
    merged: set[Statement] = set()
    trimmed: set[Block] = set()
    for other in found:
        keepers = (each for each in peers.of(other) if places[each] < places[other] and each not in merged)
        alike = [each for each in keepers if _repeats(each, other)]
        keeper = next((each for each in alike if share_a_subject(other, each, alike=True)), None)
        if alike and not keeper and not other.block.parent:
            edit = Edit("merge", other.block.note.name, other.text, alike[0].text, "")
            draft.refuse(edit, f"{alike[0].block.note.name} says the same, but perhaps of something else")
        if keeper:
            merged.add(other)
            # One sentence of a block in each round, so that the last takes the line with it.
            if other.block not in trimmed and _merge(draft, keeper, other):
                trimmed.add(other.block)


def _merge(draft: Draft, keeper: Statement, other: Statement) -> bool:
    """Removes `other`, moves its reasons to the keeper, and tells whether that was done."""
    block, home = other.block, keeper.block
    edit = Edit("merge", block.note.name, other.text, keeper.text, f"{home.note.name} says the same")
    exact = keeper.claim.rstrip(".") == other.claim.rstrip(".")
    doubt = None if exact or draft.may_remove else _OVER_THE_CAP
    splices = [removal(other)]
    if other.is_relied_on:
        if _can_move_reasons(other, keeper):
            end = block.attached[-1].line_end
            there = {plain(each.text) for each in home.attached}
            reasons = "\n".join(each.text for each in block.attached if plain(each.text) not in there)
            splices = [Splice(block.note, block.line_start, end)]
            splices += [insertion(home.note, [home, *home.attached][-1].line_end, reasons)] if reasons else []
        else:
            doubt = "the lines that follow it depend on it"
    if block.note.name == INDEX != home.note.name and RULE.search(other.claim):
        doubt = "a rule stays in the index, which is always loaded"
    if not draft.make(edit, *splices, doubt=doubt):
        return False
    draft.removals += not exact
    draft.receivers |= {splice.note.name for splice in splices if splice.text}
    draft.signposts[block.note.name] = link_to(home.note.name, block.note)
    return True


def _repeats(keeper: Statement, other: Statement) -> bool:
    if not absorbs(keeper.claim, other.claim):
        return False
    # The same event on two days is two events, and two "yesterday"s may be too.
    if is_relative(other.text) or (is_event(other.claim) and keeper.written.day != other.written.day):
        return False
    if unstamped(other.text) != other.text and other.text != keeper.text:
        return False
    followers = [each.claim for each in keeper.followers]
    links = [
        {target_of(link, each.block.note) or link[0] for link in LINK.finditer(each.text)} for each in (other, keeper)
    ]
    return links[0] <= links[1] and all(each.claim in followers for each in other.followers)


def _can_move_reasons(other: Statement, keeper: Statement) -> bool:
    block = other.block
    whole = len(other.followers) + 1 == len(block.statements)
    involved = [block, keeper.block, *block.attached, *keeper.block.attached]
    between = block.note.text[block.line_end : block.attached[-1].line_end] if block.attached else ""
    return (
        whole
        and bool(block.attached)
        and between.split() == " ".join(each.text for each in block.attached).split()
        and not any(each.leads for each in involved)
        and not (keeper.block.parent or keeper.block.marker or is_relative(between) or LINK.search(between))
    )


def _rank(statement: Statement) -> tuple[object, ...]:
    """Sorts first the copy that should stay: the fullest, in a topic file, most relied on, and latest."""
    block = statement.block
    fullness = len(content_terms(statement.claim)) + len(statement.followers)
    rests = bool(block.leads or block.attached)
    return -fullness, block.note.name == INDEX, not rests, date.max - statement.written.first, -len(block.note.text)


def _update_summaries(draft: Draft, older: Statement, claim: str, reason: str) -> None:
    """Updates the note's hint in the index, which the agent reads first."""
    note = older.block.note
    if contradicts(description := note.field("description"), claim):
        draft.refuse(Edit("supersede", note.name, description, claim, ""), "front matter is never edited")
    for block in draft.note_for(INDEX).blocks:
        if (pointer := block.pointer) and (hint := pointer["hint"]) and target_of(pointer, block.note) == note.name:
            edit = Edit("supersede", INDEX, block.text, block.text[: pointer.start("hint")] + claim, reason)
            if absorbs(older.claim, plain(hint)):
                draft.make(edit, Splice(block.note, block.start + pointer.start("hint"), block.end, claim))
            elif contradicts(plain(hint), claim):
                draft.refuse(edit, "the hint says more than the line that was replaced")


def _is_outdated(block: Block) -> bool:
    return bool(OUTDATED.search(block.text)) or bool(block.parent and _is_outdated(block.parent))


class _Peers:
    """Finds the statements that are worded most like a given one."""

    def __init__(self, statements: list[Statement]) -> None:
        self._places = defaultdict(list)
        for statement in statements:
            self._places[statement.claim].append(statement)
        self._lookalikes = Lookalikes(self._places, _REACH)

    def of(self, statement: Statement) -> Iterator[Statement]:
        for claim in self._lookalikes.like(statement.claim):
            yield from (each for each in self._places[claim][: 2 * _REACH] if each is not statement)
