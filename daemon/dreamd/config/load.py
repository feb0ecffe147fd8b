import difflib
import tomllib
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from dreamd.config.fingerprint import fingerprint_of
from dreamd.config.overrides import with_environment, with_secret_files
from dreamd.config.schema import Settings, tables
from dreamd.errors import UsageError


def load_settings(path: Path, *, required: bool = False) -> Settings:
    values: dict[str, Any] = {}
    context = {"folder": path.parent, "fingerprint": fingerprint_of(path)}
    try:
        if required or path.exists():
            values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        values = with_secret_files(with_environment(values), path.parent)
        return Settings.model_validate(values, context=context)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8; save it in that encoding") from None
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path} is not valid TOML: {error}") from None
    except ValidationError as error:
        # Pydantic's own message repeats the value, which may be a key.
        raise UsageError(f"{path} or the environment: {'; '.join(map(_explain, error.errors()))}") from None


def _explain(error: ErrorDetails) -> str:
    names = [part for part in error["loc"] if isinstance(part, str)]
    setting = ".".join(names)
    if error["type"] == "list_type" and setting in tables():
        return f"write [[{setting}]] with double brackets"
    if error["type"] != "extra_forbidden":
        return f"{setting}: {error['msg'].removeprefix('Value error, ')}"
    known = [
        *Settings.model_fields,
        *(f"{name}.{key}" for name, table in tables().items() for key in table.model_fields),
    ]
    misplaced = [name for name in known if name.rpartition(".")[2] == names[-1]]
    close = misplaced or difflib.get_close_matches(setting.lower(), known, n=1, cutoff=0.75)
    return f"unknown setting {setting}" + (f" (did you mean {close[0]}?)" if close else "")
