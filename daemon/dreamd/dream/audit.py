"""Checks a dream against what it did not write itself. A dream's own report always says that it went well."""

from collections.abc import Iterator

from sqlalchemy import Connection

from dreamd.dream.deep import Plan
from dreamd.store import ledger
from dreamd.store.calls import Spend
from dreamd.store.edits import Merge, Replace, Retire
from dreamd.store.evidence import outline_of
from dreamd.store.runs import Run

_SESSIONS_THAT_SAY_SOMETHING = 25
_LINES_THAT_NEED_NO_CHANGE = 5
_FASTEST_CALL_SECONDS = 0.001


def audit(connection: Connection, run: Run, plan: Plan, spend: Spend) -> Iterator[str]:
    draft = plan.draft
    written = len(ledger.entries_of_run(connection, run))
    if written != len(draft.changes):
        yield f"{len(draft.changes)} changes were passed, but the ledger has {written}"
    if not ledger.replays(connection, run.scope, run):
        yield "replaying the ledger does not give the stored memories"
    edits = [edit for batch in plan.batches for edit in batch.edits]
    read = [key for batch in plan.batches for key in batch.message_ids]
    sessions = len({each.session for each in outline_of(connection, run.scope, read)})
    if not edits and sessions >= _SESSIONS_THAT_SAY_SOMETHING:
        yield f"hollow: the chat model found nothing usable in {sessions} sessions"
    if spend.seconds < spend.answered * _FASTEST_CALL_SECONDS:
        yield f"hollow: {spend.answered} calls cannot have been answered in {spend.seconds:.3f} s"
    lasting = {memory.id for memory in draft.snapshot.memories if memory.lasting}
    ended = {edit.memory_id for edit in edits if isinstance(edit, Replace | Retire | Merge)}
    if len(lasting) >= _LINES_THAT_NEED_NO_CHANGE and lasting <= ended:
        yield f"REM wanted to change all {len(lasting)} memories that it saw"
