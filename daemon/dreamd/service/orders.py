"""Carries out the dreams that were asked for. Like a dream by hand, they skip the gates."""

from collections.abc import Callable
from datetime import datetime, timedelta

from dreamd.dream.run import Night
from dreamd.errors import LockedError
from dreamd.intake.ingest import ingest
from dreamd.service.jobs import Failure
from dreamd.store.database import Store
from dreamd.store.orders import Order, add_run, end_order, take_order
from dreamd.store.runs import Run
from dreamd.store.scope_list import scopes_from

# Whether a process on another host is gone can only be guessed.
_LONGEST = timedelta(days=1)


def work_order(store: Store, now: datetime, do: Callable[[Order, int], Failure | None]) -> bool:
    """Has the next order done, told how many scopes it covers so far. False if there was none."""
    with store.transaction() as connection:
        if not (order := take_order(connection, now, _LONGEST)):
            return False
        scopes = len(scopes_from(connection, order.scope))
    failure = do(order, scopes)
    with store.transaction() as connection:
        end_order(connection, order.scope, order.id, failure.reason if failure else None)
    return True


def read_for_orders(night: Night) -> Failure | None:
    intake = ingest(night.store, night.settings.source, night.settings, night.home, night.now)
    # The paths may be another person's.
    return Failure("a source could not be read; see `dreamd doctor`") if intake.failures else None


def fulfil(order: Order, night: Night) -> Failure | None:
    def note(run: Run) -> None:
        with night.store.transaction() as connection:
            add_run(connection, order.scope, order.id, run.id)

    problems = [failure.reason] if (failure := read_for_orders(night)) else []
    with night.store.transaction() as connection:
        scopes = scopes_from(connection, order.scope)
    for scope in scopes:
        try:
            run = night.dream(scope, on_start=note)
            problems += [f"{scope}: {run.reason}"] if run.outcome == "failed" else []
        except LockedError as error:
            problems.append(str(error))
    return Failure("; ".join(problems[:10]), told=True) if problems else None
