"""What a home holds, in a form that can be compared between runs whose ids differ."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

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

# For each item that a run put into the inbox, the text that would stand and the text that would go.
_HELD = """
    SELECT id,
        coalesce((SELECT max(change->'new'->>'text') FROM jsonb_array_elements(changes) AS change
            WHERE change->'new'->>'text' IS DISTINCT FROM change->'old'->>'text'), ''),
        coalesce(changes->-1->'old'->>'text', '')
    FROM inbox WHERE run_id = :run ORDER BY id"""


class Line(NamedTuple):
    """A memory with all that an undo must restore, which is all but its version, `touched_at` and `ruled_at`."""

    id: str
    text: str
    kind: str
    tier: str
    status: str
    worth: float
    explicit: bool
    corrective: bool
    by_model: bool
    shared: bool
    said_at: datetime
    true_until: datetime | None
    superseded_by: str | None
    related: list[str]
    entities: list[str]
    ignored_in: list[int]
    sources: str

    @property
    def is_current(self) -> bool:
        return self.status == "current"

    @property
    def standing(self) -> tuple[str, str, str, str]:
        """Returns what decides whether and how an agent is told the line."""
        return self.text, self.kind, self.tier, self.status

    def stood_in(self, lines: "Lines") -> bool:
        """Tells whether the line is current there, in these words."""
        return self.id in lines and lines[self.id].is_current and lines[self.id].text == self.text


Lines = dict[str, Line]
_LINES = f"""
    SELECT {", ".join(Line._fields)} FROM memories JOIN (
        SELECT memory_id AS id, string_agg(message_id || ' ' || quote, ' | ' ORDER BY message_id) AS sources
        FROM sources GROUP BY memory_id) AS cited USING (id)
    ORDER BY said_at, text"""


class Held(NamedTuple):
    id: int
    text: str
    ends: str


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


def read_lines(client: Client) -> Lines:
    with client.store.transaction() as connection:
        return {row.id: Line(*row) for row in connection.execute(text(_LINES)).all()}


def held_by(client: Client, run_id: int) -> list[Held]:
    with client.store.transaction() as connection:
        return [Held(*row) for row in connection.execute(text(_HELD), {"run": run_id})]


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
