import numpy as np
import pytest
import tifffile
from PIL import ExifTags, Image

from tests.prepare.models import dataset, first_batch, write_model
from trtmatrix.config.settings import Images
from trtmatrix.core.errors import InputError
from trtmatrix.prepare.inputs.pictures import list_pictures

PIXELS = np.random.default_rng(0).integers(0, 256, (4, 6, 3), np.uint8)


@pytest.fixture
def load(cache, tmp_path):
    def staged(kind, **how):
        path = write_model(tmp_path / "m.onnx", f"g ({kind} x) => ({kind} y) {{ y = Identity(x) }}")
        return first_batch(dataset(cache, path, inputs=Images(images=tmp_path, **how)))["x"][0]

    return staged


def test_layout_and_preprocessing(load, tmp_path):
    Image.fromarray(PIXELS).save(tmp_path / "a.PNG")
    np.testing.assert_array_equal(load("uint8[1,4,6,3]"), PIXELS)
    np.testing.assert_array_equal(load("uint8[N,H,W,3]"), PIXELS)
    found = load("float[N,3,4,4]", resize=4, channels="bgr", mean=(0.1, 0.2, 0.3), std=(0.5,))
    right = (PIXELS[:, 1:5, ::-1] / 255 - [0.1, 0.2, 0.3]) / 0.5
    np.testing.assert_allclose(found, right.transpose(2, 0, 1), atol=1e-6)


def test_exif_rotation_and_alpha(load, tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.rot90(PIXELS)).convert("RGBA").save(tmp_path / "a.png", exif=exif)
    np.testing.assert_array_equal(load("uint8[1,H,W,3]"), PIXELS)


def test_sixteen_bit_grey(load, tmp_path):
    Image.fromarray(PIXELS[..., 0].astype(np.uint16) * 257).save(tmp_path / "a.png")
    np.testing.assert_array_equal(load("uint8[1,1,4,6]"), [PIXELS[..., 0]])
    np.testing.assert_array_equal(load("uint8[1,3,4,6]"), [PIXELS[..., 0]] * 3)


def test_sixteen_bits_keep_their_fine_steps_for_a_float_input(load, tmp_path):
    values = PIXELS[..., 0].astype(np.uint16) * 16 + 1
    Image.fromarray(values).save(tmp_path / "a.tif")
    np.testing.assert_allclose(load("float[1,3,4,6]"), [values / 65535] * 3, rtol=1e-5)
    tifffile.imwrite(tmp_path / "a.tif", 65535 - values, photometric="miniswhite", byteorder="<")
    np.testing.assert_allclose(load("float[1,1,4,6]"), [values / 65535], rtol=1e-5)


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("cmyk.tif", lambda file: Image.fromarray(PIXELS).convert("CMYK").save(file)),
        ("palette.png", lambda file: Image.fromarray(PIXELS).quantize(24).save(file, transparency=b"\0\7")),
        ("alpha.png", lambda file: Image.fromarray(np.dstack([PIXELS, PIXELS[..., 0]])).save(file)),
        ("deep.tif", lambda file: tifffile.imwrite(file, PIXELS.astype("u2") * 257, photometric="rgb")),
    ],
)
def test_other_modes_give_the_same_pixels(load, tmp_path, name, save):
    save(tmp_path / name)
    np.testing.assert_array_equal(load("uint8[1,4,6,3]"), PIXELS)


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (PIXELS[..., 0].astype("f4") / 255, "floats, signed or of 32 bits"),
        *((PIXELS[..., 0].astype(kind), "floats, signed or of 32 bits") for kind in ("i4", "u4", "i2", "i1")),
        (PIXELS[..., 0].astype("u2"), "no value above 255"),
        (PIXELS.astype("u2"), "no value above 255"),
        (np.dstack([PIXELS * 0, PIXELS[..., 0]]), "in its alpha"),
    ],
)
def test_pictures_that_would_be_black_or_wrong_are_refused(load, tmp_path, values, cause):
    tifffile.imwrite(tmp_path / "a.tif", values, photometric="rgb" if values.ndim == 3 else "minisblack")
    with pytest.raises(InputError, match=rf"a\.tif .*{cause}"):
        load("float[1,3,4,6]")


def test_missing_and_broken_pictures(load, tmp_path):
    with pytest.raises(InputError, match="has no pictures"):
        load("float[1,3,4,4]")
    (tmp_path / "a.jpg").write_text("<html>")
    with pytest.raises(InputError, match=r"a\.jpg cannot be read"):
        load("float[1,3,4,4]")


def test_linked_folders_count_and_loops_do_not(tmp_path):
    for name in "set/album.png/10.jfif", "set/album.png/2.jpg", "elsewhere/a.png", "set/.trash/a.png":
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "set/linked").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "elsewhere/back").symlink_to(tmp_path / "set")
    assert list(list_pictures(tmp_path / "set")) == ["album.png/2.jpg", "album.png/10.jfif", "linked/a.png"]


def test_a_folder_that_cannot_be_read_is_not_passed_over(tmp_path, monkeypatch):
    (tmp_path / "closed").mkdir()
    monkeypatch.setattr("os.access", lambda path, mode: path.name != "closed")  # Root may read anything.
    with pytest.raises(InputError, match="closed is not readable"):
        list_pictures(tmp_path)
