"""What `doctor` has to say about each target. It changes none."""

import tempfile
from collections.abc import Iterator

from dreamd.config.home import Home
from dreamd.config.schema import Settings
from dreamd.errors import DreamdError
from dreamd.files import read_if_there, real_path, require_replaceable
from dreamd.publish.targets import Place, cause_of, draft, places_of, require_usable
from dreamd.service.finding import Finding
from dreamd.store.database import Store
from dreamd.store.scopes import known_scopes
from dreamd.text.clean import counted


def check_targets(store: Store, settings: Settings, home: Home) -> Iterator[Finding]:
    with store.transaction() as connection:
        places, scopes = places_of(connection, settings), known_scopes(connection)
    for place in places:
        try:
            yield _check(store, settings, home, place, scopes)
        except (DreamdError, OSError) as error:
            yield Finding(
                "targets", "error", f"{place.path}: {cause_of(error)}", "Mend that, or remove its [[target]]."
            )


def _check(store: Store, settings: Settings, home: Home, place: Place, scopes: list[str]) -> Finding:
    def warning(detail: str, remedy: str) -> Finding:
        return Finding("targets", "warning", f"{place.path}: {detail}", remedy)

    require_usable(home, place)
    found = read_if_there(place.path) or b""
    require_replaceable(place.path)
    tempfile.TemporaryFile(dir=next(up for up in real_path(place.path).parents if up.exists())).close()
    wanted = draft(store, settings, place, found)
    if place.shared_only and not (wanted.shown or wanted.crowded_out):
        return warning(
            f"it is in a repository, and no memory of {place.scope} is shared",
            "Choose lines with `dreamd share ID`, or set personal = true if the file is never committed.",
        )
    if wanted.crowded_out and not wanted.shown:
        return warning("its size cap leaves no room for memory", "Shorten the other text, or raise the target's cap.")
    if wanted.content != found:
        return warning("its block is out of date", "`dreamd dream` writes it.")
    if scopes and not wanted.shown and place.scope not in scopes:
        return warning(f"the scope {place.scope} holds nothing", "`dreamd status` lists the scopes.")
    detail = f"{place.path}: {counted(wanted.shown, 'memory', 'memories')} of {place.scope}"
    detail += " that you have shared" if place.shared_only else ""
    detail += f"; no room for {wanted.crowded_out} more" if wanted.crowded_out else ""
    return Finding("targets", "ok", detail)
