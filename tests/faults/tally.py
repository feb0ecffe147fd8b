"""What a part counted, and the promises that it saw broken."""

from collections import Counter, defaultdict
from collections.abc import Iterable


class Tally:
    def __init__(self) -> None:
        self.counts: dict[str, Counter[str]] = defaultdict(Counter)
        self.notes: list[str] = []
        self.examples: dict[str, str] = {}
        self.violations: list[str] = []

    def count(self, heading: str, what: str, times: int = 1) -> None:
        self.counts[heading][what] += times

    def violated(self, where: str, problems: Iterable[str]) -> None:
        """Records the problems and prints them at once, since a part can run for minutes."""
        for problem in problems:
            self.violations.append(f"{where}: {problem}")
            print(f"  VIOLATION {self.violations[-1]}", flush=True)

    def lines(self) -> list[str]:
        counted = [
            f"{heading} ({counts.total()}): " + ", ".join(f"{what} {times}" for what, times in counts.most_common())
            for heading, counts in sorted(self.counts.items())
        ]
        counted += [f"for example, {kind}: {example}" for kind, example in sorted(self.examples.items())]
        return [*counted, *self.notes, f"violations: {len(self.violations)}"]
