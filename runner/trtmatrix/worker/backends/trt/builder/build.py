"""An ONNX file becomes a serialised engine."""

from __future__ import annotations

from contextlib import ExitStack
from pathlib import Path
from typing import Any

from .... import gpu_use, tensors
from ....backend import TIMING_CACHE, Job, UnsupportedError
from ....build_options import strongly_typed, too_new
from ..folder import PLAN, TRTEXEC, Network
from ..library import failure, load_plugins, log, log_read_by, logged_errors, not_started, release, trt
from .options import set_formats, tune
from .phases import Phases
from .profiles import dynamic_ranges, fixed_ranges, inputs_of, is_data_dependent, make_profile, outputs_of
from .timing_cache import attach_timing_cache
from .trtexec_line import trtexec_line


def build(job: Job, folder: Path) -> dict[str, Any]:
    if job.method not in release.methods(job.precision):
        raise UnsupportedError(f"TensorRT {trt.__version__} has no builder flag for {job.precision}")
    if missing := too_new(job.options, release.acts_like()):
        raise UnsupportedError(missing)
    folder.mkdir(parents=True, exist_ok=True)
    phases = Phases(release, gpu_use.announce)
    with logged_errors() as errors:
        try:
            builder = trt.Builder(log)
        except TypeError:  # How the bindings say that the library returned nothing.
            raise not_started("the builder does not start") from None
        load_plugins(tuple(job.options.get("plugins", ())))
        strong = strongly_typed(release.acts_like(), job.method, job.options)
        network = builder.create_network(_network_flags(strong))
        parser = trt.OnnxParser(network, log)  # Owns the weights, so it must outlive the build.
        if not parser.parse_from_file(job.model):
            reasons = [_parser_error(parser.get_error(index)) for index in range(parser.num_errors)]
            raise RuntimeError(failure("the model does not parse", reasons or errors))

        config = builder.create_builder_config()
        if release.inspector:
            config.profiling_verbosity = trt.ProfilingVerbosity.DETAILED
        if job.precision == "fp32" or job.options.get("no_tf32"):
            config.clear_flag(trt.BuilderFlag.TF32)
        sample = _sample(job)
        profiles = [found for each in job.all_profiles if (found := dynamic_ranges(network, each, sample))]
        for ranges in profiles:
            config.add_optimization_profile(make_profile(builder, network, ranges))
        if not profiles and release.data_dependent_needs_profile and is_data_dependent(network):
            config.add_optimization_profile(make_profile(builder, network, fixed_ranges(network)))
        has_profile = config.num_optimization_profiles > 0
        options = {"typing": "strong" if strong else "weak", **tune(builder, config, job.options)}
        timing_cache = attach_timing_cache(config, job)
        if job.options.get("timing_cache"):
            options["timing_cache"] = Path(job.options["timing_cache"]).name

        resolved = {**job.options, "typing": options["typing"]}
        with ExitStack() as stack:
            if release.precision_flags and not strong:
                from .weak_typing import precision_applied

                applied, pins = stack.enter_context(precision_applied(job, builder, network, config, folder))
                options.update(applied)
                resolved.update(pins)
            # Last, since constraints and the calibrator go by the graph's own types.
            for key, ports in ("input_formats", inputs_of(network)), ("output_formats", outputs_of(network)):
                if job.options.get(key):
                    resolved[key] = set_formats(ports, job.options[key], retype=not strong)
                    options[key] = " ".join(resolved[key])
            with log_read_by(phases.read):
                plan = builder.build_serialized_network(network, config)
        if plan is None:
            cause = failure("the engine does not build", errors)
            raise (
                RuntimeError(cause) if _builds_anything(builder) else not_started("not even one layer builds")
            )

    if timing_cache is not None:
        (folder / TIMING_CACHE).write_bytes(timing_cache.serialize())
    layers = [network.get_layer(index) for index in range(network.num_layers)]
    Network(
        has_plugins=any(layer.type.name.startswith("PLUGIN") for layer in layers),
        has_profile=has_profile,
        layer_names=[layer.name for layer in layers if layer.type != trt.LayerType.CONSTANT],
    ).save(folder)
    flags = [name for name, flag in trt.BuilderFlag.__members__.items() if config.flags >> int(flag) & 1]
    options["flags"] = " ".join(sorted(flags)) or "none"
    (folder / TRTEXEC).write_bytes(trtexec_line(release, resolved, flags, profiles, folder).encode())
    return {"engine_bytes": (folder / PLAN).write_bytes(plan), "options": options}


def _builds_anything(builder: trt.Builder) -> bool:
    """A release that does not know this GPU starts, parses, and only then fails."""
    network = builder.create_network(_network_flags(not release.precision_flags))
    layer = network.add_activation(network.add_input("x", trt.float32, (1, 8)), trt.ActivationType.RELU)
    network.mark_output(layer.get_output(0))
    return builder.build_serialized_network(network, builder.create_builder_config()) is not None


def _sample(job: Job) -> tensors.Tensors:
    return tensors.mapped(Path(job.sample)) if job.sample else {}


def _network_flags(strong: bool) -> int:
    """The enum's numbers move between releases."""
    if release.strong_typing:
        return strong << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED)
    return 1 << int(trt.NetworkDefinitionCreationFlag.EXPLICIT_BATCH)


def _parser_error(error: trt.ParserError) -> str:
    if release.named_parser_errors and error.node_name():
        return f"node {error.node_name()} ({error.node_operator()}): {error.desc()}"
    return f"node number {error.node()}: {error.desc()}" if error.node() >= 0 else str(error.desc())
