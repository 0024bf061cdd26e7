"""A container engine, what kind it is, and what its errors mean."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

import docker
from docker.errors import APIError, DockerException
from requests import RequestException
from urllib3.exceptions import HTTPError

from trtmatrix.core.errors import UnavailableError
from trtmatrix.core.redaction import without_values
from trtmatrix.launch.docker_client import connect

ENGINE_ERRORS = (DockerException, RequestException, HTTPError)

REMOTE_DAEMON = (
    "The Docker daemon cannot see this host's files. It must run on this host: a remote daemon, one in a "
    "virtual machine, or a socket passed into a container does not work. Check DOCKER_HOST and "
    "`docker context ls`, or use --ray for other machines."
)
_TOOLKIT = (
    "Install the NVIDIA Container Toolkit, then run `sudo nvidia-ctk runtime configure --runtime=docker` and "
    "restart Docker; or list the GPU's devices under `docker: devices:`."
)
_CDI = "Write the GPU's CDI spec with `sudo nvidia-ctk cdi generate --output=/etc/cdi/nvidia.yaml`."
_NO_CGROUPS = (
    "Under rootless Docker, run `sudo nvidia-ctk config --set nvidia-container-cli.no-cgroups --in-place`."
)
_FIXES = {
    'device driver "cdi"': f"CDI is off in this Docker; it is on by default from 28.3. {_CDI}",
    "unresolvable cdi devices": _CDI,
    "could not select device driver": _TOOLKIT,
    "failed to discover gpu vendor": _TOOLKIT,
    "unknown runtime": _TOOLKIT,
    "invalid runtime name": _TOOLKIT,
    "unsatisfied condition": "The image needs a newer NVIDIA driver than this host has.",
    "bpf_prog_query(bpf_cgroup_device) failed": _NO_CGROUPS,
    "devices.allow: permission denied": _NO_CGROUPS,
    "nvidia-container-cli": "Check the NVIDIA driver with `nvidia-smi`.",
    "bind source path does not exist": REMOTE_DAEMON,
    "mounts denied": REMOTE_DAEMON,
    "executable file": "The image needs `python3` on its PATH.",
    "custom device": "Check `docker: devices:`.",
    "no space left on device": "Free some space on Docker's disk (`docker system df`).",
}


@dataclass(frozen=True)
class Engine:
    client: docker.DockerClient
    podman: str | None
    """Its version, if the engine is Podman."""
    security: frozenset[str]
    """Such as rootless, userns and selinux."""
    runtimes: frozenset[str]
    cdi_devices: frozenset[str]

    @classmethod
    def find(cls) -> Engine:
        client = connect()
        with explained("ask Docker about itself", {}):
            info, version = client.info(), client.version()
        podman = any("Podman" in component["Name"] for component in version.get("Components") or ())
        options = list(info.get("SecurityOptions") or ())
        if info.get("Rootless"):  # Older Podman says it only here.
            options.append("rootless")
        return cls(
            client,
            version["Version"] if podman else None,
            frozenset(option.partition(",")[0].removeprefix("name=") for option in options),
            frozenset(info.get("Runtimes") or ()),
            frozenset(device["ID"] for device in info.get("DiscoveredDevices") or ()),
        )

    @property
    def rootless(self) -> bool:
        return "rootless" in self.security


def reason_of(error: Exception) -> str:
    if isinstance(error, APIError):
        return str(error.explanation)
    return str(error) if isinstance(error, DockerException) else "the Docker daemon stopped answering"


@contextmanager
def explained(doing: str, env: Mapping[str, str]) -> Iterator[None]:
    """Turns the engine's errors into ones that name the fix, and hide the values of `env`."""
    try:
        yield
    except ENGINE_ERRORS as error:
        reason = reason_of(error)
        fix = next((fix for symptom, fix in _FIXES.items() if symptom in reason.lower()), "")
        raise UnavailableError(f"could not {doing}: {without_values(reason, env)}\n{fix}".strip()) from None
