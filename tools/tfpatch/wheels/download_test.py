import socket

import pytest

from tfpatch.conftest import make_wheel


@pytest.fixture(autouse=True)
def index(here):
    for version in ("2.20.0", "2.20.1", "2.21.0"):
        make_wheel(here / "index", version=version)
    make_wheel(here / "index", "tensorflow_cpu")
    make_wheel(here / "index", "tensorflow_intel", tag="cp310-cp310-win_amd64")


@pytest.mark.parametrize(
    "arguments, built",
    [
        (["TensorFlow==2.20.*"], "tensorflow-2.20.1+"),
        (["tensorflow[and-cuda] < 2.22"], "tensorflow-2.21.0+"),
        (["tensorflow_CPU"], "tensorflow_cpu-2.20.0+"),
        (
            ["tensorflow-intel", "--platform", "win_amd64", "--python-version", "3.10"],
            "tensorflow_intel-2.20.0+tfpatch.3-cp310-cp310-win_amd64.whl",
        ),
    ],
)
def test_requirements_are_read_as_pip_reads_them(tfpatch, here, arguments, built):
    tfpatch("wheel", *arguments)
    assert [path.name.startswith(built) for path in here.glob("dist/*")] == [True]


@pytest.mark.parametrize(
    "requirement, message",
    [
        ("tensorflow=2.20", "neither a wheel file nor a requirement"),
        ("numpy", "numpy is not a package that tfpatch patches"),
        ("tensorflow==2.11.*", "tensorflow 2.11 is too old"),
        ("tensorflow==2.19.7", "the index has no such wheel"),
        ("tensorflow; python_version < '3'", "marker excludes"),
    ],
)
def test_bad_requirements(tfpatch, here, requirement, message):
    assert message in tfpatch("wheel", requirement, status=2)
    assert not (here / "dist").exists()


def test_no_network(tfpatch, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # Ours, and refusing connections.
        monkeypatch.delenv("PIP_NO_INDEX")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("PIP_INDEX_URL", f"http://127.0.0.1:{closed.getsockname()[1]}/simple")
        assert "index cannot be reached" in tfpatch("wheel", "keras", status=2)


def test_two_tensorflow_distributions_get_a_warning(tfpatch):
    assert "install only one" in tfpatch("wheel", "tensorflow", "tensorflow-cpu")
