"""Embedders turn texts into unit vectors, so that a dot product is a cosine."""

import os
import threading
from collections import OrderedDict
from collections.abc import Sequence
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy.typing import NDArray

from dreamd.caches import on_clearing
from dreamd.config.schema import LOCAL_MODEL, Embedding
from dreamd.errors import DreamdError
from dreamd.models.client import openai_client
from dreamd.text.redact import redact

if TYPE_CHECKING:
    from openai import OpenAI

Vectors = NDArray[np.float32]


class Embedder(Protocol):
    name: str

    def embed(self, texts: Sequence[str]) -> Vectors:
        """One row for each of one or more texts."""


def embedder_for(settings: Embedding) -> Embedder:
    return EndpointEmbedder(settings) if settings.base_url else local_embedder()


@cache
def local_embedder() -> "LocalEmbedder":
    embedder = LocalEmbedder()
    on_clearing(embedder.forget)
    return embedder


class LocalEmbedder:
    """MiniLM in fp32: with the faster int8 file a text's vector varies with its batch."""

    name = LOCAL_MODEL
    _REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
    _LONGEST_TOKENS = 256
    # Bounds the memory that attention takes.
    _BATCH_TOKENS = 1024
    # A sentence is met again as a claim, as a memory, in pairs, and often as a whole message.
    _MOST_REMEMBERED, _LONGEST_REMEMBERED = 16_384, 48

    def __init__(self) -> None:
        self._known: OrderedDict[bytes, Vectors] = OrderedDict()
        self._lock = threading.Lock()

    def embed(self, texts: Sequence[str]) -> Vectors:
        encodings = self._tokenizer.encode_batch_fast([text[:4000] for text in texts])
        keys = [np.array(encoding.ids, np.uint16).tobytes() for encoding in encodings]
        found = {key: self._known.get(key) for key in keys}
        found |= self._run([key for key, vector in found.items() if vector is None])
        with self._lock:
            for key, vector in found.items():
                if vector is not None and len(key) <= 2 * self._LONGEST_REMEMBERED:
                    self._known[key] = vector
                    self._known.move_to_end(key)
            while len(self._known) > self._MOST_REMEMBERED:
                self._known.popitem(last=False)
        return np.array([found[key] for key in keys], np.float32)

    def forget(self) -> None:
        with self._lock:
            self._known.clear()

    def _run(self, keys: list[bytes]) -> dict[bytes, Vectors]:
        vectors: dict[bytes, Vectors] = {}
        waiting = sorted(keys, key=len)
        while waiting:
            width = len(waiting[-1]) // 2
            batch = [waiting.pop() for _ in range(min(len(waiting), self._BATCH_TOKENS // width))]
            padded = b"".join(key.ljust(2 * width, b"\0") for key in batch)
            ids = np.frombuffer(padded, np.uint16).reshape(len(batch), width).astype(np.int64)
            mask = (np.arange(width) < np.array([[len(key) // 2] for key in batch])).astype(np.int64)
            inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
            sums = (self._session.run(None, inputs)[0] * mask[:, :, None].astype(np.float32)).sum(axis=1)
            vectors |= {key: vector.copy() for key, vector in zip(batch, _unit(sums), strict=True)}
        return vectors

    def pieces(self, word: str) -> int:
        """The rarer a word, the more pieces the model's vocabulary needs to spell it."""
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


class RememberingEmbedder:
    """Embeds each text once, for work that tries the same ones many times."""

    def __init__(self, embedder: Embedder) -> None:
        self.name, self._embedder = embedder.name, embedder
        self._known: dict[str, Vectors] = {}

    def embed(self, texts: Sequence[str]) -> Vectors:
        if new := [text for text in dict.fromkeys(texts) if text not in self._known]:
            self._known.update(zip(new, self._embedder.embed(new), strict=True))
        return np.array([self._known[text] for text in texts])


class EndpointEmbedder:
    # Gemini takes 100 inputs a request; OpenAI takes 8,192 tokens an input and 300,000 a request.
    _BATCH = 64
    _LONGEST_CHARACTERS = 2000

    def __init__(self, settings: Embedding) -> None:
        self.name = settings.model
        self._settings = settings

    def embed(self, texts: Sequence[str]) -> Vectors:
        batches = [self._request(texts[start : start + self._BATCH]) for start in range(0, len(texts), self._BATCH)]
        if len({batch.shape[1] for batch in batches}) > 1:
            raise self._failure("sent vectors of different sizes")
        return _unit(np.concatenate(batches))

    def _request(self, texts: Sequence[str]) -> Vectors:
        import openai

        inputs = [text[: self._LONGEST_CHARACTERS] for text in texts]
        try:
            reply = self._client.embeddings.create(model=self.name, input=inputs, encoding_format="float")
            items = sorted(reply.data, key=lambda item: item.index or 0)
            vectors = np.array([item.embedding for item in items], dtype=np.float32)
        except openai.APIStatusError as error:
            # The body is left out: some servers repeat the input or the key in it.
            hint = {401: "; check embedding.api_key", 404: "; check embedding.base_url and embedding.model"}
            raise self._failure(f"answered {error.status_code}{hint.get(error.status_code, '')}") from None
        except openai.APIConnectionError:
            raise self._failure("did not answer") from None
        except (openai.OpenAIError, AttributeError, TypeError, ValueError):
            raise self._failure("sent a reply that holds no vectors") from None
        if vectors.ndim != 2 or len(vectors) != len(texts):
            raise self._failure(f"sent {len(vectors)} vectors for {len(texts)} texts")
        # The cosine of a zero vector is NaN, which Postgres ranks above every number.
        if not np.isfinite(vectors).all() or not vectors.any(axis=1).all():
            raise self._failure("sent a vector that is zero or not a number")
        return vectors

    @cached_property
    def _client(self) -> "OpenAI":
        return openai_client(self._settings.base_url, self._settings.api_key, self._settings.timeout_seconds)

    def _failure(self, what: str) -> DreamdError:
        return DreamdError(f"the embedding endpoint {redact(self._settings.base_url or '')} {what}")


def _unit(vectors: Vectors) -> Vectors:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True), dtype=np.float32)
