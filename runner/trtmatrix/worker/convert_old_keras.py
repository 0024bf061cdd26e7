"""A .keras file of Keras 2.12 to 2.14, with its weights where later releases look for them.

Those releases filed a model's layers under another name, and numbered them with gaps: dense, dense_2, ...
"""

from __future__ import annotations

import re
import shutil
import zipfile
from importlib import import_module
from pathlib import Path

_OLD_LAYERS, _LAYERS = "_layer_checkpoint_dependencies", "layers"
_WEIGHTS = "model.weights.h5"


def is_old(source: Path, writer: str) -> bool:
    return bool(re.match(r"2\.1[234]\.", writer)) and zipfile.is_zipfile(source)


def updated_copy(source: Path, folder: Path) -> Path:
    copy = folder / "model.keras"
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(copy, "w") as new:
        weights = old.extract(_WEIGHTS, folder)
        with import_module("h5py").File(weights, "r+") as file:
            names: list[str] = []
            file.visit(names.append)
            groups = [name for name in names if name.endswith("/vars") and _OLD_LAYERS in name]
            numbered = _without_gaps(groups)
            for group in groups:
                file.move(group, _new_path(group, numbered))
        new.write(weights, _WEIGHTS)
        for name in set(old.namelist()) - {_WEIGHTS}:
            target = "assets/" + _new_path(name[7:], numbered) if name.startswith("assets/") else name
            with old.open(name) as member, new.open(target, "w", force_zip64=True) as moved:
                shutil.copyfileobj(member, moved)
    return copy


def _parts(path: str) -> tuple[str, ...]:
    return tuple(re.split(r"[\\/]", path))  # Windows joined them with backslashes.


def _without_gaps(groups: list[str]) -> dict[tuple[str, ...], str]:
    """Each layer's new name, by its old path. Every layer has a group, even one without weights."""
    alike: dict[tuple[tuple[str, ...], str], list[tuple[int, str]]] = {}
    for *parent, name, _ in map(_parts, groups):
        if parent[-1:] == [_OLD_LAYERS]:
            kind = re.sub(r"_\d+$", "", name)
            alike.setdefault((tuple(parent), kind), []).append((int(name[len(kind) + 1 :] or 0), name))
    return {
        (*parent, name): f"{kind}_{rank}" if rank else kind
        for (parent, kind), layers in alike.items()
        for rank, (_, name) in enumerate(sorted(layers))
    }


def _new_path(path: str, numbered: dict[tuple[str, ...], str]) -> str:
    parts = _parts(path)
    return "/".join(
        _LAYERS if part == _OLD_LAYERS else numbered.get(parts[: index + 1], part)
        for index, part in enumerate(parts)
    )
