"""The docs' examples run as they are printed."""

import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import vxcode_onnx as vx
from conftest import ROOT
from toy_dataset import write_dataset
from toy_detector import scene


def run_example(page):
    [code] = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    names = {}
    exec(code, names)
    return names


@pytest.fixture
def users_files(toy_path, tmp_path, monkeypatch):
    """The files that the docs name, played by the toy detector and its scenes."""
    monkeypatch.chdir(tmp_path)
    Path("models").mkdir()
    for name in ("models/detr", "models/small", "model", "model_int8", "yolov8n", "yolov8n_int8"):
        shutil.copy(toy_path, f"{name}.onnx")
    Image.fromarray(scene()).save("street.jpg", format="png")
    np.save("gradcam.npy", np.eye(12))
    truth = write_dataset(Path("photos"))
    truth["images"][0]["file_name"] = "street.jpg"
    Path("instances.json").write_text(json.dumps(truth))


def test_python_examples(users_files):
    for page in ("README.md", "docs/usage.md"):
        assert run_example(page)["explanation"] == vx.load("out")
        shutil.rmtree("out")
    assert abs(run_example("docs/metrics.md")["scores"].overall) < 0.2
    assert run_example("docs/compare.md")["insertion"].a.gap == 0


@pytest.mark.parametrize("page", ["README", "docs/runs", "docs/metrics", "docs/compare"])
def test_commands(users_files, run_cli, page):
    lines = re.findall(r"^vxcode (.*)", (ROOT / f"{page}.md").read_text(), re.MULTILINE)
    # A cluster and the real YOLOX have tests of their own.
    commands = [shlex.split(x, comments=True) for x in lines if not re.search("10.0|yolox", x)]
    assert commands
    for command in commands:
        status, _, error = run_cli(*command)
        assert status == 0, error


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for path, anchor in re.findall(r"]\((?!http)([^#)]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page, path)
            if anchor:
                titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w-]", "", t.replace(" ", "-")) for t in titles], page


def test_an_adapter_reads_what_the_description_does(shared, photos, monkeypatch):
    monkeypatch.chdir(shared / "data" / "models")
    described = vx.Detector("version-RFB-320.onnx", spec=ROOT / "models" / "ultraface.toml")
    detectors = (run_example("docs/models.md")["detector"], described)
    actual, expected = (
        [d.box for d in each.detect(photos / "000000025603.jpg")] for each in detectors
    )
    assert expected
    np.testing.assert_allclose(actual, expected, atol=1e-3)
