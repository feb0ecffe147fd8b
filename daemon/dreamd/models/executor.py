"""What plays the agent in an experiment: the user's own command, or else the chat model."""

import time
from dataclasses import dataclass

from dreamd.config.schema import Settings
from dreamd.models.backends import Request
from dreamd.models.budget import Meter
from dreamd.models.chat import ChatModel, ModelText, Prompt, Reply, estimate_tokens
from dreamd.models.command import Command
from dreamd.text.clean import clean
from dreamd.text.redact import redact

_LONGEST_REPLY = 20_000
_ROLE = "This is what you remember of the user. Act on it in answering the message that follows.\n{memory}"


class Turn(Reply):
    reply: ModelText


@dataclass(frozen=True)
class Executor:
    settings: Settings
    meter: Meter
    chat: ChatModel | None

    @property
    def calls_left(self) -> int:
        return self.settings.budget.calls - self.meter.spend.calls

    def answer(self, memory: str, question: str) -> str:
        instructions, tuning = _ROLE.format(memory=memory), self.settings.tuning
        if self.chat and not tuning.command:
            prompt = Prompt("tune", f'{instructions}\n\nReply with JSON only: {{"reply": ""}}', Turn)
            return self.chat.ask(prompt, question, fresh=True).reply
        tokens = estimate_tokens(instructions + question)
        call_id, started, reply = self.meter.book("tune", tokens), time.monotonic(), None
        try:
            timeout = max(0.05, min(tuning.timeout_seconds, self.meter.seconds_left))
            reply = (
                Command(tuning.command, "tuning.command")
                .complete(Request("", instructions, question, {}, timeout))
                .text
            )
            return redact(clean(reply[-_LONGEST_REPLY:]))
        finally:
            spent = tokens + estimate_tokens(reply or "")
            self.meter.settle(call_id, spent, time.monotonic() - started, usable=reply is not None)
