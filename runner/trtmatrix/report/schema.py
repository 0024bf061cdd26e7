"""Prints the JSON Schema of results.json."""

from trtmatrix.config.schema import Untitled, in_lines
from trtmatrix.core.results import Results


def schema_text() -> str:
    schema = Results.model_json_schema(schema_generator=Untitled)
    return in_lines({"$schema": Untitled.schema_dialect, **schema})


if __name__ == "__main__":
    print(schema_text(), end="")
