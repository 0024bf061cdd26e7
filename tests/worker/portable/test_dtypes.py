import numpy as np
import pytest

from tests.worker.portable import worker

ElementType = worker("backends.trt.dtypes").ElementType
LAYOUTS = worker("backends.trt.layouts").LAYOUTS


def through(name, array):
    element = ElementType("x", name)
    return element.decode(element.encode(array), array.shape)


def test_int64_narrows_when_its_values_fit():
    narrowed = through("INT32", np.array([[-(2**31), 2**31 - 1]], np.int64))
    assert (narrowed.dtype, narrowed.tolist()) == (np.int32, [[-(2**31), 2**31 - 1]])


def test_int64_never_narrows_silently():
    with pytest.raises(ValueError, match="input x as int32, which cannot hold its value 2147483648"):
        through("INT32", np.array([1, 2**31], np.int64))


@pytest.mark.parametrize("name", ["FLOAT", "HALF", "BF16", "INT8", "UINT8", "INT32", "INT64", "BOOL"])
@pytest.mark.parametrize("array", [np.array(1), np.zeros((2, 0, 3)), np.array([[0, 1, 1], [0, 0, 1]]).T])
def test_scalars_empty_and_strided_arrays_survive(name, array):
    result = through(name, array)
    assert (result.shape, result.tolist()) == (array.shape, array.tolist())


def test_bf16_rounds_to_nearest_even():
    given = np.array([1 + 2**-8, 1 + 3 * 2**-8, 1 + 2**-8 + 2**-20, -np.inf, 3.4e38], np.float32)
    assert through("BF16", given).tolist() == [1, 1 + 2**-6, 1 + 2**-7, -np.inf, np.inf]


def test_bf16_keeps_every_nan_a_nan():
    nans = np.array([0x7F800001, 0xFFFFFFFF], np.uint32).view(np.float32)
    assert np.isnan(through("BF16", nans)).all()


def test_bf16_takes_opaque_bytes_as_they_are():
    assert through("BF16", np.array([0x3F80, 0xC000], np.uint16).view("V2")).tolist() == [1, -2]


def test_bf16_poison_is_float32_poison():
    element = ElementType("y", "BF16")
    assert element.decode(np.full(2, element.poison, np.uint8), (1,)).tobytes() == b"\xff" * 4


def test_a_type_without_an_array_form_is_unsupported():
    with pytest.raises(worker("backend").UnsupportedError, match="y is FP8"):
        ElementType("y", "FP8")


def test_layouts_are_nvidias():
    array = np.arange(2 * 5 * 3 * 4).reshape(2, 5, 3, 4)
    assert (
        LAYOUTS["CHW4"].pack(array)[1, 1, 2, 3, 0]
        == LAYOUTS["HWC8"].pack(array)[1, 2, 3, 0, 4]
        == array[1, 4, 2, 3]
    )
    for layout in filter(None, LAYOUTS.values()):
        stored = layout.pack(array).ravel().reshape(layout.stored_shape(array.shape))
        assert (layout.unpack(stored, array.shape) == array).all()
