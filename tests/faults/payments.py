"""Counts at the endpoint whether a turn or an edit was paid for twice."""

from collections.abc import Iterator, Sequence

from endpoint import Call
from tally import Tally


class Payments:
    """The calls for one night, over all of the dreams that it took."""

    def __init__(self, tally: Tally) -> None:
        self._tally = tally
        self._paid: set[tuple[str, str]] = set()
        self._unstored: Call | None = None

    def add(self, calls: Sequence[Call], steps_before_the_kill: Sequence[str] = ()) -> Iterator[str]:
        """Takes one dream's calls, and yields the repeats that had no need to be.

        One cannot be avoided: that of a call whose reply was not stored yet. A dream gets one transaction to store it
        in, so the kill must have come after the call began and before any step that follows the next COMMIT.
        """
        for call in calls:
            bought = {(call.reading, each) for each in call.about}
            if self._paid.isdisjoint(bought):
                self._tally.count("calls at the endpoint", "first of their kind")
            elif self._unstored and self._unstored.about == call.about:
                when = "between the reply and its storing" if self._unstored.answered else "before the reply"
                self._tally.count("calls at the endpoint", f"repeats after a kill {when}")
                self._unstored = None
            else:
                self._tally.count("calls at the endpoint", "other repeats")
                yield f"{call.reading} was paid for twice: {call.about}"
            self._paid |= bought
        begun = [place for place, step in enumerate(steps_before_the_kill) if step == "CALL"]
        if begun and len(calls) >= len(begun) and "COMMIT" not in steps_before_the_kill[begun[-1] : -1]:
            self._unstored = calls[len(begun) - 1]
