"""Who is asking, and what they may reach."""

import hmac
import threading
import time
from dataclasses import dataclass

from starlette.exceptions import HTTPException

from dreamd.api import Client, DreamdError, ForbiddenError
from dreamd.config.home import Home
from dreamd.config.schema import Settings
from dreamd.files import write_file
from dreamd.scopes import DEFAULT_SCOPE, checked_scope, person_of
from dreamd.service.loop import Service
from dreamd.store.database import Store
from dreamd.store.tokens import find_token, new_secret


@dataclass(frozen=True)
class Grant:
    name: str
    person: str | None = None
    """None for the owner of the installation, who reaches everybody."""
    agent: bool = False


OWNER = Grant("owner")


def owner_secret(settings: Settings, home: Home) -> str:
    """Read each time, so that deleting the file ends the old token at once."""
    if settings.http.token:
        return settings.http.token.get_secret_value()
    path = home.private_folder() / "token"
    if not path.exists():
        write_file(path, f"{new_secret()}\n".encode())
    secret = path.read_text(encoding="utf-8-sig").strip()
    if path.stat().st_mode & 0o077 or len(secret) < 32:
        raise DreamdError("the token file is too short, or open to other users; delete it, and dreamd makes a new one")
    return secret


def store_of(service: Service) -> Store:
    if (store := service.store) is None:
        raise DreamdError("the store is not open; see the log or `dreamd doctor`")
    return store


def grant_for(service: Service, authorization: str) -> Grant:
    scheme, _, secret = authorization.partition(" ")
    if scheme.lower() == "bearer" and (secret := secret.strip()):
        if hmac.compare_digest(secret.encode(), owner_secret(service.settings, service.home).encode()):
            return OWNER
        with store_of(service).transaction() as connection:
            if token := find_token(connection, secret):
                return Grant(token.name, token.person, token.agent)
    raise HTTPException(401, "send a token, as in Authorization: Bearer TOKEN", {"WWW-Authenticate": "Bearer"})


def client_for(service: Service, grant: Grant, scope: str | None) -> Client:
    """The one place that holds a token to its person. A client never leaves the person of its scope."""
    scope = checked_scope(scope) if scope else grant.person or DEFAULT_SCOPE
    if grant.person not in (None, person_of(scope)):
        raise ForbiddenError(f"this token reaches only the scopes of {grant.person}")
    agent = grant.name if grant.agent else None
    return Client(store_of(service), service.settings, service.home, scope, agent).within(scope)


class RateLimit:
    """A bucket for each grant, which holds a minute's worth of requests."""

    def __init__(self) -> None:
        self._buckets: dict[Grant, tuple[float, float]] = {}
        self._lock = threading.Lock()

    def count(self, grant: Grant, a_minute: int) -> None:
        with self._lock:
            now = time.monotonic()
            left, then = self._buckets.get(grant, (a_minute, now))
            left = min(a_minute, left + (now - then) * a_minute / 60)
            if left < 1:
                wait = {"Retry-After": str(int((1 - left) * 60 / a_minute) + 1)}
                raise HTTPException(429, f"more than {a_minute:,} requests a minute (http.requests_per_minute)", wait)
            self._buckets[grant] = left - 1, now
