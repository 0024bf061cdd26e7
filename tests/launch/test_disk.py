import pytest

from trtmatrix.launch import disk

CONTAINERD = {"DriverStatus": [["driver-type", "io.containerd.snapshotter.v1"]]}
ITS_OWN = {"Containerd": {"Address": "/run/user/1000/docker/containerd/containerd.sock"}}


@pytest.mark.parametrize(
    ("info", "config", "folder", "gb", "setting"),
    [
        ({"DriverStatus": [["Backing Filesystem", "extfs"]]}, "", "/docker", 40, "`data-root`"),
        (CONTAINERD, '#root = "/x"', "/var/lib/containerd", 54, "containerd's `root`"),
        (CONTAINERD, 'root = "/mnt/big"', "/mnt/big", 54, "containerd's `root`"),
        (CONTAINERD | ITS_OWN, 'root = "/mnt/big"', "/docker", 54, "`data-root`"),
    ],
)
def test_the_disk_that_holds_the_images_is_measured(files, monkeypatch, info, config, folder, gb, setting):
    files({"etc/containerd/config.toml": config})
    monkeypatch.setattr(disk, "free_gb", lambda path: 30 if str(path) == folder else 1000)
    (obstacle,) = disk.too_little_room({"DockerRootDir": "/docker", **info}, images=2)
    assert obstacle.text.startswith(f"{folder} has 30 GB free, and pulling may take up to {gb} GB.")
    assert setting in obstacle.text
    assert not disk.too_little_room({"DockerRootDir": "/docker", **info}, images=1)


@pytest.mark.docker
def test_the_real_engine_is_asked():
    assert "GB free" in disk.disk_obstacles(images=10**9)[0].text
