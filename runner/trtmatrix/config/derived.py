"""A matrix file that is a changed copy of another, lies elsewhere, and holds none of its secrets."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from trtmatrix.config.document import UnreadableError
from trtmatrix.config.paths import absolute

ORIGIN, HIDDEN = "derived_from", "<hidden>"
Place = tuple[str | int, ...]


class _Dumper(yaml.SafeDumper):
    """Our reader takes every scalar as text, so only what it would read as empty needs quotes."""

    yaml_implicit_resolvers = {
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith(":null")]
        for first, resolvers in yaml.SafeDumper.yaml_implicit_resolvers.items()
    }


def derived_text(tree: Mapping[str, Any], file: Path, overrides: Mapping[str, Sequence[object]]) -> str:
    """`tree`, which was read from `file`, with more `overrides:` for some of its environments."""
    origin = {ORIGIN: str(absolute(tree.get(ORIGIN) or file.name, file.parent))}
    document = origin | _mapped(tree, _without_secret) | origin
    for name, added in overrides.items():
        environment = document["environments"][name] = document["environments"][name] or {}
        given = environment.get("overrides") or []
        typed = _mapped(added, lambda _, value: value if isinstance(value, str) else str(value).lower())
        environment["overrides"] = [*(given if isinstance(given, list) else [given]), *typed]
    return yaml.dump(document, Dumper=_Dumper, default_flow_style=None, allow_unicode=True, sort_keys=False)


def reveal(tree: Any, origin: Callable[[], Any], place: Place = ()) -> None:
    """Wherever `tree` hides a value, puts the one that `origin` has in the same place."""
    for key, value in tree.items() if isinstance(tree, dict) else enumerate(tree):
        if isinstance(value, dict | list):
            reveal(value, origin, (*place, key))
        elif value == HIDDEN:
            found = origin()
            try:
                for part in (*place, key):
                    found = found[part]
            except LookupError, TypeError:
                message = f"The file under `{ORIGIN}` has no value here. Write one in place of `{HIDDEN}`."
                raise UnreadableError(tree.lines[key], message) from None
            tree[key] = found


def _without_secret(place: Place, value: Any) -> Any:
    is_variable = place[0] == "environments" and place[2:3] == ("env",)
    is_address = isinstance(value, str) and re.search(r"(?<!hf)://", value, re.IGNORECASE)
    return HIDDEN if value is not None and (is_variable or is_address or place[0] == "on_change") else value


def _mapped(node: Any, change: Callable[[Place, Any], Any], place: Place = ()) -> Any:
    if isinstance(node, dict):
        return {key: _mapped(value, change, (*place, key)) for key, value in node.items()}
    if isinstance(node, list):
        return [_mapped(value, change, (*place, index)) for index, value in enumerate(node)]
    return change(place, node)
