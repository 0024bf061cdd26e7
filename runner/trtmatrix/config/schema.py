"""The JSON Schema of matrix.yaml as people type it. `python -m trtmatrix.config.schema` prints it."""

import json
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from trtmatrix.config.settings import Settings


class Untitled(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


class _AsTyped(Untitled):
    def default_schema(self, schema: Any) -> JsonSchemaValue:
        """Leaves defaults out: they are in the loaded units, which cannot be typed."""
        return self.generate_inner(schema["schema"])

    def literal_schema(self, schema: Any) -> JsonSchemaValue:
        words = schema["expected"]
        return {"enum": [*words, *(word.upper() for word in words)]}


def in_lines(schema: Any) -> str:
    """One line for each property."""

    def text(value: Any, depth: int) -> str:
        if depth < 0 or not (isinstance(value, dict) and value):
            return json.dumps(value, separators=(",", ":"))
        levels = {"properties": 0, "$defs": 2}
        lines = (f"{json.dumps(key)}:{text(item, levels.get(key, depth - 1))}" for key, item in value.items())
        return "{\n" + ",\n".join(lines) + "}"

    return text(schema, 0) + "\n"


def schema_text() -> str:
    schema = Settings.model_json_schema(schema_generator=_AsTyped)
    extras = {"title": "matrix.yaml", "patternProperties": {"^x-": {}}}
    return in_lines({"$schema": _AsTyped.schema_dialect, **schema, **extras})


if __name__ == "__main__":
    print(schema_text(), end="")
