"""A model's word alone does not make a memory untrue: the newer statement must show that something changed."""

import re

from dreamd.models.meaning import replaces
from dreamd.text.compare import adds, announces_a_change, same_polarity
from dreamd.text.subjects import are_about_different_things

AMBIGUOUS = "the later statement could replace either of two different memories"
_SUCCEEDS = re.compile(
    r"\b(?:replac\w+|supersed\w+|cancel+ed|retired|removed|reverted|updated|took over|takes over|became|used to)\b",
    re.I,
)


def doubt_about_replacing(older: str, newer: str, as_said: str) -> str | None:
    """`as_said` is the newer's quote, which still has words such as "from now on"."""
    both = f"{as_said} {newer}"
    if are_about_different_things(older, newer):
        return "the model says that one replaces the other, but they seem to be about different things"
    announced = (announces_a_change(both) or _SUCCEEDS.search(both)) and not adds(as_said)
    if announced or not same_polarity(older, newer) or replaces(older, newer, as_said) == "surely":
        return None
    return "the model says that one replaces the other, but nothing in their words tells of a change"
