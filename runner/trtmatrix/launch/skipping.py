"""Settles which `optional` environments this host leaves out, before anything is planned."""

from trtmatrix.config.settings import Environment, Settings
from trtmatrix.core.errors import UnavailableError
from trtmatrix.launch import catalogue, host, jetson, preflight
from trtmatrix.launch.survey import Survey


def on_this_host(settings: Settings) -> Settings:
    """The same settings, whose `skipped` names those that this host certainly cannot run."""
    on_gpu = {name: each for name, each in settings.environments.items() if each.on_gpu}
    optional = {name: each for name, each in on_gpu.items() if each.optional}
    if optional and not host.has_nvidia_hardware():
        return settings.skipping(dict.fromkeys(optional, "this host has no NVIDIA GPU"))
    reasons = {name: reason for name, each in optional.items() if (reason := _why_not(each))}
    # With nothing left to meet it, a missing driver, Docker or toolkit would go unnoticed.
    if reasons and reasons.keys() == on_gpu.keys() and any(map(Survey().lack, on_gpu.values())):
        return settings.skipping({})
    return settings.skipping(reasons)


def _why_not(environment: Environment) -> str | None:
    if catalogue.is_for_other_hosts(environment):
        return f"no NGC image with TensorRT {environment.tensorrt} is known for L4T {jetson.l4t_release()}"
    try:
        return preflight.certain(preflight.release_obstacles(environment))
    except UnavailableError:  # A release or a GPU that does not exist is a mistake to report.
        return None
