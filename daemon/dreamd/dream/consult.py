"""Has each chat model read its sessions and then check its edits. One that fails holds up no other."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

from dreamd.dream.phases import Phases
from dreamd.dream.rem import Rem
from dreamd.dream.second_reading import read_again
from dreamd.dream.work import Work
from dreamd.models.backends import ModelError, OutageError, SlowReplyError, UnavailableError
from dreamd.models.budget import CapReachedError
from dreamd.models.routing import ChatModels, title_of
from dreamd.store.batches import update_batch

_MOST_FAILED_READINGS = 3


@dataclass
class Outcome:
    cap: str | None = None
    """The cap that ended the work early."""
    failures: dict[str, str] = field(default_factory=dict)
    """By the name of the model."""


def consult(
    work: Work,
    models: ChatModels,
    phases: Phases,
    down: dict[str, str],
    only_full: Collection[str] = (),
    *,
    check: bool = True,
) -> Outcome:
    """A model in `down` is not called, and one that turns out to be unavailable is added to it.

    The models in `only_full` read only full batches. Without `check`, the second reading is left for later.
    """
    outcome = Outcome()
    unchecked = [batch.model for batch in work.batches() if not batch.is_checked]
    for name in dict.fromkeys([*unchecked, *work.for_models]):
        for phase in ("rem", "deep") if check else ("rem",):
            try:
                if name in down:
                    raise UnavailableError(down[name])
                with phases.timing(phase):
                    if phase == "deep":
                        _check(work, models, name)
                    elif not outcome.cap:
                        title = title_of(models.settings, name)
                        Rem(work, name, models.get(name)).read(title, only_full=name in only_full)
            except CapReachedError as cap:
                outcome.cap = outcome.cap or str(cap)
            except ModelError as error:
                outcome.failures.setdefault(name, str(error))
                down |= {name: str(error)} if isinstance(error, UnavailableError) else {}
    return outcome


def _check(work: Work, models: ChatModels, name: str) -> None:
    if not any(batch.model == name and not batch.is_checked for batch in work.batches()):
        return
    try:
        own = [batch for batch in work.batches() if batch.model == name]
        for batch in read_again(models.get(name), work.store, work.scope, own, work.settings):
            with work.store.transaction() as connection:
                update_batch(connection, work.scope, batch)
    except ModelError as error:
        if not isinstance(error, UnavailableError | OutageError | SlowReplyError):
            _count_failure(work, name)
        raise


def _count_failure(work: Work, name: str) -> None:
    """Edits that the model never manages to judge go to the person, so that they do not block the scope for good."""
    batch = next((each for each in work.batches() if each.model == name and not each.is_checked), None)
    if batch is None:
        return
    batch = replace(batch, failures=batch.failures + 1)
    if batch.failures >= _MOST_FAILED_READINGS:
        reason = "the model keeps failing to give it a second reading"
        edits = (edit if edit.verdict else replace(edit, verdict="stands", hold_reason=reason) for edit in batch.edits)
        batch = replace(batch, edits=tuple(edits))
    with work.store.transaction() as connection:
        update_batch(connection, work.scope, batch)
