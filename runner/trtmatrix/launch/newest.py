"""Lets `tensorrt: latest` follow NGC's monthly tags beyond the last one in the catalogue."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date

from trtmatrix.config.settings import Environment
from trtmatrix.core.errors import UnavailableError
from trtmatrix.launch import catalogue, jetson
from trtmatrix.launch.docker_client import connect
from trtmatrix.launch.engine import ENGINE_ERRORS

_MONTHLY = re.compile(r"(.*:)(\d\d)\.(\d\d)(-.*)")
_MOST_MONTHS = 6


def follow_newest(environment: Environment) -> Environment:
    """With a newer image, if one is out. Not on a Jetson, or a host that the catalogue holds back."""
    if environment.tensorrt == "latest" and environment.backend == "tensorrt" and not jetson.is_tegra():
        with suppress(UnavailableError):
            known = catalogue.image_for(environment)
            if known == catalogue.offered(environment.backend)[-1].image and (
                image := newest_after(known, date.today())
            ):
                return environment.model_copy(update={"tensorrt": None, "image": image})
    return environment


def newest_after(image: str, today: date) -> str | None:
    """The engine asks the registry, with the user's login and mirrors. Offline, a pulled image counts."""
    images = connect().images
    for later in _later_months(image, today):
        for find in (images.get, images.get_registry_data):
            with suppress(*ENGINE_ERRORS):
                find(later)
                return later
    return None


def _later_months(image: str, today: date) -> Iterator[str]:
    if match := _MONTHLY.fullmatch(image):
        repository, year, month, kind = match.groups()
        now = today.year % 100 * 12 + today.month - 1
        for months in range(now, max(int(year) * 12 + int(month) - 1, now - _MOST_MONTHS), -1):
            yield f"{repository}{months // 12:02}.{months % 12 + 1:02}{kind}"
