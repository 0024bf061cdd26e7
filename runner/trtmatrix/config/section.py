"""The base of every mapping with fixed keys in matrix.yaml."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any, ClassVar, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    SerializerFunctionWrapHandler,
    ValidationInfo,
    model_serializer,
    model_validator,
)

from trtmatrix.config.document import Source, Table

_LISTED = 20


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, use_attribute_docstrings=True, allow_inf_nan=False, defer_build=True
    )

    holds_anchors: ClassVar[bool] = False
    """Whether keys that start with `x-` are left alone."""

    @model_validator(mode="before")
    @classmethod
    def _read_keys(cls, table: Any, info: ValidationInfo) -> Any:
        """Respells a typed table's keys in place, so that later checks and line numbers find them."""
        if not isinstance(table, Table) or not isinstance(source := info.context, Source):
            return table
        for typed in [key for key in table if key not in cls.model_fields]:
            value, line = table.pop(typed), table.lines.pop(typed)
            key = typed.lower().replace("-", "_")
            if cls.holds_anchors and typed.startswith("x-"):
                continue
            if key in table:
                source.report(line, f"Duplicate key `{typed}`: `{key}` is on line {table.lines[key]}.")
                continue
            if key not in cls.model_fields:
                source.report(line, cls._unknown(typed))
                # Reading it as the key that was meant saves a second complaint that this one is missing.
                required = (name for name, field in cls.model_fields.items() if field.is_required())
                key = closest(typed, required) or ""
            if key and key not in table:
                table[key], table.lines[key] = value, line
        return {key: value for key, value in table.items() if value is not None}

    @classmethod
    def _unknown(cls, key: str) -> str:
        if ":" in key:
            return f"Unknown key `{key}`. Put a space after the colon."
        anchors = " A key that only holds anchors starts with `x-`."
        hint = anchors if cls.holds_anchors and not closest(key, cls.model_fields) else ""
        return f"Unknown key `{key}`. {suggest(key, cls.model_fields)}{hint}"


class Overrides(Section):
    """A section in which a key that is left out means something else than its default typed out."""

    def over(self, inherited: Self) -> Self:
        return inherited.model_copy(update={key: getattr(self, key) for key in self.model_fields_set})

    @model_serializer(mode="wrap")
    def _only_given_keys(self, serialise: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {key: value for key, value in serialise(self).items() if key in self.model_fields_set}


def closest(typed: str, choices: Iterable[str]) -> str | None:
    by_case = {choice.lower(): choice for choice in choices}
    matches = get_close_matches(typed.lower(), by_case, n=1, cutoff=0.7)
    return by_case[matches[0]] if matches else None


def suggest(typed: str, choices: Iterable[str]) -> str:
    names = list(choices)
    if match := closest(typed, names):
        return f"Did you mean `{match}`?"
    return f"Choose from {', '.join(names[:_LISTED])}{', ...' if len(names) > _LISTED else ''}."
