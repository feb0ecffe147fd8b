"""Applies edits of MEMORY.md, for a person who has chosen to trust them."""

import structlog

from dreamd.curate.desk import Desk
from dreamd.curate.inbox import apply
from dreamd.errors import UsageError
from dreamd.publish.edits import EDITED
from dreamd.store.inbox import is_waiting, load_items, update_item
from dreamd.store.tables import at_or_below, inbox


def refresh(desk: Desk, scope: str) -> None:
    """Brings the scope's files up to date. Edits found in them go to the inbox, or take effect."""
    desk.publish(scope)
    if not desk.settings.trust_edits:
        return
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
