"""The docs' Python examples run as they are printed."""

import re
import shutil
from pathlib import Path

import numpy as np
from PIL import Image

import vxcode_onnx as vx
from conftest import ROOT
from toy_detector import scene


def run_example(page):
    [code] = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    names = {}
    exec(code, names)
    return names


def test_explaining(toy_path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("models").mkdir()
    shutil.copy(toy_path, "models/detr.onnx")
    Image.fromarray(scene()).save("street.jpg", format="png")
    for page in ("README.md", "docs/usage.md"):
        assert run_example(page)["explanation"] == vx.load("out")
        shutil.rmtree("out")


def test_an_adapter_reads_what_the_description_does(shared, photos, monkeypatch):
    monkeypatch.chdir(shared / "data" / "models")
    described = vx.Detector("version-RFB-320.onnx", spec=ROOT / "models" / "ultraface.toml")
    detectors = (run_example("docs/models.md")["detector"], described)
    actual, expected = (
        [d.box for d in each.detect(photos / "000000025603.jpg")] for each in detectors
    )
    assert expected
    np.testing.assert_allclose(actual, expected, atol=1e-3)
