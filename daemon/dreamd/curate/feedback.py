"""Thumbs. A click alone does not say what the rule is."""

from dreamd.checks.wording import LONGEST_REQUESTED
from dreamd.curate.affect import BY_A_THUMB, frustrate
from dreamd.curate.cases import add_thumbed
from dreamd.curate.desk import Act
from dreamd.curate.remember import remember
from dreamd.errors import UsageError
from dreamd.store.evidence import store_words
from dreamd.text.redact import safe_line


def feedback(act: Act, scope: str, *, up: bool, text: str = "") -> None:
    if len(text) > 2 * LONGEST_REQUESTED:
        raise UsageError(f"feedback may have at most {LONGEST_REQUESTED:,} characters")
    said, thumb = safe_line(text), "up" if up else "down"
    if said and not up:
        remember(act, scope, said, kind="rule")
    else:
        store_words(
            act.connection, scope, said or f"Thumbs {thumb}.", f"thumbs {thumb}", act.now, to_dream_on=bool(said)
        )
        act.notes.append(
            "Kept as evidence." + ("" if up else " Say what should have happened, and that becomes a rule.")
        )
    if case := add_thumbed(act.connection, scope, act.now, up=up):
        act.notes.append(f"The last recall is now replay case {case.id}.")
    if not up:
        frustrate(act.connection, act.settings, scope, BY_A_THUMB, act.now, act.now)
    act.describe(f"thumbs {thumb}")
