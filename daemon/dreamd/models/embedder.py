"""Embedders turn texts into vectors."""

import math
import os
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from dreamd.config.schema import LOCAL_MODEL, Embedding
from dreamd.errors import DreamdError
from dreamd.models.embedding_endpoint import EndpointEmbedder
from dreamd.models.vectors import Vectors, unit
from dreamd.text.words import is_latin, words

PAIRS = Path(__file__).with_name("pairs.tsv")
_CPU_MAX = Path("/sys/fs/cgroup/cpu.max")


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
    """Runs MiniLM in fp32. The int8 file is twice as fast, but it cost up to a point of recall on every set tried."""

    name = LOCAL_MODEL
    _REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
    _DIMENSIONS = 384
    _LONGEST_TOKENS = 256
    _LONGEST_CHARACTERS = 4000
    # Smaller batches leave threads idle and larger ones outgrow the cache: 256 and 4,096 tokens are a tenth slower.
    _BATCH_TOKENS = 512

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
        return unit((states * mask[:, :, None].astype(np.float32)).sum(axis=1))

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
