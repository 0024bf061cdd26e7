import os

import pytest

from tests.launch.helpers import evaluate, ready
from trtmatrix.core.errors import UnavailableError
from trtmatrix.launch.derived import REPOSITORY
from trtmatrix.launch.layer import LABEL

pytestmark = pytest.mark.docker


def versions(launcher, work, *modules):
    return evaluate(launcher, f"[load(module).__version__ for module in {modules}]", work)


def test_what_is_lacking_is_added_once_for_the_images_own_cuda(index, make_image, cache, work):
    for release in ("11.8.0", "12.9.0", "13.0.0"):
        index.publish("cuda-python", release, module="cuda/bindings")
    image = make_image("ENV CUDA_VERSION=11.8.0.065", tensorrt="8.5.3")
    settings = {"backend": "tensorrt", "image": image, "docker": {"gpus": "none"}}
    umask = os.umask(0o077)
    try:
        launcher = ready(cache, **settings)
    finally:
        os.umask(umask)
    assert versions(launcher, work, "tensorrt", "numpy", "cuda.bindings") == ["8.5.3", "2.2.0", "11.8.0"]
    assert evaluate(launcher, "os.stat(load('numpy').__file__).st_mode & 0o777", work) == 0o644
    index.close()
    lines = []
    assert ready(cache, lines.append, **settings).image == launcher.image
    assert not lines


def test_packages_leave_the_release_and_its_numpy_alone(index, make_image, cache, work):
    for name in ("onnxruntime", "kept", "too-old"):
        index.publish(name, "1.0")
        index.publish(name, "30.0")
    index.publish("extra", "1.0", requires=["numpy", "onnxruntime>=30", "kept", "too-old>1"])
    image = make_image(numpy="1.26.4", onnxruntime="1.20.0+nv", kept="1.0", too_old="1.0")
    launcher = ready(cache, image=image, packages=["extra"])
    seen = versions(launcher, work, "extra", "numpy", "onnxruntime", "kept", "too_old")
    assert seen == ["1.0", "1.26.4", "1.20.0+nv", "1.0", "30.0"]


@pytest.mark.parametrize(
    ("package", "message"),
    [
        ("onnxruntime==1.21.0", r"would replace onnxruntime 1\.20\.0"),
        ("numpy>=2", r"would replace numpy 1\.26\.4"),
        ("onnxruntime-gpu", "would replace onnxruntime in"),
        ("needs-numpy-2", r"numpy==1\.26\.4"),
    ],
)
def test_a_change_of_release_or_numpy_is_refused(index, make_image, client, cache, package, message):
    index.publish("onnxruntime", "1.21.0")
    index.publish("onnxruntime-gpu", "1.21.0", module="onnxruntime")
    index.publish("needs-numpy-2", "1.0", requires=["numpy>=2"])
    image = make_image(numpy="1.26.4", onnxruntime="1.20.0")
    with pytest.raises(UnavailableError, match=message):
        ready(cache, image=image, packages=[package])
    assert not client.images.list(REPOSITORY, filters={"label": f"{LABEL}={client.images.get(image).id}"})


def test_a_removed_image_is_built_again_with_the_same_identity(index, make_image, client, cache, work):
    image = make_image()
    first = ready(cache, image=image)
    client.images.remove(first.image)
    second = ready(cache, image=image)
    assert second.identity == first.identity
    assert versions(second, work, "numpy") == ["2.2.0"]


def test_pycuda_gets_cuda_python_beside_it_but_will_do_offline(index, make_image, cache, work):
    index.publish("cuda-python", "12.9.0", module="cuda/bindings")
    settings = {"backend": "tensorrt", "docker": {"gpus": "none"}}
    has = {"tensorrt": "8.6.1", "pycuda": "2024.1"}
    launcher = ready(cache, image=make_image(numpy="1.26.4", **has), **settings)
    assert versions(launcher, work, "cuda.bindings") == ["12.9.0"]
    index.close()
    launcher = ready(cache, image=make_image(numpy="1.24.0", **has), **settings)
    assert versions(launcher, work, "pycuda") == ["2024.1"]
