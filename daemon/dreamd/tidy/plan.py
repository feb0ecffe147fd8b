"""Works out one pass over a folder, without writing."""

import difflib
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import partial

from dreamd.tidy.corrections import apply_corrections
from dreamd.tidy.dates import make_dates_absolute
from dreamd.tidy.draft import Draft, Edit
from dreamd.tidy.folder import Folder
from dreamd.tidy.links import mend_links
from dreamd.tidy.overflow import shorten_index
from dreamd.tidy.pointers import add_pointers, drop_repeated_pointers
from dreamd.tidy.sessions import Sessions
from dreamd.tidy.statements import merge, supersede

_LEAST_CAP = 10
_MOST_ROUNDS = 30


@dataclass(frozen=True)
class Plan:
    folder: Folder
    files: dict[str, bytes]
    """Those that change, in an order in which text is in its new place before it leaves the old."""
    receivers: set[str]
    edits: list[Edit]
    refusals: list[Edit]

    def diff(self) -> Iterator[str]:
        for name in sorted(self.files):
            old, new = (
                re.findall(r"[^\n]*\n|[^\n]+", data.decode())
                for data in (self.folder.data.get(name, b""), self.files[name])
            )
            before = f"a/{name}" if name in self.folder.data else "/dev/null"
            for line in difflib.unified_diff(old, new, before, f"b/{name}", n=1):
                yield line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"


def plan(folder: Folder, sessions: Sessions, max_removals: int | None = None, declined: Collection[str] = ()) -> Plan:
    if max_removals is None:
        distinct = {each.claim for note in folder.notes.values() for each in note.statements}
        max_removals = max(_LEAST_CAP, len(distinct) // 4)
    draft = _tidied(Draft(folder, declined, may_remove=True), sessions)
    if draft.removals > max_removals:
        # None of them, or pass after pass would remove it all just the same.
        draft = _tidied(Draft(folder, declined, may_remove=False), sessions)
    names = sorted(draft.notes, key=lambda name: name not in draft.receivers)
    files = {name: data for name in names if (data := folder.encoded(draft.notes[name])) != folder.data.get(name)}
    unread = [Edit("skip", name, "", "", reason) for name, reason in folder.unread.items()]
    return Plan(folder, files, draft.receivers, draft.edits, [*unread, *draft.refusals])


def _tidied(draft: Draft, sessions: Sessions) -> Draft:
    """One edit can make way for another, so it goes on until a round finds none. A second pass then finds none."""
    steps: list[Callable[[Draft], None]] = [
        partial(make_dates_absolute, sessions=sessions),
        mend_links,
        supersede,
        partial(apply_corrections, sessions=sessions),
        merge,
        drop_repeated_pointers,
        add_pointers,
    ]
    for _ in range(_MOST_ROUNDS):
        made = len(draft.edits)
        draft.refusals.clear()
        for step in steps:
            step(draft)
            draft.settle()
        if len(draft.edits) == made:
            # Last, so that nothing is moved which was about to go.
            shorten_index(draft)
        if len(draft.edits) == made:
            break
    return draft
