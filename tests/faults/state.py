"""What a home holds, in a form that can be compared between runs whose ids differ."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sqlalchemy import text

from dreamd.api import Client

Rows = list[tuple[Any, ...]]

# All that a dream's one transaction changes.
_MEMORY = {
    "memories": """
        SELECT m.text, m.kind, m.tier, m.status, round(m.worth::numeric, 3), m.version, m.said_at, successor.text,
            ARRAY(SELECT text FROM memories WHERE id = ANY(m.related) ORDER BY 1)
        FROM memories m LEFT JOIN memories successor ON successor.id = m.superseded_by""",
    "sources": """
        SELECT m.text, given_id, quote
        FROM sources JOIN memories m ON m.id = memory_id JOIN messages ON messages.id = message_id""",
    "ledger": "SELECT operation, old->>'text', new->>'text', new->>'status', new->>'tier', actor FROM ledger",
    "search index": "SELECT text FROM passages WHERE memory_id IS NOT NULL",
    "inbox": "SELECT status, reason FROM inbox",
    "refusals": "SELECT operation, text FROM refusals",
    "reflections": "SELECT day, text FROM reflections",
}
_UNFINISHED = {
    "messages in the backlog": "SELECT count(*) FROM backlog",
    "uncommitted batches": "SELECT count(*) FROM batches",
    "passages with no vector": "SELECT count(*) FROM passages WHERE embedding IS NULL",
    "sessions counted as failing": "SELECT count(*) FROM session_failures WHERE tries > 0",
    "runs still shown as running": "SELECT count(*) FROM runs WHERE outcome = 'running'",
}
# Each memory must be its last row in the ledger, and each row must start from the one before.
_NOT_REPLAYING = """
    SELECT id FROM memories m
    WHERE (text, kind, tier, status, version, superseded_by) IS DISTINCT FROM (
        SELECT (new->>'text', new->>'kind', new->>'tier', new->>'status', (new->>'version')::int, new->>'superseded_by')
        FROM ledger WHERE person = m.person AND memory_id = m.id ORDER BY ledger.id DESC LIMIT 1)
    OR (SELECT count(*) FROM sources WHERE person = m.person AND memory_id = m.id) <> (
        SELECT sum(cardinality(gained) - jsonb_array_length(lost))
        FROM ledger WHERE person = m.person AND memory_id = m.id)
    UNION SELECT memory_id
    FROM (SELECT memory_id, old, lag(new) OVER (PARTITION BY memory_id ORDER BY id) AS before FROM ledger) AS rows
    WHERE old IS DISTINCT FROM before"""


@dataclass(frozen=True)
class State:
    memory: dict[str, Rows]
    evidence: set[tuple[Any, ...]]
    unfinished: dict[str, int]
    replays: bool
    memory_file: list[str]
    """Its lines are sorted, since ids break ties in its order."""
    diary: str

    def differences(self, other: "State") -> str:
        return "; ".join(
            f"{name}: {[row for row in (*rows, *theirs) if rows.count(row) != theirs.count(row)][:2]}"
            for name, rows in self.memory.items()
            if rows != (theirs := other.memory[name])
        )


def rows_of(client: Client, query: str) -> Rows:
    with client.store.transaction() as connection:
        return sorted(map(tuple, connection.execute(text(query))), key=repr)


def ledger_replays(client: Client) -> bool:
    return not rows_of(client, _NOT_REPLAYING)


def published(home: Path, name: str) -> str:
    path = home / "memory" / "me" / name
    return path.read_text(errors="replace") if path.exists() else ""


def read_state(client: Client, home: Path) -> State:
    return State(
        memory={name: rows_of(client, query) for name, query in _MEMORY.items()},
        evidence=set(rows_of(client, "SELECT session, given_id, time, role, text FROM messages")),
        unfinished={name: left for name, query in _UNFINISHED.items() if (left := rows_of(client, query)[0][0])},
        replays=ledger_replays(client),
        memory_file=sorted(published(home, "MEMORY.md").splitlines(keepends=True)),
        diary=published(home, "DREAMS.md"),
    )
