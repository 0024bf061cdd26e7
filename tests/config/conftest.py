import pytest

from trtmatrix.config.loading import load_settings
from trtmatrix.core.errors import InputError


@pytest.fixture
def load(tmp_path):
    """Loads text or bytes as a matrix.yaml that lies beside a few empty files."""
    for name in ("m.onnx", "in.npz", "code.py"):
        (tmp_path / name).touch()

    def load(content):
        file = tmp_path / "matrix.yaml"
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        return load_settings(file)

    return load


@pytest.fixture
def problems(load, tmp_path):
    """The messages for a bad file, each from its line number on."""

    def problems(content):
        with pytest.raises(InputError) as raised:
            load(content)
        prefix = f"{tmp_path / 'matrix.yaml'}:"
        assert all(problem.startswith(prefix) for problem in raised.value.problems)
        return [problem.removeprefix(prefix) for problem in raised.value.problems]

    return problems
