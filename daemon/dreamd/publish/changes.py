"""Sorts a run's changes by what they did. The diary, the pages and the command line only put this into words."""

from collections.abc import Iterable, Sequence
from typing import Literal, get_args

from dreamd.store.records import Change, Operation

# The weightiest comes first. A new memory is `added` if it ends the run in the prompt, and otherwise only `noted`.
Effect = Literal[
    "replaced", "reworded", "removed", "undone", "promoted", "added", "demoted", "expired", "repeated", "noted", "faded"
]
Groups = dict[Effect, list[Change]]
# Linking and sharing leave a memory's words and standing alone, and so have no group.
_EFFECTS: dict[Operation, Effect] = {
    "supersede": "replaced",
    "revise": "reworded",
    "merge": "reworded",
    "dispute": "removed",
    "forget": "removed",
    "purge": "removed",
    "undo": "undone",
    "promote": "promoted",
    "demote": "demoted",
    "expire": "expired",
    "reinforce": "repeated",
    "fade": "faded",
}


def last_changes(changes: Iterable[Change]) -> dict[str, Change]:
    """Returns the last change to each memory, which has the state that the run left it in."""
    return {change.new.id: change for change in changes}


def by_effect(changes: Sequence[Change]) -> Groups:
    """Groups the changes, the weightiest group first. One memory may be in several groups."""
    last = last_changes(changes)
    groups: Groups = {effect: [] for effect in get_args(Effect)}
    for change in changes:
        if change.operation == "add":
            groups["added" if last[change.new.id].new.lasting else "noted"].append(change)
        elif change.operation in _EFFECTS:
            groups[_EFFECTS[change.operation]].append(change)
    return groups


def weightiest_changes(changes: Sequence[Change]) -> list[tuple[Effect, Change]]:
    """Returns one change for each memory, the weightiest first. A successor is told with the memory it replaced."""
    groups = by_effect(changes)
    successors = {change.new.superseded_by for change in groups["replaced"]}
    first_changed = {memory_id: place for place, memory_id in enumerate(last_changes(changes))}
    chosen: dict[str, tuple[Effect, Change]] = {}
    for effect, group in groups.items():
        for change in sorted(group, key=lambda each: first_changed[each.new.id]):
            if effect == "replaced" or change.new.id not in successors:
                chosen.setdefault(change.new.id, (effect, change))
    return list(chosen.values())


def retirements(changes: Iterable[Change]) -> list[Change]:
    """Returns the changes that gave a long-term or core memory another status."""
    return [each for each in changes if each.old and each.old.tier != "episodic" and each.new.status != each.old.status]
