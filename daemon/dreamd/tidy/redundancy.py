"""Decides when a folder of notes can do without a statement: another says it all, or a newer one ends it."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterable

from dreamd.caches import cached
from dreamd.text.analysis import analyse, content_terms, says_the_same
from dreamd.text.changes import announces_a_change, plain_change
from dreamd.text.words import words
from dreamd.tidy.notes import ATTACHED, LEANS, Block, Statement, plain
from dreamd.tidy.rewrites import damage

# Code, flags, paths and signs must match exactly, since their words tell too little.
_LITERAL = re.compile(r"`([^`]+)`|((?<!\w)--?\w[\w-]*|\w+(?:[/_.@]\w+)+|[<>=≤≥≠→✅❌]+)")
_GENERIC = content_terms(
    "memory index note feedback project reference user misc miscellaneous general other fact update log session "
    "decision preference pref rule convention todo topic info detail current old recent latest copy long term"
)
_VARIANTS = content_terms(
    "prod production staging dev development local sandbox windows linux macos ios android frontend backend client "
    "server mobile desktop home legacy"
)
_EVENT = re.compile(
    r"^(?:(?:I|we|user) )?(?:\w{2,}[^e\W]ed|ran|met|sent|took|got|made)\b|\b(?:was|were|had|did)\b", re.I
)
# "Lives in Turku" and "Port: 5433" are about whatever stands above them.
_NO_SUBJECT = re.compile(
    r"(?:is|has|lives|works|uses|runs|likes|prefers|owns|needs|listens|wants)\b|[\w ]{1,20}:", re.I
)
# Matching passes over these small words, and yet they turn the sense.
_PIVOTS = [set(each.split()) for each in ("to from", "and or", "will should can could", "he she they", "all some any")]


class Lookalikes:
    """Finds texts by their rarest words, so that a search costs the same however many there are."""

    def __init__(self, texts: Iterable[str], reach: int) -> None:
        self._reach = reach
        self._terms = {text: frozenset(analyse(text).concepts) for text in texts}
        self._holders: dict[str, list[str]] = defaultdict(list)
        for text, terms in self._terms.items():
            for term in terms:
                self._holders[term].append(text)

    def like(self, text: str) -> list[str]:
        """Returns the texts that share most words with this one, those with the fewest other words first."""
        terms = frozenset(analyse(text).concepts)
        rarest = sorted(terms & self._holders.keys(), key=lambda term: (len(self._holders[term]), term))
        holders = itertools.chain.from_iterable(self._holders[term] for term in rarest)
        found = dict.fromkeys(itertools.islice(holders, 20 * self._reach))
        ranked = sorted(found, key=lambda other: (-len(terms & self._terms[other]), len(self._terms[other])))
        return ranked[: self._reach]


@cached(100_000)
def absorbs(keeper: str, other: str) -> bool:
    """Tells whether the keeper says all that the other does, and narrows none of it."""
    if keeper.rstrip(".") == other.rstrip("."):
        return True
    if keeper.startswith(start := other.rstrip(".")) and re.match(r",? (?:because|so that) ", keeper[len(start) :]):
        return True
    # One word more may narrow it, as "slow" does "run tests".
    if not says_the_same(keeper, other) or analyse(keeper).qualifiers != analyse(other).qualifiers:
        return False
    if not _literals(other) <= _literals(keeper) or _pivots_differ(keeper, other):
        return False
    if is_event(keeper) != is_event(other) or keeper.endswith("?") != other.endswith("?"):
        return False
    return not damage(other, keeper, [keeper], replacing=False)


@cached(100_000)
def contradicts(older: str, newer: str) -> bool:
    """Tells whether the newer claim plainly ends the older. An event stays true, whatever happens next."""
    if is_event(older) or (content_terms(older) ^ content_terms(newer)) & _VARIANTS:
        return False
    return plain_change(older, newer, newer) == "surely"


def is_event(claim: str) -> bool:
    return bool(_EVENT.search(claim))


def outdates(newer: Statement, older: Statement) -> bool:
    """Tells whether the newer statement was surely written later, and ends the older one."""
    return (
        older.written.last < newer.written.first
        and share_a_subject(older, newer)
        and contradicts(older.claim, newer.claim)
    )


def share_a_subject(one: Statement, other: Statement, *, alike: bool = False) -> bool:
    """Tells whether the two are about one thing, which the same words under "Staging" and "Production" are not.

    `one` is the statement that would go. Less is asked if they are `alike`, since a wrong merge loses no words.
    """
    if _under(one.block) != _under(other.block):
        return False
    here, there = _topic(one.block), _topic(other.block)
    if here == there and (here or one.block.note is other.block.note):
        return True
    if any(LEANS.match(each.claim) or _has_no_subject(each) for each in (one, other)):
        return False
    said = content_terms(one.claim) | content_terms(other.claim)
    if any(term in _VARIANTS or term[-1].isdigit() for term in (here ^ there) - said):
        return False
    apart = bool(here - there and there - here)
    if apart and one.block.note is other.block.note:
        return False  # The writer set the two sections apart.
    if _speaks_for_itself(one) or (there and _speaks_for_itself(other)) or (there and not apart):
        return True
    if alike and (len(content_terms(one.claim)) > 3 or analyse(one.claim).names or _literals(one.claim)):
        return True  # It is too particular to have been written twice of two things.
    # Claude Code's typed notes are all about one project. Other files may each be about a thing of their own.
    one_project = all(each.block.note.field("type") in ("project", "reference") for each in (one, other))
    return (one_project or not apart) and (alike or announces_a_change(other.claim))


def names_its_subject(statement: Statement, *, announced: bool) -> bool:
    """Tells whether the statement is clear enough without its headings to be compared with words from a session."""
    if statement.block.parent or _has_no_subject(statement):
        return False
    unsaid = _topic(statement.block) - content_terms(statement.claim)
    return not unsaid & _VARIANTS and (announced or _speaks_for_itself(statement))


def _has_no_subject(statement: Statement) -> bool:
    about_the_user = statement.block.note.field("type") in ("user", "feedback")
    return bool(_NO_SUBJECT.match(statement.claim)) and not about_the_user and not ATTACHED.match(statement.claim)


def _speaks_for_itself(statement: Statement) -> bool:
    """Tells whether the statement names its topic, or is in a note on the user, which holds everywhere."""
    note, topic = statement.block.note, _topic(statement.block)
    if not topic or note.field("type") in ("user", "feedback"):
        return True
    return bool((topic | _VARIANTS | content_terms(note.field("description"))) & content_terms(statement.claim))


def _under(block: Block) -> tuple[str, ...]:
    """Returns the texts of the items that the block stands under."""
    return (*_under(block.parent), plain(block.parent.text)) if block.parent else ()


def _topic(block: Block) -> frozenset[str]:
    """Returns the terms of the block's file name and headings."""
    return _terms_of_titles((block.note.name.removesuffix(".md"), *block.headings))


@cached(10_000)
def _terms_of_titles(titles: tuple[str, ...]) -> frozenset[str]:
    undated = re.sub(r"\d{4}-\d\d(?:-\d\d)?|(?<=[a-z])[_-]\d\b", " ", " ".join(titles).lower())
    return frozenset(term for term in content_terms(undated) - _GENERIC if len(term) > 1 or term.isdigit())


def _pivots_differ(one: str, other: str) -> bool:
    first, second = (set(words(text.lower())) for text in (one, other))
    return any(group & (first - second) and group & (second - first) for group in _PIVOTS)


def _literals(text: str) -> set[str]:
    bare = {found[2] for found in _LITERAL.finditer(text.replace("`", ""))}
    return bare | {found[1] for found in _LITERAL.finditer(text) if found[1] and not found[1].isalnum()}
