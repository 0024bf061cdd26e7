"""Reads YAML into text, lists and tables that remember their lines.

Every scalar stays the text that was typed, so `24.10`, `off` and `1e-3` mean what their setting needs.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

MAX_BYTES = 1 << 20
MAX_VALUES = 100_000
MAX_DEPTH = 20

_NULLS = ("", "~", "null", "Null", "NULL")


class Table(dict[str, Any]):
    def __init__(self) -> None:
        super().__init__()
        self.lines: dict[str, int] = {}


class Items(list[Any]):
    def __init__(self) -> None:
        super().__init__()
        self.lines: dict[int, int] = {}


class UnreadableError(Exception):
    """Takes the line and the reason."""


@dataclass
class Source:
    """The file that is being loaded, and the problems found in it so far."""

    folder: Path
    problems: set[tuple[int, str]] = field(default_factory=set)

    def report(self, line: int, message: str) -> None:
        self.problems.add((line, message))


def read(content: bytes, source: Source) -> Any:
    """The document, with aliases and merge keys expanded."""
    if len(content) > MAX_BYTES:
        raise UnreadableError(1, f"The file is larger than the limit of {MAX_BYTES >> 20} MiB.")
    content = content.replace("\N{NO-BREAK SPACE}".encode(), b" ")  # Pasted from a web page or a chat.
    try:
        return _Builder(yaml.parse(content, yaml.CBaseLoader), source).document()
    except yaml.reader.ReaderError as error:
        line = content[: error.position].count(b"\n") + 1
        raise UnreadableError(line, "This is not UTF-8 text. Save the file as UTF-8.") from None
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, content) from None


def line_of(document: Any, location: tuple[str | int, ...]) -> int:
    """The line of the deepest part of `location` that the document has."""
    line, node = 1, document
    for part in location:
        if part not in getattr(node, "lines", ()):
            break
        line, node = node.lines[part], node[part]
    return line


class _Builder:
    """Works on the parser's events, so that it can stop at a limit before the rest is read."""

    def __init__(self, events: Iterator[Any], source: Source) -> None:
        self._events, self._source = events, source
        self._anchors: dict[str, Any] = {}
        self._values = 0

    def document(self) -> Any:
        document = None
        for event in self._events:
            if isinstance(event, yaml.NodeEvent) and (value := self._node(event, 0)) is not None:
                if document is not None:
                    raise UnreadableError(_line(event), "A second document starts here. Remove the `---`.")
                document = value
        return document

    def _node(self, event: Any, depth: int) -> Any:
        line = _line(event)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise UnreadableError(line, f"No `&{event.anchor}` is complete before `*{event.anchor}`.")
            return self._copy(self._anchors[event.anchor], line, depth)
        self._count(line, depth)
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            self._source.report(line, "YAML tags are not supported. Remove it, or put the value in quotes.")
        value: Any
        if isinstance(event, yaml.ScalarEvent):
            if "\0" in event.value:  # No path, argument or variable can hold it.
                raise UnreadableError(line, "`\\0` is a NUL. Put a value with backslashes in single quotes.")
            value = None if event.implicit[0] and event.value in _NULLS else event.value
        elif isinstance(event, yaml.SequenceStartEvent):
            value = Items()
            for child in self._children():
                value.lines[len(value)] = _line(child)
                value.append(self._node(child, depth + 1))
        else:
            value = self._table(depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = value
        return value

    def _table(self, depth: int) -> Table:
        table, typed = Table(), set()
        for event in self._children():
            key, line = self._node(event, depth), _line(event)
            key = event.value if isinstance(event, yaml.ScalarEvent) else key  # `null` is a fine name.
            value = self._node(next(self._events), depth)
            if not isinstance(key, str):
                self._source.report(line, "A key must be plain text. Put it in quotes.")
            elif key == "<<":
                self._merge(table, value, line)
            elif key in typed:
                first = table.lines[key]
                self._source.report(line, f"Duplicate key `{key}`, first on line {first}. Keep only one.")
            else:
                typed.add(key)
                table[key], table.lines[key] = value, line
        return table

    def _merge(self, table: Table, value: Any, line: int) -> None:
        for other in value if isinstance(value, Items) else [value]:
            if not isinstance(other, Table):
                self._source.report(line, "`<<` merges mappings, as in `<<: *defaults`.")
                continue
            for key in other:
                if key not in table:
                    table[key], table.lines[key] = other[key], other.lines[key]

    def _children(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _copy(self, value: Any, line: int, depth: int) -> Any:
        self._count(line, depth)
        copy: Any
        if isinstance(value, Table):
            copy = Table()
            copy.update((key, self._copy(child, line, depth + 1)) for key, child in value.items())
        elif isinstance(value, Items):
            copy = Items()
            copy.extend(self._copy(child, line, depth + 1) for child in value)
        else:
            return value
        copy.lines = dict(value.lines)
        return copy

    def _count(self, line: int, depth: int) -> None:
        self._values += 1
        if self._values > MAX_VALUES:
            raise UnreadableError(
                line, f"With aliases expanded, this passes the limit of {MAX_VALUES:,} values."
            )
        if depth > MAX_DEPTH:
            raise UnreadableError(line, f"This is nested deeper than the limit of {MAX_DEPTH} levels.")


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


def _syntax_error(error: yaml.MarkedYAMLError, content: bytes) -> UnreadableError:
    line, start = (mark.line + 1 if mark else None for mark in (error.problem_mark, error.context_mark))
    line = line or 1
    text = b"".join(content.splitlines()[line - 1 : line])
    if b"\t" in text.removesuffix(text.lstrip()):
        return UnreadableError(line, "YAML does not allow tabs for indentation. Use spaces.")
    if text.startswith(b"```"):
        return UnreadableError(line, "This is a Markdown fence, not YAML. Remove the line.")
    context = f" {error.context} that starts on line {start}" if error.context and start != line else ""
    advice = "Check the indentation and brackets, and put values that hold `: `, `#` or `%` in quotes."
    if "escape" in str(error.problem) or "hexdecimal" in str(error.problem):
        advice = "Put a value with backslashes in single quotes."
    return UnreadableError(line, f"Not valid YAML: {error.problem}{context}. {advice}")
