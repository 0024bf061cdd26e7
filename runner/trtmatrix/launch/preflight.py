"""What can be known about an environment before gigabytes of it are pulled or installed."""

import platform

from trtmatrix.config.releases import numbers
from trtmatrix.config.settings import Environment
from trtmatrix.core.errors import UnavailableError
from trtmatrix.launch import catalogue, host, jetson, wheels
from trtmatrix.launch.catalogue import Entry, Obstacle, Risk
from trtmatrix.launch.resolution import pinned


def check(environment: Environment) -> list[str]:
    """Warnings. Raises UnavailableError only where it is certain to fail on this host."""
    found = release_obstacles(environment) + host_obstacles(environment)
    if problem := certain(found):
        raise UnavailableError(problem)
    return [obstacle.text for obstacle in found]


def certain(obstacles: list[Obstacle]) -> str:
    return " ".join(obstacle.text for obstacle in obstacles if obstacle.risk is Risk.CERTAIN)


def image_entry(environment: Environment) -> Entry | None:
    if not (environment.image or environment.tensorrt):
        return None
    return catalogue.entries().get(catalogue.image_for(environment).partition("@")[0])


def release_obstacles(environment: Environment) -> list[Obstacle]:
    """How its release does not suit this kind of host, its GPU or its driver."""
    entry, machine = image_entry(environment), platform.machine()
    if entry and machine.lower() not in ("x86_64", "amd64", "aarch64", "arm64"):
        text = f"{entry.image} exists for x86-64 and Arm64, and this host is {machine}."
        return [Obstacle(Risk.CERTAIN, text)]
    if not environment.on_gpu:
        return []
    if entry is None:
        wheel = wheels.entry_of(environment)
        return wheel.gpu_obstacles(host.gpu_of(environment)) if wheel else []
    found = entry.obstacles(host.gpu_of(environment)) + _provider_obstacles(environment, entry)
    if environment.tensorrt == "latest":
        here = catalogue.minor_release(entry.tensorrt)
        newest = catalogue.minor_release(catalogue.offered(environment.backend)[-1].tensorrt)
        if here != newest:
            text = f"`latest` is TensorRT {here} here, because this GPU or driver cannot run {newest}."
            found.append(Obstacle(Risk.SMALL, text))
    return found


def _provider_obstacles(environment: Environment, entry: Entry) -> list[Obstacle]:
    """ONNX Runtime's wheels load one major release of TensorRT. None up to 1.32 loads 11."""
    wheel = numbers(pinned(environment.packages).get("onnxruntime-gpu", ""))[:2]
    needed = 8 if wheel < (1, 18) else 10
    others = any("tensorrt" in package for package in environment.packages)
    if (
        environment.provider != "tensorrt"
        or others
        or not (1, 0) < wheel <= (1, 32)
        or numbers(entry.tensorrt)[0] == needed
    ):
        return []
    text = f"onnxruntime-gpu 1.{wheel[1]} loads TensorRT {needed}, and {entry.image} has {entry.tensorrt}."
    return [Obstacle(Risk.CERTAIN, f"{text} Choose another image, or build ONNX Runtime from source.")]


def host_obstacles(environment: Environment) -> list[Obstacle]:
    """What is missing from this host. An image that is not NVIDIA's may bring the library itself."""
    loads_tensorrt = environment.family in ("tensorrt", "onnxruntime-tensorrt")
    if loads_tensorrt and (problem := jetson.dla_compiler_problem()):
        return [Obstacle(Risk.CERTAIN if image_entry(environment) else Risk.LARGE, problem)]
    return []
