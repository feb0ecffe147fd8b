"""Lists what dreamd sends where under the given settings, which `dreamd init` shows."""

import ipaddress
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from dreamd.agents import AGENTS
from dreamd.config.schema import LOCAL_MODEL, Settings
from dreamd.store.database import connection_options


@dataclass(frozen=True)
class Flow:
    """Data that dreamd sends somewhere. Only the host is named, since a URL can hold a key."""

    setting: str | None
    what: str
    to: str
    leaves: bool
    """False for an address on this machine. A program is taken to send on what it gets."""


def flows(settings: Settings) -> Iterator[Flow]:
    talk = "Redacted conversations, notes and memories"
    if settings.chat.agent:
        yield agent_flow(settings.chat.agent)
    if settings.chat.base_url:
        yield _to_address("chat.base_url", talk, settings.chat.base_url)
    if settings.chat.command:
        yield _to_program("chat.command", talk, settings.chat.command)
    if settings.embedding.base_url:
        yield _to_address("embedding.base_url", f"{talk}, and recall queries", settings.embedding.base_url)
    if settings.database.url:
        options = connection_options(settings.database.url.get_secret_value())
        yield _to_hosts("database.url", "All that dreamd stores", options.get("hostaddr") or options.get("host"))
    outcomes = "The outcome and scope of each dream, without memory text"
    if settings.notify.webhook:
        yield _to_address("notify.webhook", outcomes, settings.notify.webhook.get_secret_value())
    if settings.notify.command:
        yield _to_program("notify.command", outcomes, settings.notify.command)
    if settings.tuning.command:
        yield _to_program("tuning.command", "Memories and replay cases, in `dreamd tune`", settings.tuning.command)
    in_use = {LOCAL_MODEL: True, "the entailment model": settings.skeptic.nli, "the reranker": settings.recall.rerank}
    models = [model for model, is_used in in_use.items() if is_used]
    yield Flow(None, f"One download of {' and '.join(models)}, with none of your text", "huggingface.co", True)
    yield Flow(None, "The memories that an agent loads or recalls, whichever agent heard them", "its provider", True)


def agent_flow(agent: str) -> Flow:
    if agent == "same":
        what = "Each agent's own redacted sessions and notes, with the memories, whichever agent heard them"
        return Flow("chat.agent", what, "that agent's provider, through its program", True)
    what = "Redacted conversations, notes and memories, from every source"
    return Flow("chat.agent", what, f"the provider of {AGENTS[agent].title}, through its program", True)


def _to_program(setting: str, what: str, argv: list[str]) -> Flow:
    return Flow(setting, what, f"the program {Path(argv[0]).name}, and wherever that sends them", True)


def _to_address(setting: str, what: str, url: str) -> Flow:
    try:
        return _to_hosts(setting, what, urlsplit(url).hostname)
    except ValueError:
        return Flow(setting, what, "an address that cannot be parsed", True)


def _to_hosts(setting: str, what: str, hosts: str | None) -> Flow:
    hosts = hosts or "localhost"
    return Flow(setting, what, hosts, not all(map(_is_local, hosts.split(","))))


def _is_local(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost" or host.startswith("/")
