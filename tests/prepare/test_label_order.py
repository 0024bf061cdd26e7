import numpy as np
import pytest

from trtmatrix.core.errors import InputError
from trtmatrix.prepare.inputs.batching import Rows
from trtmatrix.prepare.inputs.labels import attach_labels

PICTURES = {"1.png": 1, "2.png": 1, "3.png": 1}
ONE_FILE = {"inputs.npz": 3}


@pytest.fixture
def read(tmp_path):
    def labels(files, text):
        (tmp_path / "labels.csv").write_text(text.replace(" ", "\n"))
        inputs = [Rows(name, count, None, {}) for name, count in files.items()]
        attach_labels(inputs, tmp_path / "labels.csv")
        return np.concatenate(
            [part for rows in inputs for part in rows.arrays["labels", ""].chunks()]
        ).tolist()

    return labels


@pytest.mark.parametrize(
    ("files", "text"),
    [
        (PICTURES, "id,label 3,9 1,7 2,8"),
        (PICTURES, ",label 0,7 1,8 2,9"),
        (PICTURES, "species,label cat,7 dog,8 owl,9"),
        (PICTURES, "label,class_name,file 9,1,3.png 7,2,1.png 8,3,2.png"),
        ({"a.npy": 2, "b.npy": 1}, "file,label b.npy,9 a.npy,7 a.npy,8"),
        (ONE_FILE, "file,label z.jpg,7 y.jpg,8 x.jpg,9"),
        (ONE_FILE, ",label 52,7 4,8 17,9"),
        ({f"item {n}.npz": 1 for n in range(3)}, "file,label z.jpg,7 y.jpg,8 x.jpg,9"),
    ],
)
def test_lines_find_their_rows(read, files, text):
    assert read(files, text) == [7, 8, 9]


@pytest.mark.parametrize(
    ("files", "text", "cause"),
    [
        (PICTURES, "file,label img_3.png,9 img_1.png,7 img_2.png,8", "'img_3.png'.*'1.png'"),
        (PICTURES, "c,9 a,7 b,8", "names such as 'c'"),
        (PICTURES, "image_id,answer c,9 a,7 b,8", "names such as 'c'"),
        (PICTURES, "id,label 1,7 2,8 4,9", "names such as '1'"),
        (PICTURES, "file,label ,9 ,7 ,8", "names such as ''"),
        (PICTURES, "file,label 1.png,7 2.png,8 4.png,9", "no label for 3.png"),
        (PICTURES, "file,label 1.png,7 2.png,8 3.png,9 3.png,1", "2 labels for 3.png"),
        ({"a/1.png": 1, "b/1.png": 1}, "file,label 1.png,7 1.png,8", "a name occurs twice"),
        (ONE_FILE, "index,label 2,9 0,7 1,8", "not in order"),
        (ONE_FILE, "id 1 2 3", "only the column 'id'"),
        (ONE_FILE, "label 7 8 1.000", "may be thousands"),
    ],
)
def test_what_might_be_misread_is_refused(read, files, text, cause):
    with pytest.raises(InputError, match=cause):
        read(files, text)
