"""Works out who is asking and what they may reach, from a token or from a signed ticket or cookie."""

import hmac
import secrets
import threading
import time
from dataclasses import dataclass
from datetime import UTC, datetime

from starlette.exceptions import HTTPException

from dreamd.api import Client, DreamdError, ForbiddenError
from dreamd.api.admin import Admin
from dreamd.app import App
from dreamd.config.home import Home
from dreamd.config.schema import Settings
from dreamd.files import write_file
from dreamd.scopes import DEFAULT_SCOPE, checked_scope, person_of
from dreamd.service.loop import Service
from dreamd.store.tokens import new_secret

TICKET_SECONDS, SESSION_SECONDS = 120, 12 * 3600


@dataclass(frozen=True)
class Grant:
    name: str
    person: str | None = None
    """It is None for the owner of the installation, who reaches everybody."""
    agent: bool = False


OWNER = Grant("owner")


def owner_secret(settings: Settings, home: Home) -> str:
    """Returns the owner's token. Its file is read each time, so that deleting it ends the old token at once."""
    if settings.http.token:
        return settings.http.token.get_secret_value()
    path = home.private_folder() / "token"
    if not path.exists():
        write_file(path, f"{new_secret()}\n".encode())
    secret = path.read_text(encoding="utf-8-sig").strip()
    if path.stat().st_mode & 0o077 or len(secret) < 32:
        raise DreamdError("the token file is too short, or open to other users; delete it, and dreamd makes a new one")
    return secret


def admin_for(service: Service) -> Admin:
    if (store := service.store) is None:
        raise DreamdError("the store is not open; see the log or `dreamd doctor`")
    return Admin(App(store, service.settings, service.home, datetime.now(UTC)))


def grant_for(service: Service, authorization: str) -> Grant:
    scheme, _, secret = authorization.partition(" ")
    if scheme.lower() == "bearer" and (secret := secret.strip()):
        if is_same_secret(secret, owner_secret(service.settings, service.home)):
            return OWNER
        if token := admin_for(service).find_token(secret):
            return Grant(token.name, token.person, token.agent)
    raise HTTPException(401, "send a token, as in Authorization: Bearer TOKEN", {"WWW-Authenticate": "Bearer"})


def client_for(service: Service, grant: Grant, scope: str | None) -> Client:
    """Returns a client for a scope that the grant reaches. A client never leaves the person of its scope."""
    scope = checked_scope(scope) if scope else grant.person or DEFAULT_SCOPE
    if grant.person not in (None, person_of(scope)):
        raise ForbiddenError(f"this token reaches only the scopes of {grant.person}")
    agent = grant.name if grant.agent else None
    return Client(admin_for(service).app.store, service.settings, service.home, scope, agent).within(scope)


class RateLimit:
    """Keeps a bucket for each grant, which holds a minute's worth of requests."""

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


class Signer:
    """Signs tickets, cookies and the forms' tokens with the owner's token, so that they all end with it."""

    def __init__(self, secret: str) -> None:
        self._secret = secret.encode()

    @property
    def cookie_name(self) -> str:
        """Returns a name of this installation's own, since a browser shares cookies between ports."""
        return f"dreamd-{self.sign('name')[:8]}"

    def issue(self, purpose: str, seconds: int) -> str:
        body = f"{int(time.time()) + seconds}.{secrets.token_hex(8)}"
        return f"{body}.{self.sign(f'{purpose} {body}')}"

    def accepts(self, purpose: str, issued: str) -> bool:
        body, _, signature = issued.rpartition(".")
        return is_same_secret(signature, self.sign(f"{purpose} {body}")) and int(body.partition(".")[0]) > time.time()

    def sign(self, text: str) -> str:
        return hmac.new(self._secret, text.encode(errors="replace"), "sha256").hexdigest()


def is_same_secret(given: str, wanted: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), wanted.encode())


def sign_in_path(secret: str) -> str:
    return f"/sign-in?ticket={Signer(secret).issue('ticket', TICKET_SECONDS)}"
