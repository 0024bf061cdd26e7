"""trtmatrix init"""

import os
import shlex
from pathlib import Path
from typing import Annotated

import typer

_DEFAULT = Path("matrix.yaml")


def command(
    model: Annotated[
        str | None,
        typer.Argument(
            metavar="MODEL",
            help="An ONNX file, SavedModel, .keras, .h5, frozen .pb or hf://org/repo/file.onnx.",
        ),
    ] = None,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The file to write.")] = _DEFAULT,
    trtexec: Annotated[str, typer.Option(metavar="LINE", help="Your build command, in quotes.")] = "",
    inputs: Annotated[str, typer.Option(metavar="FILE", help="Your data: a file or a folder.")] = "",
) -> None:
    """Write a matrix.yaml for a model and this host."""
    from trtmatrix.commands.starter import Given, starter_text
    from trtmatrix.commands.starter_data import with_inputs
    from trtmatrix.commands.trtexec.flags import flags_of
    from trtmatrix.commands.trtexec.settings import given_by
    from trtmatrix.config.paths import model_path
    from trtmatrix.config.settings import Model
    from trtmatrix.core.errors import InputError
    from trtmatrix.core.redaction import without_credentials
    from trtmatrix.launch.upgrade import likely_environments
    from trtmatrix.prepare.model import stage_model
    from trtmatrix.store.cache import Cache
    from trtmatrix.worker.failures import is_disk_full

    if os.path.lexists(out):
        raise InputError(f"{out} exists, and is left as it is. Name another file with --out.")
    flags = flags_of(trtexec)
    if not (model := model or dict(flags).get("--onnx")):
        raise InputError("Name the ONNX model: as MODEL, or with --onnx in the --trtexec line.")
    try:
        path = model_path(model, Path.cwd())
    except ValueError as error:
        raise InputError(without_credentials(f"{model}: {error}")) from None
    name = Path(path).stem
    staged = stage_model(name, Model(path=path), Cache.default(), lambda line: typer.echo(line, err=True))
    if staged.conversion_error:
        typer.echo(f"warning: the model does not convert to ONNX: {staged.conversion_error}", err=True)

    folder = out.absolute().parent.resolve()
    if Path(path).is_relative_to(folder):
        path = str(Path(path).relative_to(folder))
    building = [flag for flag in flags if flag[0] != "--loadInputs"]
    given = given_by(building, path, staged, Cache.default()) if flags else Given()
    if data := inputs or dict(flags).get("--loadInputs"):
        try:
            given = with_inputs(given, data, path, staged, folder)
        except InputError as error:
            if inputs:
                raise
            given.notes.append(f"--loadInputs is NOT carried over. {error}")
    for note in given.notes:
        typer.echo(f"warning: {note}", err=True)
    text = starter_text(name, path, staged.inputs, likely_environments(), given)
    try:
        with out.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        if is_disk_full(error):  # What was begun would stand in the way of the next try.
            out.unlink(missing_ok=True)
        raise InputError(f"Cannot write {out}: {error.strerror}.") from None
    named = "" if out == _DEFAULT else f" {shlex.quote(str(out))}"
    typer.echo(
        f"Wrote {out}. `trtmatrix plan{named}` shows what it would run, and `trtmatrix run{named}` runs it."
    )
