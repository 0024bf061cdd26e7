import pytest

from trtmatrix.config.releases import is_too_old_image
from trtmatrix.config.settings import Environment
from trtmatrix.core.errors import InputError, UnavailableError
from trtmatrix.launch import container, newest, preflight
from trtmatrix.launch.catalogue import REGISTRY, entries, image_for, tags_between
from trtmatrix.launch.provision import provision

pytestmark = pytest.mark.usefixtures("files")

THOR = 264


def ngc(month):
    return f"{REGISTRY}tensorrt:{month}-py3"


def check(image, **settings):
    return preflight.check(Environment(image=image, **settings))


@pytest.mark.parametrize(
    ("release", "gpu", "month"),
    [
        ("10.1", {}, "24.06"),
        ("10.13", {}, "25.10"),
        ("8", {}, "24.04"),
        ("8.2", {"capability": (7, 5)}, "22.06"),
        ("10", {}, "26.05"),
        ("latest", {}, "26.10"),
        ("latest", {"driver": "570.86"}, "25.06"),
        ("10", {"capability": (7, 0)}, "24.09"),
        ("8.6", {"driver": "535.1"}, "23.10"),
        ("11", {"driver": "535.1"}, "26.10"),
    ],
)
def test_a_release_stands_for_the_image_that_suits_the_gpu(with_gpus, release, gpu, month):
    with_gpus(**gpu)
    assert image_for(Environment(tensorrt=release)) == ngc(month)


@pytest.mark.parametrize(
    ("l4t", "backend", "release", "image"),
    [
        (None, "tftrt", "8.6", "tensorflow:24.04-tf2-py3"),
        ((35, "4.1"), "tensorrt", "latest", "l4t-jetpack:r35.4.1"),
        ((36, "4.3"), "tensorrt", "10.3", "l4t-jetpack:r36.4.0"),
        ((36, "4.3"), "tensorrt", "10.11", "tensorrt:25.09-py3-igpu"),
        ((36, "4.3"), "tensorflow", "latest", "tensorflow:25.02-tf2-py3-igpu"),
        ((38, "2.0", THOR), "tensorrt", "10.14", "tensorrt:26.01-py3"),
        ((39, "2.0"), "tensorrt", "10", "tensorrt:26.05-py3"),
    ],
)
def test_the_image_follows_the_backend_and_the_jetson_line(as_jetson, l4t, backend, release, image):
    if l4t:
        as_jetson(*l4t)
    assert image_for(Environment(backend=backend, tensorrt=release)) == REGISTRY + image


def test_a_release_with_no_image_here_lists_the_others(as_jetson):
    as_jetson(35, "4.1")
    with pytest.raises(
        UnavailableError, match=r"L4T 35.4.1. Remove this .*\(8.5\), or give it an `image:` in"
    ):
        image_for(Environment(tensorrt="11"))


def test_an_orin_takes_no_server_image_without_its_kernels(as_jetson):
    as_jetson(39, "2.0")
    with pytest.raises(UnavailableError, match=r"known release \(10.16\)"):
        image_for(Environment(tensorrt="10.13"))
    with pytest.raises(UnavailableError, match="no kernels for an Orin"):
        check(ngc("26.02"))


@pytest.mark.parametrize(("revision", "warnings"), [("3.0", 1), ("4.3", 0), ("5.0", 0)])
def test_tensorrt_10_is_not_made_for_jetpack_6_0(as_jetson, revision, warnings):
    as_jetson(36, revision)
    assert len(check(image_for(Environment(tensorrt="10")))) == warnings


@pytest.mark.parametrize(
    ("gpu", "image", "words"),
    [
        ({"name": "NVIDIA GeForce RTX 4090", "driver": "570.1"}, ngc("25.08"), "driver 580"),
        ({"capability": (7, 0)}, ngc("24.10"), "7.5 or later"),
        ({"capability": (12, 0)}, ngc("24.12"), "up to compute capability 9.0"),
        ({}, f"{REGISTRY}l4t-jetpack:r36.4.0", "Jetson"),
    ],
)
def test_certain_failure_stops_the_pull(with_gpus, gpu, image, words):
    with_gpus(**gpu)
    with pytest.raises(UnavailableError, match=words):
        check(image)


def test_doubt_only_warns(with_gpus):
    with_gpus(driver="570.1")
    assert "forward compatibility" in check(ngc("25.08"))[0]
    assert "`latest` is TensorRT 10.11" in check(ngc("25.06"), tensorrt="latest")[-1]
    assert check(ngc("25.01")) == check(ngc("31.01")) == check("local/own:1") == []


def test_a_jetson_refuses_the_images_of_other_hosts(as_jetson):
    as_jetson()
    for image in (ngc("24.08"), f"{REGISTRY}l4t-jetpack:r35.4.1"):
        with pytest.raises(UnavailableError, match=r"L4T 36\.4\.3"):
            check(image)


def test_an_image_that_is_here_already_meets_the_same_obstacles(with_gpus, cache, monkeypatch):
    with_gpus(capability=(12, 0))
    monkeypatch.setattr(container, "provision_container", lambda *_: pytest.fail("it got as far as Docker"))
    with pytest.raises(UnavailableError, match=r"up to compute capability 9\.0"):
        provision(Environment(image=ngc("24.12")), cache, print)


@pytest.mark.parametrize(
    ("gpu", "package", "words"),
    [
        ({"name": "GeForce RTX 3090", "driver": "535.1"}, "tensorrt-cu13", "driver 580"),
        ({"capability": (7, 0)}, "tensorrt-cu12==10.*", "7.5 or later"),
        ({"capability": (7, 0)}, "TensorRT_cu12 == 10.12.0.36", "7.5 or later"),
        ({"capability": (12, 0)}, "tensorrt==10.7.0", "up to compute capability 9.0"),
        ({"capability": (8, 9)}, "nvidia-tensorrt==8.4.1.5", "up to compute capability 8.6"),
    ],
)
def test_wheels_meet_the_same_obstacles(with_gpus, gpu, package, words):
    with_gpus(**gpu)
    with pytest.raises(UnavailableError, match=words):
        preflight.check(Environment(packages=(package,)))


@pytest.mark.parametrize("package", ["tensorrt-cu12==10.4.0", "tensorrt-cu12<10.5", "tensorrt-rtx==1.4.*"])
def test_a_wheel_that_may_suit_is_let_through(with_gpus, package):
    with_gpus(capability=(7, 0))
    assert preflight.check(Environment(packages=(package,))) == []


def test_tags_between_go_in_either_direction_and_take_unknown_ends():
    months = [ngc(month) for month in ("25.05", "25.06", "25.08", "25.09")]
    assert tags_between(months[0], months[-1]) == months
    assert tags_between(months[-1], months[0]) == months[::-1]
    assert tags_between(ngc("26.10"), ngc("31.01"))[-2:] == [ngc("26.11"), ngc("31.01")]
    assert tags_between("hub:5000/tensorrt:24.01-py3", "hub:5000/tensorrt:24.03-py3")[1].endswith(
        "0/tensorrt:24.02-py3"
    )
    assert tags_between("own/image:a", "own/image:b") == ["own/image:a", "own/image:b"]
    with pytest.raises(InputError, match="one repository"):
        tags_between(ngc("24.01"), "own/image:b")


def test_no_listed_image_is_refused_as_too_old():
    assert not any(map(is_too_old_image, entries()))


def test_latest_follows_newer_tags_except_on_a_jetson(with_gpus, as_jetson, monkeypatch):
    monkeypatch.setattr(newest, "newest_after", lambda *_: ngc("99.01"))
    latest = Environment(tensorrt="latest")
    with_gpus()
    assert newest.follow_newest(latest).image == ngc("99.01")
    as_jetson(38, "2.0", THOR)
    assert newest.follow_newest(latest) == latest
