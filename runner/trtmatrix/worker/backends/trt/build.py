"""An ONNX file becomes a serialised engine."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from ... import cuda, gpu_use, tensors
from ...backend import TIMING_CACHE, Job, UnsupportedError
from .folder import PLAN, Network
from .library import failure, load_plugins, log, log_read_by, logged_errors, not_started, release, trt
from .phases import Phases
from .profiles import make_profile
from .timing_cache import attach_timing_cache


def build(job: Job, folder: Path) -> dict[str, Any]:
    if job.method not in release.methods(job.precision):
        raise UnsupportedError(f"TensorRT {trt.__version__} has no builder flag for {job.precision}")
    phases = Phases(release, gpu_use.announce)
    with logged_errors() as errors:
        try:
            builder = trt.Builder(log)
        except TypeError:  # How the bindings say that the library returned nothing.
            raise not_started("the builder does not start") from None
        load_plugins(tuple(job.options.get("plugins", ())))
        strongly_typed = _strongly_typed(job)
        network = builder.create_network(_network_flags(strongly_typed))
        parser = trt.OnnxParser(network, log)  # Owns the weights, so it must outlive the build.
        if not parser.parse_from_file(job.model):
            reasons = [_parser_error(parser.get_error(index)) for index in range(parser.num_errors)]
            raise RuntimeError(failure("the model does not parse", reasons or errors))

        config = builder.create_builder_config()
        if release.inspector:
            config.profiling_verbosity = trt.ProfilingVerbosity.DETAILED
        if job.precision == "fp32":
            config.clear_flag(trt.BuilderFlag.TF32)
        profile = make_profile(builder, network, job.profile, _sample(job))
        if profile is not None:
            config.add_optimization_profile(profile)
        options = {"typing": "strong" if strongly_typed else "weak", **_tune(builder, config, job.options)}
        timing_cache = attach_timing_cache(config, job)
        if job.options.get("timing_cache"):
            options["timing_cache"] = Path(job.options["timing_cache"]).name

        if release.precision_flags and not strongly_typed:
            from .weak_typing import precision_applied

            with precision_applied(job, builder, network, config) as applied, log_read_by(phases.read):
                plan = builder.build_serialized_network(network, config)
            options.update(applied)
        else:
            with log_read_by(phases.read):
                plan = builder.build_serialized_network(network, config)
        if plan is None:
            cause = failure("the engine does not build", errors)
            raise (
                RuntimeError(cause) if _builds_anything(builder) else not_started("not even one layer builds")
            )

    folder.mkdir(parents=True, exist_ok=True)
    if timing_cache is not None:
        (folder / TIMING_CACHE).write_bytes(timing_cache.serialize())
    layers = [network.get_layer(index) for index in range(network.num_layers)]
    Network(
        has_plugins=any(layer.type.name.startswith("PLUGIN") for layer in layers),
        has_profile=profile is not None,
        layer_names=[layer.name for layer in layers if layer.type != trt.LayerType.CONSTANT],
    ).save(folder)
    flags = [name for name, flag in trt.BuilderFlag.__members__.items() if config.flags >> int(flag) & 1]
    options["flags"] = " ".join(sorted(flags)) or "none"
    return {"engine_bytes": (folder / PLAN).write_bytes(plan), "options": options}


def _builds_anything(builder: trt.Builder) -> bool:
    """A release that does not know this GPU starts, parses, and only then fails."""
    network = builder.create_network(_network_flags(not release.precision_flags))
    layer = network.add_activation(network.add_input("x", trt.float32, (1, 8)), trt.ActivationType.RELU)
    network.mark_output(layer.get_output(0))
    return builder.build_serialized_network(network, builder.create_builder_config()) is not None


def _sample(job: Job) -> tensors.Tensors:
    return tensors.mapped(Path(job.sample)) if job.sample else {}


def _strongly_typed(job: Job) -> bool:
    if not release.precision_flags:
        return True
    # While there is weak typing, DLA takes nothing else.
    return release.strong_typing and job.method == "graph" and job.options.get("dla_core") is None


def _network_flags(strongly_typed: bool) -> int:
    """The enum's numbers move between releases."""
    if release.strong_typing:
        return strongly_typed << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED)
    return 1 << int(trt.NetworkDefinitionCreationFlag.EXPLICIT_BATCH)


def _parser_error(error: trt.ParserError) -> str:
    if release.named_parser_errors and error.node_name():
        return f"node {error.node_name()} ({error.node_operator()}): {error.desc()}"
    return f"node number {error.node()}: {error.desc()}" if error.node() >= 0 else str(error.desc())


def _tune(builder: trt.Builder, config: trt.IBuilderConfig, options: dict[str, Any]) -> dict[str, str]:
    """Applies the environment's `build:`, and returns the settings in effect."""
    workspace, level, core = (options.get(key) for key in ("workspace", "optimization_level", "dla_core"))
    applied = {"workspace": str(workspace or "default")}
    if release.memory_pools:
        if workspace:
            config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, workspace)
    else:  # With its default of none, many layers have no kernel.
        with cuda.open_device().current():
            config.max_workspace_size = workspace or cuda.open_device().free_bytes()
        applied["workspace"] = str(workspace or "all free memory")
    if release.optimization_levels:
        if level is not None:
            config.builder_optimization_level = level
        applied["optimization_level"] = str(config.builder_optimization_level)
    elif level is not None:
        raise UnsupportedError("optimization_level needs TensorRT 8.6 or later")
    if core is not None:
        if core >= builder.num_DLA_cores:
            raise UnsupportedError(
                f"dla_core is {core}, but this release finds {builder.num_DLA_cores} DLA cores on this device"
            )
        config.default_device_type = trt.DeviceType.DLA
        config.DLA_core = core
        config.set_flag(trt.BuilderFlag.GPU_FALLBACK)
        applied["dla_core"] = str(core)
    if options.get("plugins"):
        applied["plugins"] = " ".join(Path(library).name for library in options["plugins"])
    return applied
