"""Opens the files of each sample, and gives their arrays the names of the model's tensors."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from urllib.parse import unquote

from trtmatrix.config.tensor_files import TensorFile, TensorFiles
from trtmatrix.core.errors import InputError
from trtmatrix.core.words import some
from trtmatrix.graph.staged import TensorSpec
from trtmatrix.prepare.inputs import polygraphy, raw
from trtmatrix.prepare.inputs.arrays import Array, open_npy, open_npz, open_tensor_proto
from trtmatrix.prepare.inputs.files import KINDS, Listing, Sample

_PICKLES = (".pt", ".pth", ".pkl", ".pickle")


@dataclass(frozen=True)
class SampleReader:
    role: str
    """"input" or "output"."""
    specs: Sequence[TensorSpec]
    notes: set[str]
    optional: Collection[str] = ()

    def read(self, source: object, listing: Listing) -> list[Sample]:
        """`listing` has the files of the setting `source`."""
        if isinstance(source, TensorFiles):
            title = some([file.path.name for file in source.files.values()])
            return [self._tensor_files(title, source.files)]
        return [sample for title, files in listing.items() for sample in self._samples(title, files)]

    @property
    def _names(self) -> list[str]:
        return [spec.name for spec in self.specs]

    def _samples(self, title: str, files: list[Path]) -> list[Sample]:
        suffix, names = files[0].suffix.lower(), self._names
        if suffix == ".json":
            feeds = polygraphy.read_iterations(files[0], self.role, self.notes)
            return [
                self._sample(f"{title} (iteration {index})" if len(feeds) > 1 else title, feed)
                for index, feed in enumerate(feeds)
            ]
        if suffix not in raw.SUFFIXES:
            return [self._sample(title, _open(files, names))]
        by_name: dict[str, TensorFile] = {}
        for file in files:
            lone = len(files) == len(names) == 1 and not raw.role_of(file)
            if (name := names[0] if lone else raw.tensor_of(file, names)) in by_name:
                raise InputError(f"{by_name[name].path} and {file.name} are both for '{name}'. Keep one.")
            by_name[name] = TensorFile(path=file)
        return [self._tensor_files(title, by_name)]

    def _tensor_files(self, title: str, files: Mapping[str, TensorFile]) -> Sample:
        self._check_names(title, list(files))
        arrays, headless = {}, {}
        for spec in (spec for spec in self.specs if spec.name in files):
            file = files[spec.name]
            if file.path.suffix.lower() not in (".npy", ".pb", *_PICKLES):
                headless[spec] = file
            elif file.dtype or file.shape:
                raise InputError(f"{file.path} says its own type and shape. Remove `dtype` and `shape`.")
            else:
                (arrays[spec.name],) = _open([file.path], [spec.name]).values()
        return Sample(title, arrays | raw.open_raw_files(headless, self.notes))

    def _sample(self, title: str, arrays: dict[str, Array]) -> Sample:
        self._check_names(title, list(arrays))
        return Sample(title, {name: arrays[name] for name in self._names if name in arrays})

    def _check_names(self, title: str, found: list[str]) -> None:
        names = self._names
        extra = [key for key in found if key not in names]
        for wanted in names:
            if wanted not in found and wanted not in self.optional:
                raise InputError(_missing(title, self.role, wanted, found, extra))
        if extra:
            self.notes.add(f"Arrays that are no {self.role} of the model were left out: {some(extra, 8)}.")


def _open(files: list[Path], names: Sequence[str]) -> dict[str, Array]:
    """Arrays that were saved without names go by position."""
    suffix = files[0].suffix.lower()
    if suffix == ".npz":
        by_position = {f"arr_{index}": name for index, name in enumerate(names)}
        arrays = open_npz(files[0])
        return (
            arrays
            if arrays.keys() & names
            else {by_position.get(key, key): array for key, array in arrays.items()}
        )
    if suffix == ".npy":
        if len(files) == len(names) == 1:
            return {names[0]: open_npy(files[0])}
        return {unquote(file.stem): open_npy(file) for file in files}
    if suffix == ".pb":
        by_position = {f"{role}_{i}": name for i, name in enumerate(names) for role in ("input", "output")}
        opened = {file.stem: open_tensor_proto(file) for file in files}
        named = {stored_name for stored_name, _ in opened.values()} <= set(names)
        return {
            stored_name if named else by_position.get(stem, stem): array
            for stem, (stored_name, array) in opened.items()
        }
    if suffix in _PICKLES:
        raise InputError(f"{files[0]} would need pickle, which can run code. Save it with numpy.savez.")
    raise InputError(f"{files[0]} is none of the {KINDS}")


def _missing(sample: str, role: str, wanted: str, found: list[str], extra: list[str]) -> str:
    if not found:
        return f"{sample} is empty: it has no array for the {role} '{wanted}'."
    close = get_close_matches(wanted, extra, 1, cutoff=0 if len(extra) == 1 else 0.6)
    hint = f" Should '{close[0]}' be named '{wanted}'?" if close else ""
    if role == "output" and not close:
        hint = f" To leave it unchecked, set tolerances.{wanted}.ignore."
    return f"{sample} has no array for the {role} '{wanted}', only {some(found, 8)}.{hint}"
