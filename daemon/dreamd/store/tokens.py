"""Tokens for HTTP that reach one person's scopes. The store keeps only their digests."""

import hashlib
import secrets
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import ColumnElement, Connection, delete, select
from sqlalchemy.dialects.postgresql import insert

from dreamd.errors import NotFoundError, UsageError
from dreamd.store.tables import tokens


@dataclass(frozen=True)
class Token:
    person: str
    name: str
    agent: bool
    """It acts as an agent of that name, not as the person."""
    created_at: datetime


def new_secret() -> str:
    return f"dreamd_{secrets.token_hex(32)}"


def add_token(connection: Connection, token: Token) -> str:
    """Returns the secret, which cannot be had again."""
    secret = new_secret()
    row = insert(tokens).values(vars(token) | {"digest": _digest(secret)}).on_conflict_do_nothing()
    if not connection.scalar(row.returning(tokens.c.name)):
        raise UsageError(f"{token.person} already has a token called {token.name}; revoke it first")
    return secret


def find_token(connection: Connection, secret: str) -> Token | None:
    return next(iter(load_tokens(connection, tokens.c.digest == _digest(secret))), None)


def load_tokens(connection: Connection, *conditions: ColumnElement[bool]) -> list[Token]:
    query = select(tokens.c.person, tokens.c.name, tokens.c.agent, tokens.c.created_at).where(*conditions)
    return [Token(*row) for row in connection.execute(query.order_by(tokens.c.person, tokens.c.name))]


def tokens_of(connection: Connection, person: str | None) -> list[Token]:
    """Returns the tokens of one person, or of everybody."""
    return load_tokens(connection, *([tokens.c.person == person] if person else []))


def revoke_token(connection: Connection, person: str, name: str) -> None:
    if not connection.execute(delete(tokens).where(tokens.c.person == person, tokens.c.name == name)).rowcount:
        raise NotFoundError(f"{person} has no token called {name}; `dreamd token list` shows them")


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()
