"""Which of an environment's build options one cell gets, and what to tell the user about the others."""

from collections.abc import Mapping
from typing import Any

from trtmatrix.config.plan import CellPlan
from trtmatrix.config.section import suggest
from trtmatrix.core.cells import Method
from trtmatrix.worker.build_options import OPTIONS, Option, entry_for, given, strongly_typed
from trtmatrix.worker.optimizers import GRAPH_OPTIONS, optimizers_of
from trtmatrix.worker.precisions import NEWEST, Version

_COARSER = ("fp32", "tf32", "fp16", "bf16", "int8", "fp8")
_IN_THE_GRAPH = "Types and scales come from the graph here. To choose them, give one under `files:`."


def options_for(
    plan: CellPlan, options: Mapping[str, Any], release: Version, method: Method
) -> tuple[dict[str, Any], list[str]]:
    """`options` as a worker is to apply them, and a sentence for each that it cannot. RTX is `NEWEST`."""
    kept, notes = _beside_the_table(plan.environment.backend, options)
    precision, typed = plan.id.precision, strongly_typed(release, method, options)
    for name, value in given(options).items():
        option = OPTIONS[name]
        if option.precisions and precision not in option.precisions:
            continue
        if not _takes(plan, name):
            notes.append(f"`build.{name}` has no effect in {plan.environment.backend}.")
        elif plan.environment.backend not in ("tensorrt", "tensorrt-rtx"):
            kept[name] = value
        elif (option.needs and typed) or (option.needs == "flags" and method != "flags"):
            if not _is_converted_in(plan, name, value):
                notes.append(f"{_lost(name, option, release)} {_IN_THE_GRAPH}")
        elif option.is_dropped(release):
            notes.append(_lost(name, option, release))
        elif option.kind == "toggles":
            gone = [item for item in value if option.values[item[1:]].is_dropped(release)]
            notes += [_lost(f"{name}: {item}", option.values[item[1:]], release) for item in gone]
            kept[name] = [item for item in value if item not in gone]
        elif name == "extra_precisions":
            finer = _COARSER[: _COARSER.index(precision)]
            kept[name] = [each for each in value if each in finer]
        elif name.endswith("_formats") and precision in ("fp32", "tf32"):
            # Rounded inputs and outputs would make another precision of it.
            kept[name] = {key: text for key, text in value.items() if not text.startswith(("fp16", "bf16"))}
        else:
            kept[name] = value
    return kept, notes


def types_not_set(options: Mapping[str, Any], inputs: dict[str, str], outputs: dict[str, str]) -> list[str]:
    """With strong typing. `inputs` and `outputs` hold the graph's NumPy types."""
    return [
        f"'{name}' stays {dtype}, whatever `build.{key}` says. {_IN_THE_GRAPH}"
        for key, ports in (("input_formats", inputs), ("output_formats", outputs))
        for name, dtype in ports.items()
        if (wanted := (entry_for(name, options.get(key, {})) or "").partition(":")[0])
        and wanted.startswith("int") == dtype.startswith("int")
        and wanted.replace("fp", "float") != dtype
    ]


def _beside_the_table(backend: str, options: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
    kept = {name: value for name, value in options.items() if name not in (*OPTIONS, *GRAPH_OPTIONS)}
    wanted = [name for name in GRAPH_OPTIONS if options.get(name)]
    kept |= {name: options[name] for name in wanted if backend in GRAPH_OPTIONS[name]}
    notes = [f"`build.{name}` has no effect in {backend}." for name in wanted if name not in kept]
    for name in kept.get("disabled_optimizers", ()):
        if name not in (known := optimizers_of(backend)):
            notes.append(
                f"If {backend} has no optimiser `{name}`, it ignores the name. {suggest(name, known)}"
            )
    return kept, notes


def _takes(plan: CellPlan, name: str) -> bool:
    environment = plan.environment
    if environment.backend == "onnxruntime":
        return environment.provider == "tensorrt" and bool(OPTIONS[name].provider)
    return name == "workspace" if environment.backend == "tftrt" else environment.family == "tensorrt"


def _is_converted_in(plan: CellPlan, name: str, value: Any) -> bool:
    """Our conversion keeps in FP32 the nodes that the layer settings do."""
    if plan.file or plan.id.precision not in ("fp16", "bf16"):
        return False
    if OPTIONS[name].kind == "layers":
        return set(value.values()) <= {"fp32", "int32", plan.id.precision}
    return name == "precision_constraints"


def _lost(what: str, option: Option, release: Version) -> str:
    if release == NEWEST:
        why = "TensorRT-RTX does not have it"
    elif option.dropped and option.is_dropped(release):
        why = f"TensorRT {option.dropped[0]} dropped it"
    else:
        why = "it is for `method: flags`"
    return f"Built without `build.{what}`: {why}."
