import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

import vxcode_onnx as vx
from toy_detector import DESCRIPTION, scene, write_toy_detector


@pytest.fixture
def photo(tmp_path):
    """With a green marker and a blue one."""
    image = scene()
    image[30:36, 18:24] = (0, 0, 255)
    Image.fromarray(image).save(tmp_path / "photo.png")
    return tmp_path / "photo.png"


def test_models_that_need_different_markers_show_a_gap(run_cli, toy_path, photo, tmp_path):
    blue = onnx.load(write_toy_detector(tmp_path / "blue.onnx"))
    blue.graph.initializer[0].float_data[3:] = [-1, -1, 1]
    onnx.save(blue, "blue.onnx")
    status, out, _ = run_cli("compare", toy_path, "blue.onnx", photo, "--json")
    insertion, deletion = json.loads(out)["comparisons"]
    assert (status, insertion["iou"]) == (0, 1)
    assert (deletion["a"]["order"][0], deletion["b"]["order"][0]) == (53, 83)
    for side, other, marker in (("a", "b", 53), ("b", "a", 83)):
        ours, theirs = insertion[side], insertion[other]
        assert sorted(ours["order"]) == sorted(theirs["order"])
        assert (ours["cells_needed"], deletion[side]["cells_needed"]) == (5, 1)
        assert np.flatnonzero(ours["replayed"])[0] == theirs["order"].index(marker) + 1
        assert ours["gap"] > 0.03 + ours["noise_floor"]
    assert vx.load(Path(insertion["folder"], "b")).order == insertion["b"]["order"]
    assert Image.open(Path(insertion["folder"], "figure.png")).width > 1000


def test_a_model_has_no_gap_to_itself(toy):
    detection = toy.detect(scene())[0]
    [found] = vx.compare((toy, toy), scene(), (detection, detection), "insertion", noise_runs=1)
    assert found.a.gap == found.b.gap == 0


def test_two_objects_are_not_compared(yolox, photos):
    photo = photos / "000000025560.jpg"
    with pytest.raises(vx.VxcodeError, match="not of one object"):
        vx.compare((yolox, yolox), photo, yolox.detect(photo)[:2])


def test_detections_match_by_name(run_cli, toy_path, photo, tmp_path):
    write_toy_detector(tmp_path / "other.onnx", description=DESCRIPTION | {"labels": ["cat"]})
    status, _, error = run_cli("compare", toy_path, "other.onnx", photo)
    assert (status, "it finds cat" in error) == (1, True)


def test_float_against_int8_of_another_family(run_cli, shared, photos, yolox_path):
    models = (
        yolox_path,
        shared / "data" / "models" / "yolov8n_int8.onnx",
        photos / "000000005001.jpg",
    )
    assert "--family-a" in run_cli("compare", *models)[2]
    options = ("--family-a=yolox", "--grid=2", "--reach=1", "--mode=deletion", "--noise-runs=1")
    status, out, _ = run_cli("compare", *models, *options)
    assert (status, out.count("(noise floor")) == (0, 2)
