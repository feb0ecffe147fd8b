"""What reading some sessions will cost, before anything is sent."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta

from dreamd.config.schema import Chat, Diary
from dreamd.dream.prompt import reading_prompt
from dreamd.dream.rem import MOST_BATCH_TOKENS
from dreamd.dream.turns import REPLY_SHOWN, shown_text, turns_of
from dreamd.dream.work import Work
from dreamd.intake.message import Message
from dreamd.models.chat import estimate_tokens, room_for_material
from dreamd.models.routing import CONFIGURED, model_for, settings_of
from dreamd.store.evidence import load_messages, turns_before
from dreamd.store.records import is_evidence

# The tokens of a full notebook, and the shares of the talk that the replies and the second reading come to.
_NOTEBOOK, _REPLIES, _READ_AGAIN = 3000, 0.1, 0.5


def estimate_waiting(work: Work) -> tuple[int, int]:
    """Returns the calls and tokens for a scope's backlog."""
    talk: Counter[str] = Counter()
    for name, sessions in work.for_models.items():
        for session in sessions:
            with work.store.transaction() as connection:
                rows = load_messages(connection, work.scope, session.message_ids)
                before = turns_before(connection, work.scope, (row.id for row in rows if row.origin == "person"))
            talk[name] += sum(turn.tokens for turn in turns_of(rows, before, MOST_BATCH_TOKENS))
    return _cost(work.settings.chat, talk)


def estimate_first_dream(messages: Iterable[Message], settings: Chat, now: datetime) -> tuple[int, int]:
    """Returns the calls and tokens for messages that are not stored yet, over all of their scopes."""
    talk: dict[str | None, Counter[str]] = {}
    replies: dict[str, str] = {}
    for message in messages:
        name = model_for(settings, message.agent)
        if not name or (name != CONFIGURED and now - (message.time or now) > timedelta(days=settings.history_days)):
            continue
        if is_evidence(message.origin, message.kind):
            shown = replies.pop(message.session, "") + shown_text(message.text, message.kind)
            talk.setdefault(message.scope, Counter())[name] += estimate_tokens(shown)
        elif message.origin == "agent":
            replies[message.session] = message.text[-REPLY_SHOWN:]
    costs = [_cost(settings, each) for each in talk.values()]
    return sum(calls for calls, _ in costs), sum(tokens for _, tokens in costs)


def _cost(settings: Chat, talk: Mapping[str, int]) -> tuple[int, int]:
    calls = tokens = 0
    instructions = reading_prompt(Diary()).instructions
    for name, said in talk.items():
        room = room_for_material(settings_of(settings, name), instructions)
        notebook = min(_NOTEBOOK, room // 2)
        batches = math.ceil(said / min(MOST_BATCH_TOKENS, room - notebook))
        readings = math.ceil(said * _READ_AGAIN / min(MOST_BATCH_TOKENS, room))
        calls += batches + readings
        tokens += round(said * (1 + _REPLIES + _READ_AGAIN)) + batches * estimate_tokens(instructions)
        tokens += (batches - 1) * notebook
    return calls, tokens
