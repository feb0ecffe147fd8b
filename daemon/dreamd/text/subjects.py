"""Tells a change of one fact from two facts that only look alike."""

import re

from dreamd.text.compare import content_terms, names_in, particulars, read, same_polarity

_NAMED_THING = re.compile(r"\b[Tt]he ([A-Z]\w+) ([a-z]+)")


def are_about_different_things(first: str, second: str) -> bool:
    """A change gives one subject one new value. Here the subject or the attribute is another, or two things differ."""
    if differ_twice(first, second) or (_has_another_subject(first, second) and _has_another_subject(second, first)):
        return True
    plain, other_plain = (content_terms(text) - particulars(first) - particulars(second) for text in (first, second))
    return not plain & other_plain and min(len(plain), len(other_plain)) > 1


def differ_twice(first: str, second: str) -> bool:
    """In two names, in a name and a number, or in one of these and in who does what."""
    shared = set(read(first).names) & set(read(second).names)
    order, other_order = ([name for name in read(text).names if name in shared] for text in (first, second))
    turned = order != other_order or not same_polarity(first, second)
    return min(_own_particulars(first, second), _own_particulars(second, first)) + turned > 1


def name_another_one(first: str, second: str) -> bool:
    """ "The Heron invoices" and "the Egret invoices" are two things, not one thing with a new value."""
    ours, theirs = ({noun: name for name, noun in _NAMED_THING.findall(text)} for text in (first, second))
    return any(ours[noun] != theirs[noun] and content_terms(noun) for noun in ours.keys() & theirs.keys())


def _has_another_subject(text: str, other: str) -> bool:
    opening = re.match(r"(?:the |our |my )?(\w*)", text, re.I)
    return bool(opening and content_terms(opening[1]) & set(read(text).names) - content_terms(other))


def _own_particulars(text: str, other: str) -> int:
    """The names that the other lacks. Numbers and dates count as one together, as in "Friday at 9"."""
    theirs = content_terms(other)
    names = {content_terms(name) - set(read(text).values) for name in names_in(text)} - {frozenset()}
    return sum(not name & theirs for name in names) + bool(set(read(text).values) - theirs)
