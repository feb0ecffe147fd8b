"""Finds the words that people kept coming back to across sessions."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

from dreamd.text.pasted import own_words
from dreamd.text.words import STOP_WORDS, stem, stems, words

_MOST_THEMES = 5
# These come up in any working conversation, and say nothing of what it was about.
_EVERYDAY = stems(
    """able actually add after again agent all already also always another anything around ask assistant back because
    before better both branch bug build call can't change check code come comment commit continue could create current
    day didn't different doesn't don't done down each else enough error even ever every everything explain fail feel few
    file find fine first fix found get give going good got great happen hello help hey hmm idea implement instead isn't
    issue keep kind know last left let let's like line little long look lot love made main make many maybe mean merge
    might more most move much name need never new next nice not nothing now off okay old once one only open other out
    over own page part pass people perfect pretty problem pull push put quite read really remember remove repo review
    right run said same say see seem set show since something sorry sound start still stuff such sure system take talk
    tell test thank thing think though thought three through time today too tool try two update use user wait want way
    week well while without work wow write wrong yeah year yes yet"""
)


def find_themes(said: Iterable[tuple[str, str]], fewest: int = 3) -> list[dict[str, Any]]:
    """Returns the themes of at least `fewest` sessions, given pairs of a session and what a person said in it.

    A message repeated word for word counts once. Addresses and paths are left out: "https" is no subject.
    """
    sessions: defaultdict[str, set[str]] = defaultdict(set)
    spellings: defaultdict[str, Counter[str]] = defaultdict(Counter)
    seen = set()
    for session, text in said:
        if (repeat := hash(text.casefold())) in seen:
            continue
        seen.add(repeat)
        for word in words(" ".join(part for part in own_words(text).split() if "/" not in part)):
            if len(word) > 3 and word.isalpha() and word.lower() not in STOP_WORDS and stem(word) not in _EVERYDAY:
                sessions[stem(word)].add(session)
                spellings[stem(word)][word] += 1
    recurring = [term for term in sessions if len(sessions[term]) >= fewest]
    recurring.sort(key=lambda term: (-len(sessions[term]) * spellings[term].total() ** 0.5, term))
    return [
        {"name": spellings[term].most_common(1)[0][0], "sessions": len(sessions[term])}
        for term in recurring[:_MOST_THEMES]
    ]
