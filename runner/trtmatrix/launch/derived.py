"""Derived images: a base image with the packages that it lacks layered on top."""

import contextlib
import re
from functools import partial
from pathlib import Path

from docker.errors import APIError, NotFound
from packaging.version import VERSION_PATTERN

from trtmatrix.config.settings import Backend
from trtmatrix.core.errors import UnavailableError
from trtmatrix.core.log import Progress
from trtmatrix.launch import needs, resolution
from trtmatrix.launch.contents import Contents, contents_of
from trtmatrix.launch.engine import Engine, explained
from trtmatrix.launch.layer import DOCKERFILE, LABEL, build_layer
from trtmatrix.launch.resolution import Target
from trtmatrix.launch.sandbox import Sandbox
from trtmatrix.store.cache import Cache, digest
from trtmatrix.store.flock import locked

REPOSITORY = "trtmatrix-derived"
# The runtimes whose release each backend puts under test, as prefixes of package and module names.
_UNDER_TEST: dict[Backend, tuple[str, ...]] = {
    "tensorrt": ("tensorrt",),
    "tensorrt-rtx": ("tensorrt",),
    "onnxruntime": ("onnxruntime", "tensorrt"),
    "tensorflow": ("tensorflow",),
    "tftrt": ("tensorflow", "tensorrt"),
}
# The glibc 2.x that uv can resolve for.
_GLIBC_MINORS = (17, 28, *range(31, 41))


def completed(base: str, sandbox: Sandbox, cache: Cache, progress: Progress) -> tuple[str, str]:
    """The ID of an image that has all that the environment needs, and the identity of its software."""
    packages, backend = sandbox.environment.packages, sandbox.environment.backend
    had = contents_of(base, sandbox, cache)
    if not packages and _serves(had, backend):
        return base, base
    target = _target(had, backend)
    _check_request(sandbox, target)
    find = partial(resolution.resolve, packages, backend, target)
    try:
        resolved = resolution.remembered(packages, [backend, target], find, cache, progress)
    except UnavailableError:
        if packages or "numpy" not in had.origins or "pycuda" not in had.versions:
            raise
        progress(f"cuda-python cannot be added to {sandbox.name}, so it is timed without CUDA graphs")
        return base, base
    if not resolved.pins:
        return base, base

    def install(folder: Path) -> None:
        progress(f"adding {resolution.summary(packages or resolved.pins)} to the image")
        resolved.install(packages, "--target", folder, *target.arguments)

    key = digest(base, resolved.identity, had.site_packages, DOCKERFILE.read_text())
    tag = f"{REPOSITORY}:{key}"
    scratch = cache.entry("derived", key, lambda _: None)
    with locked(scratch):
        try:
            image = str(sandbox.engine.client.images.get(tag).id)
        except NotFound:
            image = build_layer(sandbox.engine, base, tag, had.site_packages, install, scratch)
        try:
            _check_result(sandbox, had, contents_of(image, sandbox, cache))
        except UnavailableError:
            with contextlib.suppress(APIError):
                sandbox.engine.client.images.remove(tag)
            raise
    return image, f"{base}+{key[:12]}"


def remove_derived_images() -> list[str]:
    """The tags removed. An image that is in use stays, and so does one that the user built or tagged."""
    client, removed = Engine.find().client, []
    with explained("remove the derived images", {}):
        for image in client.images.list(filters={"label": LABEL}):
            for tag in (
                tag for tag in image.tags if re.fullmatch(rf"(.*/)?{REPOSITORY}:[0-9a-f]{{32}}", tag)
            ):
                with contextlib.suppress(APIError):
                    client.images.remove(tag)
                    removed.append(tag)
    return removed


def _serves(contents: Contents, backend: Backend) -> bool:
    return "numpy" in contents.origins and (contents.has_cuda_binding or not needs.drives_cuda(backend))


def _check_request(sandbox: Sandbox, target: Target) -> None:
    for wanted in resolution.named(sandbox.environment.packages):
        version = target.installed.get(wanted.name)
        kept = wanted.name in ("numpy", *target.untouchable)
        if kept and version and (wanted.url or not wanted.specifier.contains(version, prereleases=True)):
            raise _would_change(sandbox, f"{wanted.name} {version}")


def _check_result(sandbox: Sandbox, had: Contents, has: Contents) -> None:
    """A package of another name may bring the same module, as tensorrt-cu12 does."""
    backend = sandbox.environment.backend
    for module, origin in had.origins.items():
        if module.startswith(("numpy", *_UNDER_TEST[backend])) and has.origins.get(module) != origin:
            raise _would_change(sandbox, module)
    if not _serves(has, backend):
        raise UnavailableError(f"the Python of {sandbox.name} does not look in {had.site_packages}")


def _would_change(sandbox: Sandbox, what: str) -> UnavailableError:
    return UnavailableError(
        f"`packages:` would replace {what} in {sandbox.name}, and an image's release and NumPy are never "
        "changed. Choose another image, or drop `image:` to get a virtualenv."
    )


def _target(had: Contents, backend: Backend) -> Target:
    valid = re.compile(VERSION_PATTERN, re.VERBOSE | re.IGNORECASE)
    installed = {name: version for name, version in had.versions.items() if name and valid.fullmatch(version)}
    untouchable = [name for name in installed if name.startswith(_UNDER_TEST[backend])]
    if "numpy" in had.origins and "numpy" not in installed:
        untouchable.append("numpy")
    if had.glibc.startswith("2."):
        minor = max((known for known in _GLIBC_MINORS if known <= int(had.glibc.split(".")[1])), default=17)
        platform = f"{had.machine}-manylinux_2_{minor}"
    else:
        platform = f"{had.machine}-unknown-linux-musl"
    return Target(had.python, platform, installed, tuple(untouchable), had.cuda, had.has_cuda_binding)
