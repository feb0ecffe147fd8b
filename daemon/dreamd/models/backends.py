"""Defines what every way of reaching a chat model takes, gives and raises."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, Protocol

from dreamd.errors import DreamdError
from dreamd.text.clean import one_line

# An agent CLI saves the prompt as a transcript of its own. Intake leaves out the session from this mark on.
OWN_PROMPT_MARK = "[dreamd: a consolidation prompt, not a conversation]"
_QUOTED = re.compile(r"""(?<!\w)['"`“‘「]([^'"`”’」]{3,})['"`”’」]""")
_PARAMETERS = ("temperature", "max_tokens", "max_completion_tokens", "response_format", "json_schema", "json_object")


class ModelError(DreamdError):
    """The model gave no usable reply. The message never quotes a prompt."""

    def __init__(self, message: str, *, tokens: int | None = None, wait: float | None = None) -> None:
        """Takes the tokens that the request cost and the seconds to wait for the next, where the server tells."""
        super().__init__(message)
        self.tokens, self.wait = tokens, wait


class OutageError(ModelError):
    """The same request may well work later."""


class UnreachableError(OutageError):
    """The server never got the request."""


class RateLimitError(OutageError):
    """The server takes no request until some time has passed."""


class RefusedError(ModelError):
    """This request would fail in the same way again, though another may work."""


class UnavailableError(ModelError):
    """No request will work for now, whatever it holds: the model is missing, logged out or over its limit."""

    def __init__(self, message: str) -> None:
        super().__init__(message, tokens=0)


class SlowReplyError(ModelError):
    """The reply did not come within the time allowed."""


@dataclass(frozen=True)
class Request:
    model: str
    instructions: str
    material: str
    schema: dict[str, Any]
    timeout: float


@dataclass(frozen=True)
class Completion:
    text: str
    prompt_tokens: int | None = None
    reply_tokens: int | None = None
    finished: bool = True


class Backend(Protocol):
    def complete(self, request: Request) -> Completion: ...


def without_echoes(line: str, sent: Sequence[str], shortest: int) -> str:
    """Blanks what an error repeats of the texts sent: a quotation, a whole text, or a run of `shortest` bytes."""
    forms = {form for text in sent for form in (one_line(text), json.dumps(text)[1:-1], repr(text)[1:-1])}
    known = "\n".join(forms).lower()
    echoes = [match.span(1) for match in _QUOTED.finditer(line) if match[1].lower() in known]
    for form in forms:
        if len(form.encode()) < shortest:
            echoes += [match.span() for match in re.finditer(rf"(?<![a-z]){re.escape(form)}(?![a-z])", line, re.I)]
    for start in range(len(line)):
        run = line[start : start + shortest].encode()[: shortest + 2]
        if len(run) >= shortest and (text := run.decode(errors="ignore")).lower() in known:
            echoes.append((start, start + len(text)))
    hidden = {place for span in echoes for place in range(*span)}
    parts = []
    for is_echo, places in groupby(range(len(line)), hidden.__contains__):
        part = "".join(line[place] for place in places)
        # A transcript may mention a parameter too, and its name alone says which setting is wrong.
        parts.append("…" if is_echo and part.strip(" '\"`.,:") not in _PARAMETERS else part)
    return "".join(parts)
