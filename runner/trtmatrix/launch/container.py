"""Runs an environment in a container."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from docker.types import Mount

from trtmatrix.config.settings import Environment
from trtmatrix.core.log import Progress
from trtmatrix.launch import fingerprint
from trtmatrix.launch.binds import binds
from trtmatrix.launch.catalogue import image_for
from trtmatrix.launch.derived import completed
from trtmatrix.launch.engine import Engine, explained
from trtmatrix.launch.gpu_access import GpuAccess, gpu_access
from trtmatrix.launch.host import gpu_of
from trtmatrix.launch.launcher import Launcher, Mounts, Process
from trtmatrix.launch.pull import ensure_image
from trtmatrix.launch.sandbox import Sandbox, remove_abandoned
from trtmatrix.store.cache import Cache, digest

_BYTECODE = "/.trtmatrix-bytecode"


@dataclass(frozen=True)
class ContainerLauncher:
    identity: str
    image: str
    """An ID, so that a tag that moves during the run changes nothing."""
    sandbox: Sandbox = field(repr=False)
    gpu: GpuAccess
    plugins: tuple[Path, ...]
    cache: Cache

    def start(self, arguments: Sequence[str], mounts: Mounts) -> Process:
        visible = binds(replace(mounts, read_only=(*mounts.read_only, *self.plugins)), self.cache.root)
        # Workers can write neither to the image nor beside their own code, so each would compile it all anew.
        bytecode = self.cache.entry("bytecode", self.image, lambda _: None)
        visible.append(Mount(_BYTECODE, str(bytecode), type="bind"))
        variables = {"PYTHONPYCACHEPREFIX": _BYTECODE, "PYTHONDONTWRITEBYTECODE": "", **self.gpu.variables}
        return self.sandbox.run(self.image, arguments, visible, replace(self.gpu, variables=variables))


def provision_container(environment: Environment, cache: Cache, progress: Progress) -> Launcher:
    name, engine = image_for(environment), Engine.find()
    gpu = gpu_access(environment, gpu_of(environment), engine)
    sandbox = Sandbox(engine, environment, name)
    with explained(f"set up {name}", environment.env):
        remove_abandoned(engine)
        base = ensure_image(engine, name, progress)
        image, identity = completed(str(base.id), sandbox, cache, progress)
    # A plugin that is not a file of this host is looked for in the image.
    plugins = tuple(
        path for path in map(Path, environment.build.plugins) if path.is_absolute() and path.is_file()
    )
    if plugins or environment.docker.volumes:
        mounted = fingerprint.of_search_path(map(str, plugins)), fingerprint.of_volumes(environment)
        identity += f"+{digest(mounted)[:12]}"
    return ContainerLauncher(identity, image, sandbox, gpu, plugins, cache)
