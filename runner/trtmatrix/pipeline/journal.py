"""Finished work that `--resume` may pick up, each piece stored with a key for all that it depends on."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from pydantic import BaseModel

from trtmatrix.core.results import Check, Failure
from trtmatrix.store.files import write_atomically


class _Checked(Protocol):
    @property
    def failure(self) -> Failure | None: ...

    @property
    def checks(self) -> list[Check]: ...


@dataclass(frozen=True)
class Journal[Entry: BaseModel]:
    path: Path
    kind: type[Entry]

    def read(self, key: str) -> Entry | None:
        """None if there is nothing, or something else, or something damaged."""
        try:
            stored, _, entry = self.path.read_text().partition("\n")
            return self.kind.model_validate_json(entry) if stored == key else None
        except OSError, ValueError:
            return None

    def keep(self, key: str, entry: Entry, cells: Iterable[_Checked]) -> None:
        """Unless another try could change one of the `cells` that it holds."""
        if not any(map(_is_worth_another_try, cells)):
            self.path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(self.path, f"{key}\n{entry.model_dump_json()}")


def _is_worth_another_try(cell: _Checked) -> bool:
    if cell.failure:
        return cell.failure.cause in ("unavailable", "memory")
    return any(check.state == "missed" for check in cell.checks)
