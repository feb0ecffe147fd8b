"""What every way of reaching a chat model takes, gives and raises."""

from dataclasses import dataclass
from typing import Any, Protocol

from dreamd.errors import DreamdError

# An agent CLI saves the prompt as a transcript of its own. Intake leaves out the session from this mark on.
OWN_PROMPT_MARK = "[dreamd: a consolidation prompt, not a conversation]"


class ModelError(DreamdError):
    """The model gave no usable reply. The message never quotes a prompt."""

    def __init__(self, message: str, *, tokens: int | None = None, wait: float | None = None) -> None:
        """`tokens` is what the request cost and `wait` the seconds until the next, where the server tells."""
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
    pass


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
