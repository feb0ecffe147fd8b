"""Signing in. Tickets, cookies and the forms' tokens are all signed with the owner's token, and die with it."""

import hmac
import secrets
import time

TICKET_SECONDS, SESSION_SECONDS = 120, 12 * 3600


class Signer:
    def __init__(self, secret: str) -> None:
        self._secret = secret.encode()

    @property
    def cookie_name(self) -> str:
        """A browser shares cookies between ports, and so between two installations."""
        return f"dreamd-{self.sign('name')[:8]}"

    def issue(self, purpose: str, seconds: int) -> str:
        body = f"{int(time.time()) + seconds}.{secrets.token_hex(8)}"
        return f"{body}.{self.sign(f'{purpose} {body}')}"

    def accepts(self, purpose: str, issued: str) -> bool:
        body, _, signature = issued.rpartition(".")
        return same(signature, self.sign(f"{purpose} {body}")) and int(body.partition(".")[0]) > time.time()

    def sign(self, text: str) -> str:
        return hmac.new(self._secret, text.encode(errors="replace"), "sha256").hexdigest()


def same(given: str, wanted: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), wanted.encode())


def sign_in_path(secret: str) -> str:
    return f"/sign-in?ticket={Signer(secret).issue('ticket', TICKET_SECONDS)}"
