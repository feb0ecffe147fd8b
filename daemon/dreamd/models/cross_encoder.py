"""Loads the local models of the extra `nli`."""

from functools import cache
from typing import Any

from dreamd.errors import DreamdError, UsageError


@cache
def cross_encoder(name: str, setting: str) -> Any:
    try:
        from sentence_transformers import CrossEncoder
    except ImportError:
        raise UsageError(f"{setting} = true needs the extra: in dreamd's clone, run pip install '.[nli]'") from None
    try:
        return CrossEncoder(name, device="cpu")
    except OSError as error:
        raise DreamdError(f"could not load {name} from huggingface.co: {type(error).__name__}") from error
