"""Two ways to reach a chat model: an OpenAI-compatible endpoint, or a command."""

import os
import signal
import subprocess
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from dreamd.config.schema import Chat
from dreamd.errors import DreamdError
from dreamd.models.client import openai_client
from dreamd.text.redact import redact

if TYPE_CHECKING:
    from openai import OpenAI

# An agent CLI saves the prompt as a transcript of its own. Intake leaves out the session from this mark on.
OWN_PROMPT_MARK = "[dreamd: a consolidation prompt, not a conversation]"


class ModelError(DreamdError):
    """The model gave no usable reply. The message never quotes a prompt or a reply."""


class OutageError(ModelError):
    """The same request may well work later."""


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


class Endpoint:
    def __init__(self, settings: Chat) -> None:
        self._settings = settings
        self._name = f"the chat endpoint {redact(settings.base_url or '')}"

    def complete(self, request: Request) -> Completion:
        import openai

        settings = self._settings
        optional = {"temperature": settings.temperature, settings.reply_tokens_field: settings.reply_tokens}
        try:
            reply = self._client.chat.completions.create(
                model=request.model,
                messages=[
                    {"role": "system", "content": request.instructions},
                    {"role": "user", "content": request.material},
                ],
                response_format={
                    "type": "json_schema",
                    "json_schema": {"name": "reply", "strict": True, "schema": request.schema},
                },
                timeout=request.timeout,
                extra_body={name: value for name, value in optional.items() if value is not None},
            )
            choice, usage = reply.choices[0], reply.usage
            counts = (int(usage.prompt_tokens or 0), int(usage.completion_tokens or 0)) if usage else (0, 0)
            finished = choice.finish_reason not in ("length", "content_filter")
            return Completion(str(choice.message.content or ""), counts[0] or None, counts[1] or None, finished)
        except openai.APITimeoutError:
            raise SlowReplyError(f"{self._name} did not answer within {request.timeout:.0f} s") from None
        except openai.APIConnectionError:
            raise OutageError(f"{self._name} cannot be reached") from None
        except openai.APIStatusError as error:
            hints = {
                400: "chat.context_tokens, chat.temperature and chat.model",
                401: "chat.api_key",
                404: "chat.base_url and chat.model",
            }
            hint = f"; check {hints[error.status_code]}" if error.status_code in hints else ""
            kind = ModelError if error.status_code in (400, 413, 422) else OutageError
            raise kind(f"{self._name} answered {error.status_code}{hint}") from None
        except (openai.OpenAIError, AttributeError, TypeError, ValueError, IndexError):
            raise OutageError(f"{self._name} answered with something other than a completion") from None

    @cached_property
    def _client(self) -> "OpenAI":
        # Retries are dreamd's own, so that each counts against the budget.
        return openai_client(self._settings.base_url, self._settings.api_key, self._settings.timeout_seconds, retries=0)


class Command:
    def __init__(self, argv: list[str], setting: str = "chat.command") -> None:
        self._argv, self._setting = argv, setting

    def complete(self, request: Request) -> Completion:
        prompt = f"{OWN_PROMPT_MARK}\n{request.instructions}\n\n{request.material}\n"
        # dreamd's own variables can hold the keys of other services.
        environment = {name: value for name, value in os.environ.items() if not name.startswith(("DREAMD_", "PG"))}
        environment = {
            name: value for name, value in environment.items() if name not in ("NOTIFY_SOCKET", "CREDENTIALS_DIRECTORY")
        }
        with tempfile.TemporaryDirectory(prefix="dreamd-chat-") as folder:
            try:
                process = subprocess.Popen(
                    self._argv,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.DEVNULL,  # it may repeat the prompt
                    cwd=folder,
                    env=environment,
                    start_new_session=True,
                )
            except OSError as error:
                raise OutageError(f"could not run {self._setting} {self._argv[0]}: {error.strerror}") from None
            with process:
                try:
                    output, _ = process.communicate(prompt.encode(), request.timeout)
                except subprocess.TimeoutExpired:
                    raise SlowReplyError(f"{self._setting} did not answer within {request.timeout:.0f} s") from None
                finally:
                    with suppress(ProcessLookupError):
                        os.killpg(process.pid, signal.SIGKILL)
        if process.returncode:
            raise OutageError(
                f"{self._setting} {self._argv[0]} exited with {process.returncode}; run it by hand to see why"
            )
        return Completion(output.decode(errors="replace"))
