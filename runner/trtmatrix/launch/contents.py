"""What an image has. One short container finds out, once for each image."""

from pathlib import Path

from pydantic import BaseModel

from trtmatrix.core.errors import UnavailableError
from trtmatrix.launch import fingerprint
from trtmatrix.launch.binds import binds
from trtmatrix.launch.engine import REMOTE_DAEMON
from trtmatrix.launch.gpu_access import NO_GPU
from trtmatrix.launch.launcher import Mounts
from trtmatrix.launch.needs import check_python
from trtmatrix.launch.sandbox import Sandbox
from trtmatrix.store.cache import Cache

_ANSWERS_WITHIN_S = 120
_FILE = "contents.json"


class Contents(BaseModel):
    python: str
    machine: str
    glibc: str
    site_packages: str
    versions: dict[str, str]
    origins: dict[str, str]
    """Where NumPy and each runtime would be imported from."""
    has_cuda_binding: bool
    cuda: int | None


def contents_of(image: str, sandbox: Sandbox, cache: Cache) -> Contents:
    environment = sandbox.environment
    inventory = Path(__file__).with_name("inventory.py").read_text()

    def make(folder: Path) -> None:
        mounts = binds(Mounts((), folder), cache.root)
        process = sandbox.run(image, ["-c", inventory, str(folder / _FILE)], mounts, NO_GPU)
        try:
            process.wait(_ANSWERS_WITHIN_S)
            cause = process.exit_cause() or "it did not end"
        finally:
            process.stop()
        if not (folder / _FILE).exists():
            raise UnavailableError(
                f"could not run Python in {sandbox.name}: {cause}\n"
                "The image needs `python3` on its PATH, built for this architecture, "
                f"and an entrypoint that runs its arguments.{_unless_remote(sandbox)}"
            )

    mounted = fingerprint.of_volumes(environment)
    key = [image, inventory, environment.env, environment.docker.volumes, mounted]
    contents = Contents.model_validate_json((cache.entry("images", key, make) / _FILE).read_bytes())
    check_python(contents.python, sandbox.name)
    return contents


def _unless_remote(sandbox: Sandbox) -> str:
    on_a_socket = sandbox.engine.client.api.base_url == "http+docker://localhost"
    return "" if on_a_socket else f"\nOr: {REMOTE_DAEMON}"
