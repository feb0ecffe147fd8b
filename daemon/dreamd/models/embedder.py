"""Embedders turn texts into unit vectors, so that a dot product is a cosine."""

import hashlib
import math
import os
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
import structlog
from numpy.typing import NDArray

from dreamd.config.schema import LOCAL_MODEL, Embedding
from dreamd.errors import DreamdError
from dreamd.models.endpoint import openai_client, reason_in, shown_address
from dreamd.text.words import is_latin, words

PAIRS = Path(__file__).with_name("pairs.tsv")
_CPU_MAX = Path("/sys/fs/cgroup/cpu.max")


if TYPE_CHECKING:
    from openai import OpenAI

Vectors = NDArray[np.float32]


class Embedder(Protocol):
    name: str

    def embed(self, texts: Sequence[str]) -> Vectors:
        """Returns one row for each of one or more texts."""

    @property
    def for_queries(self) -> "Embedder":
        """Returns the embedder for questions, which some models embed otherwise than their answers."""

    def legibility(self, text: str) -> float:
        """Returns the share of the text that the model can read, from 0 to 1."""


def embedder_for(settings: Embedding) -> Embedder:
    return EndpointEmbedder(settings) if settings.base_url else local_embedder()


@cache
def local_embedder() -> "LocalEmbedder":
    return LocalEmbedder()


class LocalEmbedder:
    """Runs MiniLM in fp32. With the faster int8 file, a text's vector would vary with its batch."""

    name = LOCAL_MODEL
    _REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
    _DIMENSIONS = 384
    _LONGEST_TOKENS = 256
    _LONGEST_CHARACTERS = 4000
    # This bounds the memory that attention takes.
    _BATCH_TOKENS = 1024

    def embed(self, texts: Sequence[str]) -> Vectors:
        encodings = self._tokenizer.encode_batch_fast([text[: self._LONGEST_CHARACTERS] for text in texts])
        tokens = [encoding.ids for encoding in encodings]
        # Texts of like length go together, since a batch is padded to its longest.
        waiting = sorted(range(len(texts)), key=lambda place: len(tokens[place]), reverse=True)
        vectors = np.empty((len(texts), self._DIMENSIONS), np.float32)
        while waiting:
            size = self._BATCH_TOKENS // len(tokens[waiting[0]])
            batch, waiting = waiting[:size], waiting[size:]
            vectors[batch] = self._embed_batch([tokens[place] for place in batch])
        return vectors

    @property
    def for_queries(self) -> Embedder:
        return self

    def legibility(self, text: str) -> float:
        # To this model all texts in another script look alike.
        found = words(text)
        return sum(map(is_latin, found)) / len(found) if found else 1.0

    def _embed_batch(self, tokens: list[list[int]]) -> Vectors:
        ids = np.zeros((len(tokens), max(map(len, tokens))), np.int64)
        mask = np.zeros_like(ids)
        for row, each in enumerate(tokens):
            ids[row, : len(each)] = each
            mask[row, : len(each)] = 1
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        states = self._session.run(None, inputs)[0]
        return _unit((states * mask[:, :, None].astype(np.float32)).sum(axis=1))

    def pieces(self, word: str) -> int:
        """Returns how many tokens the word takes. The rarer it is, the more."""
        return len(self._tokenizer.encode(word, add_special_tokens=False).ids)

    @cached_property
    def _tokenizer(self) -> Any:
        from tokenizers import Tokenizer

        tokenizer = Tokenizer.from_file(self._file("tokenizer.json"))
        # The file pads and cuts everything to 128 tokens.
        tokenizer.no_padding()
        tokenizer.enable_truncation(self._LONGEST_TOKENS)
        return tokenizer

    @cached_property
    def _session(self) -> Any:
        # Only this, set before the import, keeps the library from recording a device id and usage events.
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3
        if limit := _cpu_limit():
            options.intra_op_num_threads = min(limit, os.cpu_count() or limit)
        # Threads that went on spinning between batches would take the processor from Postgres.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        return onnxruntime.InferenceSession(self._file("onnx/model.onnx"), options, ["CPUExecutionProvider"])

    def _file(self, name: str) -> str:
        # Otherwise the library asks the hub about its caller, even for a file that is cached.
        os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
        from huggingface_hub import hf_hub_download

        try:
            # With a pinned revision, a cached file is used without any request.
            return hf_hub_download(self.name, name, revision=self._REVISION)
        except Exception as error:  # the hub passes on errors of several HTTP libraries
            raise DreamdError(
                f"could not download {self.name} (90 MB) from huggingface.co: {type(error).__name__}. "
                "Check the network, or set HF_HOME to a writable Hugging Face cache that holds the model"
            ) from error


class CachingEmbedder:
    """Embeds each text once. It is made for one piece of work, so that no text outlives a purge in it."""

    def __init__(self, embedder: Embedder) -> None:
        self.name, self._embedder = embedder.name, embedder
        self._known: dict[str, Vectors] = {}

    def embed(self, texts: Sequence[str]) -> Vectors:
        if new := [text for text in dict.fromkeys(texts) if text not in self._known]:
            self._known.update(zip(new, self._embedder.embed(new), strict=True))
        return np.array([self._known[text] for text in texts])

    @cached_property
    def for_queries(self) -> Embedder:
        other = self._embedder.for_queries
        return self if other is self._embedder else CachingEmbedder(other)

    def legibility(self, text: str) -> float:
        return self._embedder.legibility(text)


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
        self._prefix = settings.document_prefix if prefix is None else prefix

    @cached_property
    def for_queries(self) -> Embedder:
        prefix = self._settings.query_prefix
        return self if prefix == self._prefix else EndpointEmbedder(self._settings, prefix)

    def embed(self, texts: Sequence[str]) -> Vectors:
        size, cut = self._settings.batch_size, [text[: self._settings.longest_characters] for text in texts]
        parts = [part for start in range(0, len(cut), size) for part in self._in_parts(cut[start : start + size])]
        if len({part.shape[1] for part in parts}) > 1:
            raise DreamdError(self._message("sent vectors of different sizes"))
        return _unit(np.concatenate(parts))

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
        import openai

        inputs = [self._prefix + text for text in texts]
        try:
            reply = self._client.embeddings.create(model=self._settings.model, input=inputs, encoding_format="float")
            if body := getattr(reply, "error", None):
                raise RejectedError(self._message(f"sent a reply that holds no vectors{self._reason(body, texts)}"))
            items = sorted(reply.data, key=lambda item: item.index or 0)
            vectors = np.array([item.embedding for item in items], dtype=np.float32)
        except openai.APIStatusError as error:
            status, reason = error.status_code, self._reason(error.body, texts)
            hint = {401: "; check embedding.api_key", 404: "; check embedding.base_url and embedding.model"}
            kind = RejectedError if status in self._REJECTIONS else DreamdError
            raise kind(self._message(f"answered {status}{reason}{hint.get(status, '')}")) from None
        except openai.APIConnectionError:
            raise DreamdError(self._message("did not answer")) from None
        except (openai.OpenAIError, AttributeError, TypeError, ValueError):
            raise RejectedError(self._message("sent a reply that holds no vectors")) from None
        if vectors.ndim != 2 or len(vectors) != len(texts):
            raise DreamdError(self._message(f"sent {len(vectors)} vectors for {len(texts)} texts"))
        # The cosine of a zero vector is NaN, which Postgres ranks above every number.
        if not np.isfinite(vectors).all() or not vectors.any(axis=1).all():
            raise RejectedError(self._message("sent a vector that is zero or not a number"))
        return vectors

    @cached_property
    def _client(self) -> "OpenAI":
        return openai_client(self._settings.base_url, self._settings.api_key, self._settings.timeout_seconds)

    def _reason(self, body: object, texts: Sequence[str]) -> str:
        reason = reason_in(body, texts, self._settings.api_key)
        return f": {reason}" if reason else ""

    def _message(self, what: str) -> str:
        return f"the embedding endpoint {shown_address(self._settings.base_url)} {what}"


def _unit(vectors: Vectors) -> Vectors:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True), dtype=np.float32)


def calibrate(embedder: Embedder) -> dict[str, float]:
    """Returns the thresholds that let through the same share of sample pairs as the local model's do."""
    _, older, newer = zip(*(line.split("\t") for line in PAIRS.read_text(encoding="utf-8").splitlines()), strict=True)

    def cosines(model: Embedder) -> Vectors:
        first, second = model.embed(older), model.embed(newer)
        return np.concatenate([(first * np.roll(second, shift, axis=0)).sum(axis=1) for shift in (0, 1, 97)])

    local, other = cosines(local_embedder()), cosines(embedder)
    defaults = {name: field.default for name, field in Embedding.model_fields.items() if name.endswith("_above")}
    return {
        name: round(max(0.01, float(np.quantile(other, (local < value).mean()))), 3) for name, value in defaults.items()
    }


def _cpu_limit() -> int | None:
    """Returns the processors that a container may use. ONNX Runtime would start a thread for each of the host's."""
    with suppress(OSError, ValueError):  # without a limit the quota is `max`
        quota, period = map(int, _CPU_MAX.read_text().split())
        return math.ceil(quota / period)
    return None
