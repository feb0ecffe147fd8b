"""What an agent's word alone may not do. An agent can be misled, and what reaches the prompt reaches every agent."""

from collections.abc import Iterable

from dreamd.store.records import LEFT_NOTES, Memory
from dreamd.text.changes import plain_change


def overruled_by_agent(memory: Memory, successor: Memory) -> str | None:
    meant_to_last = memory.lasting or memory.explicit or memory.kind == "rule"
    if meant_to_last and _is_a_persons(memory) and not _is_a_persons(successor):
        return "an agent's note contradicts what a person said"
    return None


def planted_by_agent(memory: Memory, inherited: Iterable[Memory]) -> str | None:
    """Of a note that came through MCP or the API, which unlike a folder of notes nobody chose as a source."""
    if not all(source.origin == "agent" and source.session.startswith(LEFT_NOTES) for source in memory.sources):
        return None
    if memory.explicit or memory.kind in ("rule", "preference"):
        return "an agent's note would become a standing instruction"
    said = memory.sources[0].quote
    if any(each.lasting and plain_change(each.statement, memory.statement, said) for each in inherited):
        return "an agent's note contradicts a memory of a wider scope"
    return None


def _is_a_persons(memory: Memory) -> bool:
    return any(source.origin == "person" for source in memory.sources)
