"""Pulls an image, unless it is here already."""

import time
from typing import Any

from docker.errors import DockerException, ImageNotFound, NotFound
from docker.models.images import Image

from trtmatrix.core.errors import UnavailableError
from trtmatrix.core.log import Progress
from trtmatrix.core.redaction import without_credentials
from trtmatrix.launch.catalogue import REGISTRY
from trtmatrix.launch.disk import disk_obstacles
from trtmatrix.launch.engine import ENGINE_ERRORS, Engine, reason_of

_PAUSES_S = (1, 3, 9)
_LOGIN = "Check the name, or sign in with `docker login` (for NGC the user is $oauthtoken)."
# Trying again cures none of these.
_FINAL = {
    "no matching manifest": "It is not built for this host's architecture.",
    "manifest unknown": "Check the tag.",
    "not found": "Check the name and the tag.",
    "denied": _LOGIN,
    "unauthorized": _LOGIN,
    "no basic auth credentials": _LOGIN,
    "no space left on device": "Free some space on Docker's disk (`docker system df`).",
    "no such host": "The registry cannot be reached. On an offline host, use `docker load`.",
}


def ensure_image(engine: Engine, name: str, progress: Progress) -> Image:
    try:
        return engine.client.images.get(name)
    except ImageNotFound, NotFound:
        for obstacle in disk_obstacles(images=1) if name.startswith(REGISTRY) else ():
            progress(f"warning: {obstacle.text}")
    for pause in (*_PAUSES_S, None):
        try:
            _pull(engine, name, progress)
            return engine.client.images.get(name)
        except ENGINE_ERRORS as error:
            reason = without_credentials(reason_of(error))
        fix = next((fix for symptom, fix in _FINAL.items() if symptom in reason.lower()), None)
        if fix or pause is None:
            break
        progress(f"the pull broke, trying again: {reason}")  # The layers that arrived are kept.
        time.sleep(pause)
    raise UnavailableError(f"could not pull {name}: {reason}\n{fix or 'Check the network, and run again.'}")


def _pull(engine: Engine, name: str, progress: Progress) -> None:
    """The SDK sends the login that `docker login` stored for the image's registry."""
    layers: dict[str, tuple[int, int]] = {}
    progress(shown := "pulling")
    for event in engine.client.api.pull(name, stream=True, decode=True):
        # Docker has deprecated the plain field.
        if error := (event.get("errorDetail") or {}).get("message") or event.get("error"):
            raise DockerException(error)
        _note(event, layers)
        if total := sum(size for _, size in layers.values()):
            size = f"{total / 1e9:.1f} GB" if total >= 1e9 else f"{total / 1e6:.0f} MB"
            line = f"pulling, {100 * sum(done for done, _ in layers.values()) // total}% of {size}"
            if line != shown:
                progress(shown := line)


def _note(event: dict[str, Any], layers: dict[str, tuple[int, int]]) -> None:
    layer, detail = event.get("id", ""), event.get("progressDetail") or {}
    if event.get("status") == "Downloading" and detail.get("total", 0) > 0:
        layers[layer] = detail.get("current", 0), detail["total"]
    elif event.get("status") == "Download complete" and layer in layers:
        layers[layer] = layers[layer][1], layers[layer][1]
