"""Identifies a job by what its build reads, wherever in the cache that lies."""

from dataclasses import asdict
from pathlib import Path

from trtmatrix.graph.staged import model_files
from trtmatrix.store.cache import content_digest, digest
from trtmatrix.worker import tensors
from trtmatrix.worker.backend import Job

_MOST_SHAPE_VALUES = 64  # TensorRT's limit for a tensor whose values are a shape.


def job_content(job: Job, backend: str) -> str:
    model = Path(job.model)
    runs_sample = job.prebuilt or backend not in ("tensorrt", "tensorrt-rtx")
    content = asdict(job) | {
        "model": {str(file.relative_to(model.parent)): content_digest(file) for file in model_files(model)},
        "sample": job.sample and (content_digest if runs_sample else _shapes_in)(Path(job.sample)),
        "calibration": [content_digest(Path(folder)) for folder in job.calibration],
    }
    return digest({name: value for name, value in content.items() if value})


def _shapes_in(sample: Path) -> str:
    """All that TensorRT's builder takes from a sample: each input's shape, and values that may be one."""
    return digest(
        {
            name: (array.shape, array.tolist() if array.size <= _MOST_SHAPE_VALUES else None)
            for name, array in tensors.mapped(sample).items()
        }
    )
