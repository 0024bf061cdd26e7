import subprocess
from pathlib import Path

import pytest

from trtmatrix.launch.provision import provision
from trtmatrix.prepare.tensorflow import TENSORFLOW_REFERENCE
from trtmatrix.store.cache import content_digest

SCRIPTS = [
    [Path(__file__).with_name("make_models.py"), "."],
    [Path(__file__).parents[3] / "examples/tensorflow/make_allconv.py"],
]


@pytest.fixture(scope="session")
def models(shared_cache):
    """The folder of the models that the scripts make."""

    def make(folder):
        python = provision(TENSORFLOW_REFERENCE, shared_cache, lambda _: None).python
        for script in SCRIPTS:
            subprocess.run([python, *script], cwd=folder, check=True)

    key = [TENSORFLOW_REFERENCE.packages, *(content_digest(script[0]) for script in SCRIPTS)]
    return shared_cache.entry("test-models", key, make)
