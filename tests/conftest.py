import os
from pathlib import Path

import pytest

import vxcode_onnx as vx  # before ONNX Runtime, whose telemetry it turns off

ROOT = Path(__file__).resolve().parent.parent


def unavailable(reason):
    """CI has everything, so there a missing piece is a failure."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VXCODE_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def shared():
    folder = ROOT.parent / "shared"
    if not (folder / "reference").is_dir():
        unavailable("the reference data is not beside the checkout")
    return folder


@pytest.fixture(scope="session")
def photos(shared):
    return shared / "data" / "coco" / "images"


@pytest.fixture(scope="session")
def yolox_path(shared):
    return shared / "data" / "models" / "yolox_nano.onnx"


@pytest.fixture(scope="session")
def yolox(yolox_path):
    return vx.Detector(yolox_path, family="yolox", device="cpu")


@pytest.fixture(scope="session")
def detr_path(tmp_path_factory):
    from vxcode_onnx_exporters.detr import export_detr

    path = tmp_path_factory.mktemp("models") / "detr.onnx"
    export_detr("facebook/detr-resnet-50", path)
    return path


@pytest.fixture(scope="session")
def detr(detr_path):
    return vx.Detector(detr_path, size=480, device="cpu")


@pytest.fixture(scope="session")
def toy_path(tmp_path_factory):
    from toy_detector import write_toy_detector

    return write_toy_detector(tmp_path_factory.mktemp("models") / "toy.onnx")


@pytest.fixture(scope="session")
def toy(toy_path):
    return vx.Detector(toy_path, device="cpu")


@pytest.fixture
def run_cli(capsys, tmp_path, monkeypatch):
    """Run `vxcode` in an empty folder, and return its status, output and error text."""
    from vxcode_onnx.cli import main

    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return stop.value.code, *capsys.readouterr()

    return run
