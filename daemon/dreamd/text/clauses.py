"""Where one sentence can be cut without cutting a thought."""

import re

from dreamd.text.words import words

_JOINT = re.compile(
    r"""`[^`]*`|"[^"]*"|“[^”]*”|\([^()]*\)
    |(?P<joint>(?:[,;:]|\s[-–—]+)\s+(?:(?:and|but|so|also|then|plus|since|as|because|given(?:\sthat)?)\s)*
      |—|\s(?:so|but)\s(?!that\b|far\b|much\b|many\b|not\b)
      |\s(?:and|since|because|given\sthat|as)\s(?=(?:I|we|my|our|please|let'?s)\b))""",
    re.X | re.I,
)
# What follows these holds only inside them.
_FRAMES = re.compile(
    r"(?:if|when(?:ever)?|unless|once|before|after|until|while|suppose|supposing|imagine|assume|assuming|pretend|say"
    r"|let'?s (?:say|pretend|assume|imagine)|what if|hypothetically|in|for|on|at|during|just this|this time|today)\b",
    re.I,
)
# These limit or contrast what stands before them.
_BOUND = re.compile(
    r"(?:not|never|nor|instead|rather|except|unless|otherwise|which|or|only|if|even|with(?:out)?)\b", re.I
)
_MOST = 12


def clauses(sentence: str) -> list[tuple[int, int]]:
    """Each one's start and end, without the words that join them."""
    spans, start = [], 0
    for match in _JOINT.finditer(sentence):
        part, rest = sentence[start : match.start()], sentence[match.end() :][:200]
        if match["joint"] and words(part) and words(rest) and not _FRAMES.match(part) and not _BOUND.match(rest):
            spans.append((start, match.start()))
            start = match.end()
    spans.append((start, len(sentence)))
    return spans if len(spans) <= _MOST else [(0, len(sentence))]
