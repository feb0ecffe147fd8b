"""How often and how lately a memory was said, which decides its place in the prompt."""

import math
from datetime import tzinfo

from dreamd.store.records import Memory

_HALF_LIFE_DAYS = 30


def salience(memory: Memory, zone: tzinfo) -> float:
    """The logarithm of a sum over its sessions, in which each counts half as much for every 30 days of its age.

    The day from which ages are measured scales every memory's sum alike, so the order needs no clock. As a logarithm,
    no sum underflows however far apart the dates are.
    """
    last_day: dict[str, int] = {}
    for source in memory.sources:
        # Nothing was said after it was read, and a date in the future would lead until it came.
        day = min(source.said_at, source.seen_at).astimezone(zone).toordinal()
        last_day[source.session] = max(day, last_day.get(source.session, day))
    newest = max(last_day.values())
    weight = math.fsum(0.5 ** ((newest - day) / _HALF_LIFE_DAYS) for day in last_day.values())
    # Rounded, so that equal sums tie.
    return round(newest / _HALF_LIFE_DAYS + math.log2(weight), 6)
