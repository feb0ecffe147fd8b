"""A chat model behind a program that takes the prompt on stdin and prints the reply."""

import os
import re
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from dreamd.config.agent_roots import moved_roots
from dreamd.models import process
from dreamd.models.backends import (
    OWN_PROMPT_MARK,
    Completion,
    ModelError,
    RefusedError,
    Request,
    SlowReplyError,
    UnavailableError,
)
from dreamd.models.complaint import complaint

# Anything longer is the model's own prose, which another try may mend.
_LONGEST_COMPLAINT = 500
_OF_THIS_PROMPT = re.compile(
    r"(?:usage|content)[ _]polic|content[ _]filter|flagged|prohibited|too long|context[ _](?:length|window)", re.I
)


class Command:
    def __init__(self, argv: list[str], setting: str = "chat.command") -> None:
        self._argv, self._setting = argv, setting

    def complete(self, request: Request) -> Completion:
        with tempfile.TemporaryDirectory(prefix="dreamd-chat-") as folder:
            title = f"{self._setting} {self._argv[0]}"
            return Completion(ask_program(title, self._argv, request, Path(folder), child_environment()))


def child_environment() -> dict[str, str]:
    """Without dreamd's own variables, which can hold the keys of other services. DREAMD_OFF silences its hook."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("DREAMD_", "PG")) and name not in ("NOTIFY_SOCKET", "CREDENTIALS_DIRECTORY")
    }
    return inherited | moved_roots() | {"DREAMD_OFF": "1"}


def ask_program(title: str, argv: Sequence[str], request: Request, folder: Path, environment: Mapping[str, str]) -> str:
    prompt = f"{OWN_PROMPT_MARK}\n{request.instructions}\n\n{request.material}\n"
    try:
        outcome = process.run(argv, prompt.encode(errors="replace"), folder, environment, request.timeout)
    except OSError as error:
        raise UnavailableError(f"could not run {title}: {error.strerror}") from None
    reply = outcome.output.strip()
    is_short = len(reply) <= _LONGEST_COMPLAINT

    def explained(what: str, printed: str) -> str:
        words = complaint(printed, prompt)
        return f"{title} {what}: {words}" if words else f"{title} {what}"

    if outcome.overflowed:
        raise ModelError(f"{title} printed more than {process.MOST_OUTPUT // 2**20} MiB")
    if outcome.status is None:
        raise SlowReplyError(f"{title} did not answer within {request.timeout:.0f} s")
    if outcome.status:
        # What starts like a reply is full of the person's words, so it is no explanation while stderr has one.
        printed = (
            outcome.errors if outcome.errors.strip() and reply.startswith(("{", "`")) else f"{outcome.errors}\n{reply}"
        )
        ending = f"exited with {outcome.status}" if outcome.status > 0 else f"was ended by signal {-outcome.status}"
        raise _failure(explained(ending, printed))
    if request.schema and is_short and "{" not in reply:
        raise _failure(explained("printed no JSON", reply or outcome.errors))
    return outcome.output


def _failure(message: str) -> ModelError:
    """A prompt that the provider will not take must not pass for a program that is down, or it would block the rest."""
    return RefusedError(message) if _OF_THIS_PROMPT.search(message) else UnavailableError(message)
