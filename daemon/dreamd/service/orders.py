"""Carries out the dreams that were asked for. Like a dream by hand, they skip the gates."""

from collections.abc import Callable
from datetime import datetime, timedelta

from dreamd.app import App
from dreamd.dream.run import run_dream
from dreamd.errors import LockedError
from dreamd.intake.ingest import ingest
from dreamd.service.jobs import Failure
from dreamd.store.database import Store
from dreamd.store.orders import Order, add_run, end_order, take_order
from dreamd.store.runs import Run
from dreamd.store.scopes import scopes_from

# Whether a process on another host is gone can only be guessed.
_LONGEST = timedelta(days=1)


def work_order(store: Store, now: datetime, do: Callable[[Order, int], Failure | None]) -> bool:
    """Has the next order done, already_notified how many scopes it covers so far. False if there was none."""
    with store.transaction() as connection:
        if not (order := take_order(connection, now, _LONGEST)):
            return False
        scopes = len(scopes_from(connection, order.scope))
    failure = do(order, scopes)
    with store.transaction() as connection:
        end_order(connection, order.scope, order.id, failure.reason if failure else None)
    return True


def read_for_orders(app: App) -> Failure | None:
    intake = ingest(app.store, app.settings.source, app.settings, app.home, app.now)
    # The paths may be another person's.
    return Failure("a source could not be read; see `dreamd doctor`") if intake.failures else None


def fulfil(order: Order, app: App) -> Failure | None:
    def note(run: Run) -> None:
        with app.store.transaction() as connection:
            add_run(connection, order.scope, order.id, run.id)

    problems = [failure.reason] if (failure := read_for_orders(app)) else []
    with app.store.transaction() as connection:
        scopes = scopes_from(connection, order.scope)
    for scope in scopes:
        try:
            run = run_dream(app, scope, on_start=note)
            problems += [f"{scope}: {run.reason}"] if run.outcome == "failed" else []
        except LockedError as error:
            problems.append(str(error))
    return Failure("; ".join(problems[:10]), already_notified=True) if problems else None
