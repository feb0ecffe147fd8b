"""Applies edits of MEMORY.md, for a person who has chosen to trust them."""

import structlog

from dreamd.curate.desk import Desk
from dreamd.curate.inbox import apply
from dreamd.errors import UsageError
from dreamd.publish.edits import EDITED
from dreamd.publish.files import was_edited
from dreamd.scopes import person_of
from dreamd.store.inbox import is_waiting, load_items, update_item
from dreamd.store.scope_list import known_scopes, scopes_from
from dreamd.store.tables import at_or_below, inbox


def take_in_edits(desk: Desk, scope: str | None) -> None:
    """Of the scope's person, or of everybody."""
    if not desk.settings.keeps_files:
        return
    with desk.store.transaction() as connection:
        scopes = scopes_from(connection, person_of(scope)) if scope else known_scopes(connection)
    for each in scopes:
        if was_edited(desk.home, each):
            refresh(desk, each)


def refresh(desk: Desk, scope: str) -> list[str]:
    """Brings the scope's files up to date. Edits found in them go to the inbox, or take effect.

    Returns what went wrong with targets.
    """
    unwritten = desk.publish(scope)
    if desk.settings.trust_edits and desk.settings.keeps_files:
        _apply_edits(desk, scope)
    return unwritten


def _apply_edits(desk: Desk, scope: str) -> None:
    with desk.store.transaction() as connection:
        items = load_items(connection, at_or_below(inbox, scope), is_waiting, inbox.c.reason == EDITED)
    for item in items:
        try:
            with desk.act(item.scope, "edit") as act:
                apply(act, item.id)
        except UsageError as error:
            structlog.get_logger().warning("an edit of MEMORY.md waits in the inbox", item=item.id)
            with desk.store.transaction() as connection:
                update_item(connection, item, reason=f"{EDITED}, but {error}")
