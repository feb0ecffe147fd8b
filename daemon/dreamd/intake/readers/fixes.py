"""Notes where an agent's command failed and a similar one worked. Only the commands are kept, and no output."""

import json
import re
from contextlib import suppress
from dataclasses import replace
from difflib import SequenceMatcher

from dreamd.intake.message import Message
from dreamd.store.records import FIX

_LONGEST_COMMAND = 200
_LEAST_SIMILARITY = 0.5
_SHORTEST_UNIQUE_ID = 16
# These fail as a way of answering, and mend nothing.
_INSPECTING_COMMAND = re.compile(
    r"(?:grep|rg|ag|ls|cat|sed|awk|head|tail|find|fd|diff|cmp|test|\[|which|command|type|echo|pwd|wc|nl|tree|stat|"
    r"sleep|git (?:diff|log|status|show|grep|branch|blame|rev-parse))(?:\s|$)"
)
_TRIMMINGS = re.compile(r"^cd \S+ && | 2>&1| \| (?:tail|head)(?: -n)?(?: -?\d+)?$")
_EXIT = re.compile(r"""(?:exit(?:ed with)?[ _]code|<returncode>)["':= ]*(-?\d+)""", re.I)


def has_failed(output: str) -> bool | None:
    """Tells whether the output shows a failure, or returns None if it shows no exit status."""
    return None if (status := _EXIT.search(output[:2000])) is None else int(status[1]) != 0


def command_of(arguments: object) -> str | None:
    """Returns the shell command in a tool call's arguments, which are an object or JSON, if there is one."""
    if isinstance(arguments, str):
        with suppress(ValueError, RecursionError):
            arguments = json.loads(arguments)
    command = (arguments.get("command") or arguments.get("cmd")) if isinstance(arguments, dict) else None
    if isinstance(command, list) and command:
        command = command[-1] if command[-2:-1] in (["-c"], ["-lc"]) else " ".join(map(str, command))
    return command if isinstance(command, str) else None


class FixTracker:
    """Follows the commands of one session."""

    def __init__(self) -> None:
        self._calls: dict[str, str] = {}
        self._failed: str | None = None
        self._since: list[str] = []

    def called(self, call_id: object, command: str | None, *, edits: bool = False) -> None:
        if edits:
            self._failed = None  # what works now may owe that to the edit
        elif command and not _INSPECTING_COMMAND.match(command := _TRIMMINGS.sub("", command.strip())):
            self._calls[str(call_id)] = command

    def ended(self, call_id: object, failed: bool | None, around: Message | None) -> list[Message]:
        """Returns a note if this result completes a fix. It gets the session, time and place of `around`."""
        command = self._calls.pop(str(call_id), None)
        if around is None or command is None or failed is None or not (text := self._lesson(command, failed)):
            return []
        # A fork repeats a call under the same id. Short ids are only counters.
        identity = str(call_id) if len(str(call_id)) >= _SHORTEST_UNIQUE_ID else f"{around.session} {call_id}"
        return [replace(around, role="tool", origin="machine", kind=FIX, speaker=None, text=text, identity=identity)]

    def _lesson(self, command: str, failed: bool) -> str | None:
        if len(command) > _LONGEST_COMMAND or re.search("[\n`]", command):
            self._failed = None  # a script may have mended anything
            return None
        if failed:
            if not self._failed or not _is_similar(self._failed, command):
                self._failed, self._since = command, []
            return None
        first, since = self._failed, self._since
        if first is None:
            return None
        if command != first and not _is_similar(first, command):
            since.append(command)
            return None
        self._failed, self._since = None, []
        if command != first:
            return None if since else f"Run `{command}`, not `{first}`, which fails."
        return f"If `{first}` fails, run `{since[0]}` first." if len(since) == 1 else None


def _is_similar(failed: str, worked: str) -> bool:
    """Tells whether they differ only in program, flags or settings. Other operands would be another job."""
    before, after = failed.split(), worked.split()
    operands = [[word for word in words[1:] if not word.startswith("-")] for words in (before, after)]
    same_job = after[-len(before) :] == before or operands[0] == operands[1][len(operands[1]) - len(operands[0]) :]
    return same_job and SequenceMatcher(None, before, after).ratio() >= _LEAST_SIMILARITY
