"""The kernel times that a build starts from."""

from __future__ import annotations

from pathlib import Path

from ....backend import Job, UnavailableError
from ..library import failure, logged_errors, release, trt


def attach_timing_cache(config: trt.IBuilderConfig, job: Job) -> trt.ITimingCache | None:
    """The files are only read. The result must outlive the build, which adds to it."""
    given = job.options.get("timing_cache")
    if release.rtx and not given:
        return None
    with logged_errors() as errors:
        files = [given] if given else job.timing_caches
        caches = [config.create_timing_cache(Path(file).read_bytes()) for file in files]
        for cache in caches if given else [*caches, config.create_timing_cache(b"")]:
            if cache is not None and config.set_timing_cache(cache, ignore_mismatch=False):
                for other in caches:
                    if other is not None and other is not cache:
                        cache.combine(other, False)
                return cache
    raise UnavailableError(failure(f"{given} is no timing cache of this release and GPU", errors))
