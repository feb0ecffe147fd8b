"""The prompts that a person sends while Claude Code works. Some are recorded only as they pass through its queue."""

from dreamd.intake.readers.content import texts_of
from dreamd.intake.records import Record

# Earlier versions give no reason when the running turn takes a prompt.
_TAKEN = (None, "absorbed_mid_turn")
_MOST_FOLLOWED = 100


class Queue:
    def __init__(self) -> None:
        self.repeated: set[str] = set()
        """The ids of the prompts that also have a record of their own, which says more about them."""
        self._waiting: list[tuple[str, str]] = []
        self._taken: list[tuple[str, str]] = []

    def follow(self, record: Record, place: str) -> Record | None:
        """If the operation hands a prompt to the running turn, this gives the record that it would have had."""
        operation, text = record.get("operation"), "\n\n".join(texts_of(record.get("content")))
        if operation == "enqueue":
            self._waiting = [*self._waiting[-_MOST_FOLLOWED:], (f"queued-{record.get('timestamp') or place}", text)]
            return None
        entry = next((each for each in self._waiting if text in ("", each[1])), None)
        if entry is None:
            return None
        self._waiting = [] if operation == "popAll" else [each for each in self._waiting if each is not entry]
        uuid, prompt = entry
        if operation != "remove" or record.get("reason") not in _TAKEN or prompt.startswith(("/", "!")):
            return None
        self._taken = [*self._taken[-_MOST_FOLLOWED:], entry]
        return record | {"type": "attachment", "uuid": uuid, "attachment": {"type": "queued_command", "prompt": prompt}}

    def passed(self, record: Record) -> None:
        """Takes note of a record of the conversation, which may repeat a prompt some records before or after."""
        entries = (*self._waiting, *self._taken)
        if entries and record["type"] == "attachment":
            text = "\n\n".join(texts_of(record["attachment"].get("prompt")))
            self.repeated.update(uuid for uuid, prompt in entries if prompt in text)
        elif entries and record["type"] == "user":
            texts = texts_of(record["message"].get("content"))
            self.repeated.update(uuid for uuid, prompt in entries if prompt in texts)
