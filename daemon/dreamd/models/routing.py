"""Chooses the chat model that reads a session. One that fails is never replaced by another."""

from dataclasses import dataclass, field
from pathlib import Path

from dreamd.agents import AGENTS
from dreamd.config.home import Home
from dreamd.config.schema import Chat
from dreamd.models.chat import ChatModel, Meter
from dreamd.models.command import AgentProgram
from dreamd.store.database import Store

# This names the model behind chat.base_url or chat.command. An agent goes by its own.
CONFIGURED = "configured"
_AGENT_WINDOW, _AGENT_TIMEOUT = 100_000, 600


def model_for(settings: Chat, recorded_by: str | None) -> str | None:
    """Returns the name of the model for a session that this agent, or none, has recorded."""
    agent = recorded_by if settings.agent == "same" else settings.agent
    return agent or (CONFIGURED if settings.base_url or settings.command else None)


def models_allowed(settings: Chat) -> set[str]:
    return {name for agent in (None, *AGENTS) if (name := model_for(settings, agent))}


def title_of(settings: Chat, name: str | None) -> str:
    if name != CONFIGURED:
        return AGENTS[name].title if name else "no chat model"
    return (
        f"the chat command {Path(settings.command[0]).name}" if settings.command else f"the chat model {settings.model}"
    )


def mode_of(settings: Chat) -> str:
    """Describes which models the settings use, for a run's record and for `status`."""
    others = title_of(settings, model_for(settings, None))
    return f"each session's own agent, else {others}" if settings.agent == "same" else others


def settings_of(settings: Chat, name: str) -> Chat:
    """Returns the settings for one model. An agent has a far larger window than an endpoint, and thinks for longer."""
    if name == CONFIGURED:
        return settings
    given = settings.model_fields_set - ({"context_tokens"} if settings.base_url or settings.command else set())
    usual = {"context_tokens": _AGENT_WINDOW, "timeout_seconds": _AGENT_TIMEOUT}
    own = {key: value for key, value in usual.items() if key not in given}
    return settings.model_copy(update=own | {"model": name, "rem_model": None, "base_url": None, "command": []})


@dataclass
class ChatModels:
    """Opens the models of one dream over one scope, which share its budget."""

    settings: Chat
    home: Home
    store: Store
    meter: Meter
    scope: str
    _opened: dict[str, ChatModel] = field(default_factory=dict)

    def get(self, name: str) -> ChatModel:
        if name not in self._opened:
            backend = None if name == CONFIGURED else AgentProgram(name, self.settings, self.home)
            self._opened[name] = ChatModel(
                settings_of(self.settings, name), self.store, self.meter, self.scope, backend
            )
        return self._opened[name]
