"""Keeps a binary index for each large scope, so that a search need not read all of it.

It holds a bit for each dimension of each vector, 1/32 of their size, by which to choose the few that are compared
exactly; and the words that are too common to search for. Unlike an approximate index it belongs to one scope, and is
filtered before the choice. It is only a guide: passages newer than it are scanned, and it can always be dropped.

At 100,000 passages it chooses in 6 ms, where a scan of a pgvector `bit` column takes 16 ms.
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

from dreamd.scopes import person_of
from dreamd.store.database import Store
from dreamd.store.tables import among, binary_indexes, in_scope, messages, passages, said_at, scopes

Vector = NDArray[np.float32]

# In passages. Below the first, reading them all is quick enough.
LARGE, _MOST_UNINDEXED, COMMON = 5000, 500, 300
_GROWTH_BEFORE_RECOUNT = 1.1
# How many are kept by their bits, and then by the query's own numbers, for each one that is wanted.
_BY_BITS, _BY_NUMBERS = 40, 3
_BATCH, _MOST_CACHED_BYTES = 5000, 128 * 2**20
_OF_A_MEMORY = np.iinfo(np.int64).min
_CURRENT = select(binary_indexes.c.scope, binary_indexes.c.version).where(
    binary_indexes.c.person == bindparam("person"), binary_indexes.c.scope == any_(bindparam("scopes"))
)
_cache: OrderedDict[str, "BinaryIndex"] = OrderedDict()
_cache_lock = Lock()


@dataclass(frozen=True)
class BinaryIndex:
    through: int
    """It has every passage up to this id."""
    ids: NDArray[np.int64]
    times: NDArray[np.int64]
    """It has when each passage was said, in Unix seconds."""
    bits: NDArray[np.uint8]
    """It has whether each dimension is above the centre's."""
    centre: Vector
    counted: int
    """It is how many passages there were when the next two were counted."""
    mean_length: float
    common: dict[str, int]

    def memories_near(self, vector: Vector, count: int) -> list[int]:
        return self._near(vector, np.flatnonzero(self.times == _OF_A_MEMORY), count)

    def messages_near(self, vector: Vector, count: int, since: datetime | None, until: datetime | None) -> list[int]:
        wanted = self.times > (since.timestamp() - 1 if since else _OF_A_MEMORY)
        return self._near(
            vector, np.flatnonzero(wanted & (self.times <= until.timestamp()) if until else wanted), count
        )

    def holders_of(self, term: str) -> int:
        return self.common.get(term, 0) * len(self.ids) // self.counted

    def _near(self, vector: Vector, places: NDArray[np.intp], count: int) -> list[int]:
        offset = vector - self.centre
        differing = np.bitwise_count(self.bits.view(np.uint64)[places] ^ _bits(offset[None]).view(np.uint64))
        places = places[_least(differing.sum(axis=1, dtype=np.uint16), count * _BY_BITS)]
        likeness = np.unpackbits(self.bits[places], axis=1, count=len(vector)) @ vector
        return [int(key) for key in self.ids[places[_least(-likeness, count * _BY_NUMBERS)]]]


def load_indexes(connection: Connection, searched: list[str]) -> dict[str, BinaryIndex]:
    """Returns the indexes of one person's scopes, where they have one."""
    found = {}
    for row in connection.execute(_CURRENT, {"person": person_of(searched[0]), "scopes": searched}).all():
        if index := _cache.get(row.version) or _load(connection, row.scope):
            found[row.scope] = index
            with _cache_lock:
                _cache[row.version] = index
                _cache.move_to_end(row.version)
                while len(_cache) > 1 and sum(each.bits.nbytes for each in _cache.values()) > _MOST_CACHED_BYTES:
                    _cache.popitem(last=False)
    return found


def update_indexes(store: Store, person: str | None) -> None:
    """Builds or extends the index of each scope that has grown enough."""
    needed = case((binary_indexes.c.through.is_(None), LARGE), else_=_MOST_UNINDEXED)
    newer = select(passages.c.id).where(
        passages.c.person == scopes.c.person,
        passages.c.scope == scopes.c.scope,
        passages.c.id > func.coalesce(binary_indexes.c.through, 0),
    )
    its_index = (binary_indexes.c.person == scopes.c.person) & (binary_indexes.c.scope == scopes.c.scope)
    grown = (
        newer.order_by(passages.c.id)
        .offset(needed - 1)
        .limit(1)
        .correlate(scopes, binary_indexes)
        .scalar_subquery()
        .is_not(None)
    )
    query = (
        select(scopes.c.scope)
        .outerjoin(binary_indexes, its_index)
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
    row = insert(binary_indexes).values(person=person_of(scope), scope=scope, **values)
    connection.execute(
        row.on_conflict_do_update(
            constraint=binary_indexes.primary_key, set_={name: row.excluded[name] for name in values}
        )
    )


def _count_words(connection: Connection, scope: str) -> dict[str, Any]:
    held = (
        select(passages.c.id, func.unnest(passages.c.terms).label("term")).where(in_scope(passages, scope)).distinct()
    )
    term = held.subquery().c.term
    common = connection.execute(select(term, func.count()).group_by(term).having(func.count() > COMMON))
    length = connection.scalar(select(func.avg(func.cardinality(passages.c.terms))).where(in_scope(passages, scope)))
    return {"common": {row[0]: row[1] for row in common}, "mean_length": float(length or 1)}


def _load(connection: Connection, scope: str) -> BinaryIndex | None:
    if not (row := connection.execute(select(binary_indexes).where(in_scope(binary_indexes, scope))).first()):
        return None
    ids, times = np.frombuffer(row.ids, "<i8"), np.frombuffer(row.times, "<i8")
    bits, centre = np.frombuffer(row.bits, np.uint8).reshape(len(ids), -1), np.frombuffer(row.centre, "<f4")
    return BinaryIndex(row.through, ids, times, bits, centre, row.counted, row.mean_length, row.common)


def _stored(array: NDArray[Any]) -> bytes:
    return array.astype(array.dtype.newbyteorder("<")).tobytes()


def _bits(offsets: Vector) -> NDArray[np.uint8]:
    """Packs the signs into bytes, padded to whole words of 64 bits."""
    return np.packbits(np.pad(offsets > 0, ((0, 0), (0, -offsets.shape[1] % 64))), axis=1)


def _least(values: NDArray[Any], count: int) -> NDArray[np.intp]:
    return np.argpartition(values, count)[:count] if len(values) > count else np.arange(len(values))
