"""Embeds texts at an OpenAI-compatible endpoint."""

import hashlib
import random
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property, partial

import numpy as np
import structlog
from pydantic import BaseModel

from dreamd.config.schema import Embedding
from dreamd.errors import DreamdError
from dreamd.models.http import Answer, NoAnswerError, Server, reason_in, shown_address, wait_in
from dreamd.models.vectors import Vectors, unit

_RETRY_WAITS = (0.5, 1.0)
_LONGEST_WAIT = 120
_HINTS = {401: "; check embedding.api_key", 404: "; check embedding.base_url and embedding.model"}


class _Item(BaseModel):
    index: int | None = None
    embedding: list[float]


class _EmbeddingReply(BaseModel):
    data: list[_Item]


class RejectedError(DreamdError):
    """The endpoint failed, perhaps because of the number or the content of the texts."""


class EndpointEmbedder:
    # llama.cpp answers 500 to a text that is too long.
    _REJECTIONS = (400, 413, 422, 500)
    _SHORTEST_CUT = 60

    def __init__(self, settings: Embedding, prefix: str | None = None) -> None:
        # The store goes by the name, and another prefix gives other vectors.
        self.name = settings.model + (f" after {settings.document_prefix!r}" if settings.document_prefix else "")
        self._settings = settings
        self._server = Server(settings.base_url, settings.api_key)
        self._prefix = settings.document_prefix if prefix is None else prefix

    @cached_property
    def for_queries(self) -> "EndpointEmbedder":
        prefix = self._settings.query_prefix
        return self if prefix == self._prefix else EndpointEmbedder(self._settings, prefix)

    def embed(self, texts: Sequence[str]) -> Vectors:
        size, cut = self._settings.batch_size, [text[: self._settings.longest_characters] for text in texts]
        parts = [part for start in range(0, len(cut), size) for part in self._in_parts(cut[start : start + size])]
        if len({part.shape[1] for part in parts}) > 1:
            raise DreamdError(self._message("sent vectors of different sizes"))
        return unit(np.concatenate(parts))

    def legibility(self, text: str) -> float:
        return 1.0

    def setting_too_high(self) -> tuple[str, str] | None:
        """Returns the setting that allows more than the server takes, with the server's answer."""
        size, length = self._settings.batch_size, self._settings.longest_characters
        # Pasted data takes far more tokens than prose of the same length.
        longest = ('{"id":17,"at":[3,4]},' * length)[:length]
        trials = [
            ("batch_size", ["dreamd"] * size),
            ("longest_characters", [longest]),
            ("batch_size", [longest] * size),
        ]
        for setting, texts in trials:
            try:
                self._request(texts)
            except RejectedError as error:
                return setting, str(error)
        return None

    def _in_parts(self, texts: Sequence[str]) -> list[Vectors]:
        """Halves what is rejected, first the batch and then the text, so that one text never blocks the rest."""
        try:
            return [self._request(texts)]
        except RejectedError as error:
            rejection = error
        try:
            dimensions = self._request(["dreamd"]).shape[1]
        except DreamdError:
            # A server that takes nothing is broken, and no text is to blame.
            raise rejection from None
        if middle := len(texts) // 2:
            return self._in_parts(texts[:middle]) + self._in_parts(texts[middle:])
        # The whole text gets a second try, since the server may only have stumbled.
        starts = [text := texts[0]]
        while len(starts[-1]) > self._SHORTEST_CUT:
            starts.append(text[: len(starts[-1]) // 2])
        for start in starts:
            with suppress(RejectedError):
                return [self._request([start])]
        structlog.get_logger().warning("a text was rejected, and is found only by its words", cause=str(rejection))
        # A random direction is near no other text, and as it is stored the text is not sent again.
        seed = int.from_bytes(hashlib.sha256(text.encode()).digest())
        return [np.random.default_rng(seed).standard_normal((1, dimensions), np.float32)]

    def _request(self, texts: Sequence[str]) -> Vectors:
        answer = self._post([self._prefix + text for text in texts])
        if not answer.succeeded:
            status, reason = answer.status, self._reason(answer.error, texts)
            kind = RejectedError if status in self._REJECTIONS else DreamdError
            raise kind(self._message(f"answered {status}{reason}{_HINTS.get(status, '')}"))
        if isinstance(answer.body, dict) and (error := answer.body.get("error")):
            raise RejectedError(self._message(f"sent a reply that holds no vectors{self._reason(error, texts)}"))
        try:
            items = sorted(_EmbeddingReply.model_validate(answer.body).data, key=lambda item: item.index or 0)
            vectors = np.array([item.embedding for item in items], dtype=np.float32)
        except ValueError:
            raise RejectedError(self._message("sent a reply that holds no vectors")) from None
        if vectors.ndim != 2 or len(vectors) != len(texts):
            raise DreamdError(self._message(f"sent {len(vectors)} vectors for {len(texts)} texts"))
        # The cosine of a zero vector is NaN, which Postgres ranks above every number.
        if not np.isfinite(vectors).all() or not vectors.any(axis=1).all():
            raise RejectedError(self._message("sent a vector that is zero or not a number"))
        return vectors

    def _post(self, inputs: Sequence[str]) -> Answer:
        """Tries three times while the server is away or busy, and waits as long as it asks, within reason."""
        body = {"model": self._settings.model, "input": inputs, "encoding_format": "float"}
        send = partial(self._server.post, "embeddings", body, self._settings.timeout_seconds)
        for usual_wait in _RETRY_WAITS:
            asked_wait = 0.0
            with suppress(NoAnswerError):
                answer = send()
                asked_wait = wait_in(answer.headers) or 0.0
                if not (answer.status in (408, 409, 429) or answer.status >= 500) or asked_wait > _LONGEST_WAIT:
                    return answer
            # Workers that failed together should not all come back together.
            time.sleep(asked_wait or usual_wait * random.uniform(0.75, 1))
        try:
            return send()
        except NoAnswerError as error:
            raise DreamdError(self._message(f"did not answer{self._reason(str(error), inputs)}")) from None

    def _reason(self, body: object, texts: Sequence[str]) -> str:
        reason = reason_in(body, texts, self._settings.api_key)
        return f": {reason}" if reason else ""

    def _message(self, what: str) -> str:
        return f"the embedding endpoint {shown_address(self._settings.base_url)} {what}"
