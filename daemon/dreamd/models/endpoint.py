"""A chat model behind an OpenAI-compatible endpoint."""

from functools import cached_property
from typing import TYPE_CHECKING

from dreamd.config.schema import Chat
from dreamd.models.backends import Completion, ModelError, OutageError, Request, SlowReplyError
from dreamd.models.client import openai_client
from dreamd.text.redact import redact

if TYPE_CHECKING:
    from openai import OpenAI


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
