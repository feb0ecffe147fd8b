"""What people said in the sessions that are given as evidence."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, tzinfo

from dreamd.intake.message import Message
from dreamd.store.records import is_evidence
from dreamd.text.statements import statements
from dreamd.tidy.notes.lookalikes import Lookalikes


@dataclass(frozen=True)
class Remark:
    text: str
    time: datetime
    session: str
    speaker: str


class Sessions:
    def __init__(self, messages: Iterable[Message], zone: tzinfo) -> None:
        self._remarks: dict[str, list[Remark]] = defaultdict(list)
        for message in messages:
            if message.origin == "person" and message.time and is_evidence(message.origin, message.kind):
                for said in statements(message.text):
                    remark = Remark(
                        said.text, message.time.astimezone(zone), message.session, message.speaker or "User"
                    )
                    self._remarks[said.text].append(remark)
        self._lookalikes = Lookalikes(self._remarks, 10)

    def about(self, claim: str) -> list[Remark]:
        """Newest first."""
        found = [remark for text in self._lookalikes.like(claim) for remark in self._remarks[text]]
        return sorted(found, key=lambda remark: remark.time, reverse=True)
