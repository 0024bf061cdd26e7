import shutil

import pytest

from trtmatrix.launch.launcher import WORKER_FOLDER
from trtmatrix.runtime.builder_code import builder_code


@pytest.mark.parametrize(
    ("file", "addition", "kept"),
    [
        ("serve.py", "MORE = 1", True),
        ("backends/tftrt.py", "MORE = 1", True),
        ("backends/trt/context.py", "MORE = 1", True),
        ("backends/trt/builder/build.py", "# A remark.", True),
        ("backends/trt/builder/build.py", "MORE = 1", False),
        ("backends/trt/builder/weak_typing.py", "MORE = 1", False),
    ],
)
def test_engines_outlive_an_update_unless_their_builder_changed(tmp_path, file, addition, kept):
    updated = shutil.copytree(WORKER_FOLDER, tmp_path / "worker")
    (updated / file).write_text((updated / file).read_text() + addition)
    assert (builder_code("tensorrt", updated) == builder_code("tensorrt")) == kept
