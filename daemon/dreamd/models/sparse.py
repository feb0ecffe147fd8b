"""Replies with many fields, most of them empty."""

from typing import Any

from pydantic import ConfigDict, model_validator

from dreamd.models.chat import Reply


def _strict(schema: dict[str, Any]) -> None:
    schema |= {"additionalProperties": False, "required": list(schema["properties"])}
    for field in schema["properties"].values():
        field.pop("default", None)


class SparseReply(Reply):
    # A strict schema must require every field, while a model that is held to no schema leaves the empty ones out.
    model_config = ConfigDict(json_schema_extra=_strict, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _is_of_this_shape(cls, given: Any) -> Any:
        """An answer of another shape must not pass for one that has nothing to say."""
        if not isinstance(given, dict):
            return given
        first = next(iter(cls.model_fields))
        foreign = any(value for name, value in given.items() if name not in cls.model_fields)
        if first not in given and (foreign or given.keys().isdisjoint(cls.model_fields)):
            raise ValueError(f"it has no {first}")
        return {name: value for name, value in given.items() if value is not None}
