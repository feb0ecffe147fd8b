"""Vectors to and from Postgres. pgvector's own conversion is slow: it goes number by number in Python."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pgvector.sqlalchemy import VECTOR
from pydantic_core import to_json
from sqlalchemy import ColumnElement, Dialect, func


class Vector(VECTOR):
    cache_ok = True

    def bind_processor(self, dialect: Dialect) -> Callable[[Any], str | None]:
        return lambda vector: None if vector is None else as_text(vector)

    def column_expression(self, colexpr: ColumnElement[Any]) -> ColumnElement[Any]:
        return func.vector_send(colexpr, type_=self)

    def result_processor(self, dialect: Dialect, coltype: Any) -> Callable[[bytes | None], NDArray[np.float32] | None]:
        # After a header of four bytes, the numbers in network order.
        return lambda sent: None if sent is None else np.frombuffer(sent, ">f4", offset=4).astype(np.float32)


def as_text(vector: NDArray[np.float32]) -> str:
    return to_json(vector.tolist()).decode()
