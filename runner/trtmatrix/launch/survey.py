"""What each environment needs from this host, found without pulling, installing or starting anything."""

import re
import shutil
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from trtmatrix.config.settings import Environment, Settings
from trtmatrix.core.errors import UnavailableError
from trtmatrix.launch import catalogue, disk, host, jetson, preflight
from trtmatrix.launch.catalogue import Obstacle, Risk

if TYPE_CHECKING:
    from trtmatrix.launch.engine import Engine

_CDI_FOLDERS = (Path("/etc/cdi"), Path("/var/run/cdi"))


@dataclass
class Outlook:
    skipped: str | None = None
    """Why, for an optional one that this host cannot run."""
    has_hardware: bool = True
    pull: str | None = None
    """Its image, unless that is known to be here."""
    obstacles: list[Obstacle] = field(default_factory=list)

    @property
    def blocked(self) -> bool:
        return any(obstacle.risk is Risk.CERTAIN for obstacle in self.obstacles)

    @property
    def runs(self) -> bool:
        return not (self.skipped or self.blocked)

    def __str__(self) -> str:
        if self.skipped:
            return "skipped" if self.has_hardware else "skipped (no NVIDIA hardware)"
        return "cannot run" if self.blocked else "runs"

    def block(self, problem: object) -> None:
        if problem:
            self.obstacles.append(Obstacle(Risk.CERTAIN, str(problem)))


class Survey:
    """Asks the host and the container engine each question once."""

    def __init__(self) -> None:
        self.has_hardware = host.has_nvidia_hardware()
        self._outlooks: dict[str, Outlook] = {}

    def outlook(self, settings: Settings, name: str) -> Outlook:
        if reason := settings.skipped.get(name):
            return Outlook(reason, self.has_hardware)
        environment = settings.environments[name]
        key = environment.model_dump_json()
        if key not in self._outlooks:
            self._outlooks[key] = self._look(environment)
        return self._outlooks[key]

    def disk(self, outlooks: list[Outlook]) -> list[Obstacle]:
        """Whether the NGC images of the environments that will run fit together."""
        images = {o.pull for o in outlooks if o.runs and o.pull and o.pull.startswith(catalogue.REGISTRY)}
        return disk.disk_obstacles(len(images)) if images else []

    def gpu_problem(self) -> str | None:
        if not self.has_hardware:
            return "This host has no NVIDIA GPU. Only CPU environments run here; mark the others `optional`."
        if host.gpus():
            return None
        reason = host.driver_problem() or "it finds no GPU"
        fix = (
            "Reboot to finish its upgrade" if "mismatch" in reason else "Install it, then check `nvidia-smi`"
        )
        return f"This host has NVIDIA hardware, but the driver does not work ({reason}). {fix}."

    def container_gpu_problem(self) -> str | None:
        """Why containers cannot get a GPU."""
        if isinstance(self.engine, UnavailableError):
            return str(self.engine)
        if "nvidia" in self.engine.runtimes:
            return None
        cdi = self.engine.cdi_devices or any(any(folder.glob("*nvidia*")) for folder in _CDI_FOLDERS)
        if not jetson.is_tegra() and (cdi or shutil.which("nvidia-container-runtime-hook")):
            return None
        return (
            "Containers cannot reach a GPU without the NVIDIA Container Toolkit. Install it, run "
            "`sudo nvidia-ctk runtime configure --runtime=docker` and restart Docker."
        )

    @cached_property
    def engine(self) -> Engine | UnavailableError:
        from trtmatrix.launch.engine import Engine  # Slow to import.

        try:
            return Engine.find()
        except UnavailableError as error:
            return error

    def lack(self, environment: Environment) -> str | None:
        """The driver, engine or toolkit that it needs and this host does not have."""
        if environment.on_gpu and (problem := self.gpu_problem()):
            return problem
        if not (environment.image or environment.tensorrt):
            return None
        if environment.on_gpu and environment.docker.gpus != "none" and not environment.docker.devices:
            return self.container_gpu_problem()
        return str(self.engine) if isinstance(self.engine, UnavailableError) else None

    def _look(self, environment: Environment) -> Outlook:
        outlook = Outlook()
        outlook.block(self.lack(environment))
        try:
            if environment.on_gpu and host.gpus() and not host.gpu_of(environment):
                outlook.block("CUDA_VISIBLE_DEVICES hides every GPU. Unset it, or name a GPU in it.")
            outlook.obstacles += preflight.release_obstacles(environment)
            outlook.obstacles += preflight.host_obstacles(environment)
            if environment.image or environment.tensorrt:
                image = catalogue.image_for(environment)
                outlook.pull = None if self._has(image) else image
        except UnavailableError as error:
            outlook.block(error)
        python = environment.python
        if python and not re.fullmatch(r"[\d.]+", python) and not shutil.which(python):
            outlook.block(f"{python} is not an executable on this host. Correct `python:`.")
        return outlook

    def _has(self, image: str) -> bool:
        if not isinstance(self.engine, UnavailableError):
            with suppress(OSError):  # The SDK's API errors are OSErrors.
                return bool(self.engine.client.images.get(image))
        return False
