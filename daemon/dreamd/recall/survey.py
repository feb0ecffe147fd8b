"""A large scope's survey, which keeps a search from reading all of it.

It holds a bit for each dimension of each vector, 1/32 of their size, by which to choose the few that are compared
exactly; and the words that are too common to search for. Unlike an approximate index it belongs to one scope, and is
filtered before the choice. It is only a guide: passages newer than it are scanned, and it can always be dropped.
"""

import secrets
from collections import OrderedDict
from dataclasses import dataclass
from datetime import datetime
from threading import Lock
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection, any_, bindparam, case, func, select, true
from sqlalchemy.dialects.postgresql import insert

from dreamd.models.embedder import Vectors
from dreamd.scopes import lineage, person_of
from dreamd.store.database import Store
from dreamd.store.tables import among, in_scope, messages, passages, said_at, scopes, surveys

# In passages. Below the first, reading them all is quick enough.
LARGE, _MOST_UNSURVEYED, COMMON = 5000, 500, 300
_GROWTH_BEFORE_RECOUNT = 1.1
# How many are kept by their bits, and then by the query's own numbers, for each one that is wanted.
_BY_BITS, _BY_NUMBERS = 40, 3
_BATCH, _MOST_CACHED_BYTES = 5000, 128 * 2**20
_OF_A_MEMORY = np.iinfo(np.int64).min
_CURRENT = select(surveys.c.scope, surveys.c.version).where(
    surveys.c.person == bindparam("person"), surveys.c.scope == any_(bindparam("scopes"))
)
_cache: OrderedDict[str, "Survey"] = OrderedDict()
_cache_lock = Lock()


@dataclass(frozen=True)
class Survey:
    through: int
    """It has every passage up to this id."""
    ids: NDArray[np.int64]
    times: NDArray[np.int64]
    """When each was said, in Unix seconds."""
    bits: NDArray[np.uint8]
    """Whether each dimension is above the centre's."""
    centre: Vectors
    counted: int
    """How many passages it had when the last two were counted."""
    mean_length: float
    common: dict[str, int]

    def memories_near(self, vector: Vectors, count: int) -> list[int]:
        return self._near(vector, np.flatnonzero(self.times == _OF_A_MEMORY), count)

    def messages_near(self, vector: Vectors, count: int, since: datetime | None, until: datetime | None) -> list[int]:
        wanted = self.times > (since.timestamp() - 1 if since else _OF_A_MEMORY)
        return self._near(
            vector, np.flatnonzero(wanted & (self.times <= until.timestamp()) if until else wanted), count
        )

    def holders_of(self, term: str) -> int:
        return self.common.get(term, 0) * len(self.ids) // self.counted

    def _near(self, vector: Vectors, places: NDArray[np.intp], count: int) -> list[int]:
        offset = vector - self.centre
        differing = np.bitwise_count(self.bits.view(np.uint64)[places] ^ _bits(offset[None]).view(np.uint64))
        places = places[_least(differing.sum(axis=1, dtype=np.uint16), count * _BY_BITS)]
        likeness = np.unpackbits(self.bits[places], axis=1, count=len(vector)) @ vector
        return [int(key) for key in self.ids[places[_least(-likeness, count * _BY_NUMBERS)]]]


def load_surveys(connection: Connection, scope: str) -> dict[str, Survey]:
    """Of those among the scope and its ancestors that have one."""
    found = {}
    for row in connection.execute(_CURRENT, {"person": person_of(scope), "scopes": lineage(scope)}).all():
        if survey := _cache.get(row.version) or _load(connection, row.scope):
            found[row.scope] = survey
            with _cache_lock:
                _cache[row.version] = survey
                _cache.move_to_end(row.version)
                while len(_cache) > 1 and sum(each.bits.nbytes for each in _cache.values()) > _MOST_CACHED_BYTES:
                    _cache.popitem(last=False)
    return found


def update_surveys(store: Store, person: str | None) -> None:
    """Of each scope that has grown enough."""
    needed = case((surveys.c.through.is_(None), LARGE), else_=_MOST_UNSURVEYED)
    newer = select(passages.c.id).where(
        passages.c.person == scopes.c.person,
        passages.c.scope == scopes.c.scope,
        passages.c.id > func.coalesce(surveys.c.through, 0),
    )
    its_survey = (surveys.c.person == scopes.c.person) & (surveys.c.scope == scopes.c.scope)
    grown = (
        newer.order_by(passages.c.id)
        .offset(needed - 1)
        .limit(1)
        .correlate(scopes, surveys)
        .scalar_subquery()
        .is_not(None)
    )
    query = (
        select(scopes.c.scope)
        .outerjoin(surveys, its_survey)
        .where(grown, scopes.c.person == person if person else true())
    )
    with store.transaction() as connection:
        due = connection.scalars(query).all()
    for scope in due:
        with store.transaction() as connection:
            _update(connection, scope)


def _update(connection: Connection, scope: str) -> None:
    present = select(func.array_agg(passages.c.id)).where(in_scope(passages, scope))
    ids = np.array(sorted(connection.scalar(present) or ()), np.int64)
    old = _load(connection, scope)
    kept = np.isin(old.ids, ids) if old else None
    parts = [(old.ids[kept], old.times[kept], old.bits[kept])] if old else []
    centre, missing = old.centre if old else None, np.setdiff1d(ids, old.ids) if old else ids
    embedded = select(passages.c.id, passages.c.embedding, said_at.label("time")).outerjoin(messages)
    embedded = embedded.where(in_scope(passages, scope), passages.c.embedding.is_not(None))
    for start in range(0, len(missing), _BATCH):
        if rows := connection.execute(
            embedded.where(among(passages.c.id, missing[start : start + _BATCH].tolist()))
        ).all():
            vectors = np.array([row.embedding for row in rows])
            # Some models put all their vectors in one corner, where the signs alone would tell little.
            centre = vectors.mean(axis=0) if centre is None else centre
            times = [int(row.time.timestamp()) if row.time else _OF_A_MEMORY for row in rows]
            parts.append((np.array([row.id for row in rows]), np.array(times), _bits(vectors - centre)))
    if centre is None:
        return
    arrays = dict(zip(("ids", "times", "bits"), map(np.concatenate, zip(*parts, strict=True)), strict=True))
    unembedded = np.setdiff1d(ids, arrays["ids"])
    values: dict[str, Any] = {name: _stored(array) for name, array in (arrays | {"centre": centre}).items()}
    values |= {"version": secrets.token_hex(8), "through": int(unembedded[0] - 1 if len(unembedded) else ids[-1])}
    if old and len(ids) < old.counted * _GROWTH_BEFORE_RECOUNT:
        values |= {"counted": old.counted, "mean_length": old.mean_length, "common": old.common}
    else:
        values |= {"counted": len(ids)} | _count_words(connection, scope)
    row = insert(surveys).values(person=person_of(scope), scope=scope, **values)
    connection.execute(
        row.on_conflict_do_update(constraint=surveys.primary_key, set_={name: row.excluded[name] for name in values})
    )


def _count_words(connection: Connection, scope: str) -> dict[str, Any]:
    held = (
        select(passages.c.id, func.unnest(passages.c.terms).label("term")).where(in_scope(passages, scope)).distinct()
    )
    term = held.subquery().c.term
    common = connection.execute(select(term, func.count()).group_by(term).having(func.count() > COMMON))
    length = connection.scalar(select(func.avg(func.cardinality(passages.c.terms))).where(in_scope(passages, scope)))
    return {"common": {row[0]: row[1] for row in common}, "mean_length": float(length or 1)}


def _load(connection: Connection, scope: str) -> Survey | None:
    if not (row := connection.execute(select(surveys).where(in_scope(surveys, scope))).first()):
        return None
    ids, times = np.frombuffer(row.ids, "<i8"), np.frombuffer(row.times, "<i8")
    bits, centre = np.frombuffer(row.bits, np.uint8).reshape(len(ids), -1), np.frombuffer(row.centre, "<f4")
    return Survey(row.through, ids, times, bits, centre, row.counted, row.mean_length, row.common)


def _stored(array: NDArray[Any]) -> bytes:
    return array.astype(array.dtype.newbyteorder("<")).tobytes()


def _bits(offsets: Vectors) -> NDArray[np.uint8]:
    """Padded to whole words of 64."""
    return np.packbits(np.pad(offsets > 0, ((0, 0), (0, -offsets.shape[1] % 64))), axis=1)


def _least(values: NDArray[Any], count: int) -> NDArray[np.intp]:
    return np.argpartition(values, count)[:count] if len(values) > count else np.arange(len(values))
