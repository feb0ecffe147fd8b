"""Keeps a binary index for each large scope, so that a search need not read all of it.

It holds a bit for each dimension of each vector, 1/32 of their size, by which to choose the few that are compared
exactly; and the words that are too common to search for. Unlike an approximate index it belongs to one scope, and is
filtered before the choice. It is only a guide: passages newer than it are scanned, and it can always be dropped.
A passage that has no vector yet is counted, is found by its words, and gets its bits in a later update.

At 100,000 passages it chooses in 6 ms, where a scan of a pgvector `bit` column takes 16 ms.
"""

import secrets
from collections import OrderedDict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from itertools import combinations
from threading import Lock
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import ColumnElement, Connection, any_, bindparam, case, delete, func, select, true, union_all
from sqlalchemy.dialects.postgresql import insert

from dreamd.scopes import person_of
from dreamd.store import ledger
from dreamd.store.database import Store
from dreamd.store.tables import among, binary_indexes, in_scope, is_unembedded, messages, passages, said_at, scopes

Vector = NDArray[np.float32]

# In passages. Below the first, reading them all is quick enough.
LARGE, _MOST_UNINDEXED, COMMON = 5000, 500, 300
_GROWTH_BEFORE_RECOUNT = 1.1
# Words are counted in a sample of at most this many passages.
_MOST_COUNTED = 25_000
# A query's rarest common words are looked for together, and each such search gives at most this many passages.
_COMMON_WORDS_SOUGHT, _FOUND_BY_COMMON_WORDS = 4, 200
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
    """It covers every passage up to this id."""
    unembedded: int
    """This many of them had no vector, and are not in the arrays."""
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

    @property
    def size(self) -> int:
        return len(self.ids) + self.unembedded

    def memories_near(self, vector: Vector, count: int) -> list[int]:
        return self._near(vector, np.flatnonzero(self.times == _OF_A_MEMORY), count)

    def messages_near(self, vector: Vector, count: int, since: datetime | None, until: datetime | None) -> list[int]:
        wanted = self.times > (since.timestamp() - 1 if since else _OF_A_MEMORY)
        return self._near(
            vector, np.flatnonzero(wanted & (self.times <= until.timestamp()) if until else wanted), count
        )

    def holders_of(self, term: str) -> int:
        return self.common.get(term, 0) * self.size // self.counted

    def _near(self, vector: Vector, places: NDArray[np.intp], count: int) -> list[int]:
        if not len(places):
            return []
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


def unembedded_by_common_words(
    connection: Connection, scope: str, index: BinaryIndex, terms: Iterable[str], as_of: datetime | None
) -> set[int]:
    """Returns passages without a vector that hold several of the terms, or else the rarest, among the common ones.

    A common word only counts for what has been found otherwise, and no vector can find these passages.
    """
    common = sorted({term for term in terms if term in index.common}, key=lambda term: (index.common[term], term))
    if not (index.unembedded and common):
        return set()
    rarest = common[:_COMMON_WORDS_SOUGHT]
    groups = {tuple(rarest[:count]) for count in range(1, len(rarest) + 1)} | set(combinations(rarest, 2))
    waiting = select(passages.c.id).where(in_scope(passages, scope), is_unembedded)
    waiting = waiting.join(messages).where(said_at <= as_of) if as_of else waiting
    searches = (waiting.where(passages.c.terms.contains(group)).limit(_FOUND_BY_COMMON_WORDS) for group in groups)
    return set(connection.scalars(union_all(*searches)))


def outdated_scopes(connection: Connection, person: str | None) -> list[str]:
    """Returns the scopes that have outgrown their index, or in which passages that it covers have been embedded."""
    its_passages = (passages.c.person == scopes.c.person) & (passages.c.scope == scopes.c.scope)
    newer = select(passages.c.id).where(its_passages, passages.c.id > func.coalesce(binary_indexes.c.through, 0))
    needed = case((binary_indexes.c.through.is_(None), LARGE), else_=_MOST_UNINDEXED)
    one_too_many = newer.order_by(passages.c.id).offset(needed - 1).limit(1).correlate(scopes, binary_indexes)
    waiting = select(func.count()).where(its_passages, is_unembedded, passages.c.id <= binary_indexes.c.through)
    has_grown = one_too_many.scalar_subquery().is_not(None)
    has_new_vectors = waiting.correlate(scopes, binary_indexes).scalar_subquery() != binary_indexes.c.unembedded
    its_index = (binary_indexes.c.person == scopes.c.person) & (binary_indexes.c.scope == scopes.c.scope)
    query = select(scopes.c.scope).outerjoin(binary_indexes, its_index).where(has_grown | has_new_vectors)
    return list(connection.scalars(query.where(scopes.c.person == person if person else true())))


def update_indexes(store: Store, person: str | None) -> None:
    """Builds or extends each index that is out of date."""
    with store.transaction() as connection:
        outdated = outdated_scopes(connection, person)
    for scope in outdated:
        with store.transaction() as connection:
            # A purge drops the index, and one that was read before it would bring the erased words back.
            ledger.lock(connection, person_of(scope))
            _update(connection, scope)


def _update(connection: Connection, scope: str) -> None:
    ids, old = _ids(connection, scope), _load(connection, scope)
    if not len(ids):
        connection.execute(delete(binary_indexes).where(in_scope(binary_indexes, scope)))
        return
    arrays = _arrays(connection, scope, ids, old)
    values: dict[str, Any] = {name: _stored(array) for name, array in arrays.items()}
    values |= {"version": secrets.token_hex(8), "through": int(ids[-1]), "unembedded": len(ids) - len(arrays["ids"])}
    if old and len(ids) < old.counted * _GROWTH_BEFORE_RECOUNT:
        values |= {"counted": old.counted, "mean_length": old.mean_length, "common": old.common}
    else:
        values |= {"counted": len(ids)} | _count_words(connection, scope, ids)
    row = insert(binary_indexes).values(person=person_of(scope), scope=scope, **values)
    connection.execute(
        row.on_conflict_do_update(
            constraint=binary_indexes.primary_key, set_={name: row.excluded[name] for name in values}
        )
    )


def _ids(connection: Connection, scope: str, *conditions: ColumnElement[bool]) -> NDArray[np.int64]:
    """Returns the ids of the scope's passages in order. They travel as bytes, since there may be millions."""
    packed = func.string_agg(func.int8send(passages.c.id), b"")
    found = connection.scalar(select(packed).where(in_scope(passages, scope), *conditions))
    return np.sort(np.frombuffer(found or b"", ">i8").astype(np.int64))


def _arrays(
    connection: Connection, scope: str, ids: NDArray[np.int64], old: BinaryIndex | None
) -> dict[str, NDArray[Any]]:
    """Returns the index's arrays for the passages that have a vector. It reads only those that the old one lacks."""
    missing, parts, centre = ids[~np.isin(ids, _ids(connection, scope, is_unembedded))], [], None
    # The centre of the first few vectors is no guide to the rest, so a young index starts anew.
    if old and len(old.ids) >= LARGE:
        kept = np.isin(old.ids, ids)
        parts.append((old.ids[kept], old.times[kept], old.bits[kept]))
        missing, centre = missing[~np.isin(missing, old.ids)], old.centre
    embedded = select(passages.c.id, passages.c.embedding, said_at.label("time")).outerjoin(messages)
    embedded = embedded.where(in_scope(passages, scope), ~is_unembedded)
    for start in range(0, len(missing), _BATCH):
        batch = missing[start : start + _BATCH].tolist()
        if rows := connection.execute(embedded.where(among(passages.c.id, batch))).all():
            vectors = np.array([row.embedding for row in rows])
            # Some models put all their vectors in one corner, where the signs alone would tell little.
            centre = vectors.mean(axis=0) if centre is None else centre
            times = [int(row.time.timestamp()) if row.time else _OF_A_MEMORY for row in rows]
            parts.append((np.array([row.id for row in rows]), np.array(times), _bits(vectors - centre)))
    if centre is None:
        return dict.fromkeys(("ids", "times", "bits", "centre"), np.empty(0))
    columns = map(np.concatenate, zip(*parts, strict=True))
    return dict(zip(("ids", "times", "bits"), columns, strict=True)) | {"centre": centre}


def _count_words(connection: Connection, scope: str, ids: NDArray[np.int64]) -> dict[str, Any]:
    sample = np.random.default_rng(0).choice(ids, min(len(ids), _MOST_COUNTED), replace=False)
    sampled, scale = in_scope(passages, scope) & among(passages.c.id, sample.tolist()), len(ids) / len(sample)
    held = select(passages.c.id, func.unnest(passages.c.terms).label("term")).where(sampled).distinct()
    term = held.subquery().c.term
    common = connection.execute(select(term, func.count()).group_by(term).having(func.count() > int(COMMON / scale)))
    length = connection.scalar(select(func.avg(func.cardinality(passages.c.terms))).where(sampled))
    return {"common": {row[0]: round(row[1] * scale) for row in common}, "mean_length": float(length or 1)}


def _load(connection: Connection, scope: str) -> BinaryIndex | None:
    if not (row := connection.execute(select(binary_indexes).where(in_scope(binary_indexes, scope))).first()):
        return None
    ids, times = np.frombuffer(row.ids, "<i8"), np.frombuffer(row.times, "<i8")
    bits = np.frombuffer(row.bits, np.uint8).reshape(len(ids), -1 if len(ids) else 0)
    centre = np.frombuffer(row.centre, "<f4")
    return BinaryIndex(row.through, row.unembedded, ids, times, bits, centre, row.counted, row.mean_length, row.common)


def _stored(array: NDArray[Any]) -> bytes:
    return array.astype(array.dtype.newbyteorder("<")).tobytes()


def _bits(offsets: Vector) -> NDArray[np.uint8]:
    """Packs the signs into bytes, padded to whole words of 64 bits."""
    return np.packbits(np.pad(offsets > 0, ((0, 0), (0, -offsets.shape[1] % 64))), axis=1)


def _least(values: NDArray[Any], count: int) -> NDArray[np.intp]:
    return np.argpartition(values, count)[:count] if len(values) > count else np.arange(len(values))
