import pytest

from trtmatrix.commands.starter import batch_shapes
from trtmatrix.graph.staged import TensorSpec


@pytest.mark.parametrize(
    ("shapes", "batched"),
    [
        ([("batch", "length"), ("batch", "length")], True),
        ([("unk__12", 8), (None, 8), (3,)], True),
        ([("num_images", 3, "dynamic", "dynamic")], True),
        ([("chunk_len", "batch", 8)], False),
        ([("num_nodes", 8)], False),
        ([("batch", 8), (2, "batch", 4)], False),
        ([("N", 8), (2, "edges")], False),
        ([("N", 8), ("N", "N")], False),
        ([("batch", 3, 8, 8), ("rois", 4)], False),
        ([("queries", 8), ("documents", 8)], False),
    ],
)
def test_a_first_matrix_names_batch_sizes_only_where_data_can_be_cut_into_rows(shapes, batched):
    inputs = [TensorSpec(f"x{number}", "float32", shape) for number, shape in enumerate(shapes)]
    assert bool(batch_shapes(inputs)) == batched
