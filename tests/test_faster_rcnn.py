import numpy as np
import pytest
import scenes
import torch

import vxcode_onnx as vx
from vxcode_onnx.detector.matching import box_iou
from vxcode_onnx.game.grid import Grid
from vxcode_onnx.runtime.model import Model
from vxcode_onnx_exporters import faster_rcnn_weights
from vxcode_onnx_exporters.faster_rcnn import (
    Recipe,
    export_faster_rcnn,
    share_matched,
    stock_proposals,
)
from vxcode_onnx_exporters.faster_rcnn_weights import build, load_faster_rcnn


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("faster-rcnn")
    scenes.train(folder / "weights.pt")
    (folder / "labels.txt").write_text("\r\n".join(scenes.LABELS), "utf-8-sig")
    side = scenes.SIDE
    recipe = Recipe(
        folder / "weights.pt", labels=folder / "labels.txt", min_size=side, max_size=side
    )
    export_faster_rcnn(recipe, folder / "model.onnx")
    return recipe, folder / "model.onnx"


def assert_matches_pytorch(recipe, path):
    model, exported = load_faster_rcnn(recipe)[0], Model(path)
    for shape in [(1, 3, 128, 160), (3, 3, 128, 160), (1, 3, 173, 90), (3, 3, 173, 90)]:
        images = torch.randn(shape, generator=torch.Generator().manual_seed(1))
        outputs = exported.run(images.numpy())
        assert len(outputs[0]) == shape[0]
        assert share_matched(outputs, stock_proposals(model, images), max(shape)) == 1


def test_the_trained_model_matches_pytorch(trained):
    assert_matches_pytorch(*trained)


@pytest.mark.parametrize("architecture", ["resnet50", "mobilenet-320"])
def test_torchvisions_architectures_match_pytorch(architecture, tmp_path):
    nested = {
        "epoch": 3,
        "model": {f"module.{k}": v for k, v in scenes.random_weights(architecture, 4).items()},
    }
    torch.save(nested, tmp_path / "weights.pt")
    recipe = Recipe(tmp_path / "weights.pt", None if architecture == "resnet50" else architecture)
    export_faster_rcnn(recipe, tmp_path / "model.onnx")
    assert_matches_pytorch(recipe, tmp_path / "model.onnx")


def test_detections_are_torchvisions_and_the_heat_lands_on_the_object(trained):
    recipe, path = trained
    detector, model = vx.Detector(path, device="cpu"), load_faster_rcnn(recipe)[0]
    image, box, class_id = scenes.scene(np.random.default_rng(100))
    with torch.no_grad():
        [expected] = model([torch.tensor(image).permute(2, 0, 1) / 255])
    found = detector.detect(image, threshold=0.05)
    np.testing.assert_allclose([d.box for d in found], expected["boxes"], atol=1e-2)
    np.testing.assert_allclose([d.score for d in found], expected["scores"], atol=1e-3)
    assert found[0].label == scenes.LABELS[class_id - 1]
    assert box_iou(np.array(box, float), np.array([found[0].box]))[0] > 0.6

    on_object = Grid(6, image.shape[:2]).cover(np.divide(box, scenes.SIDE)) > 0
    assert on_object.sum() == 9
    for result in vx.explain(detector, image, found[0], "both", grid=6, reach=1, budget=70):
        heat = result.cell_heat.ravel()
        assert heat[on_object].mean() > 1.8 * heat[~on_object].mean()
        assert on_object[result.order[:6]].sum() >= 4


def test_pickled_code_is_never_run(tmp_path, run_cli):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "sprung"), "w")

    torch.save({"model": Trap()}, tmp_path / "weights.pt")
    status, _, err = run_cli("export", "faster-rcnn", "--weights", "weights.pt", "-o", "model.onnx")
    assert (status, "pickled code is never run" in err) == (1, True)
    assert not (tmp_path / "sprung").exists()


def test_the_default_is_torchvisions_coco_model(monkeypatch):
    """The download alone is replaced."""
    asked = []

    def download(url, **options):
        asked.append(url)
        return build("resnet50", 91).state_dict()

    monkeypatch.setattr("torchvision.models._api.load_state_dict_from_url", download)
    model, labels = faster_rcnn_weights.load_faster_rcnn(Recipe())
    assert "fasterrcnn_resnet50_fpn_coco" in asked[0]
    assert (len(labels), labels[18], model.transform.min_size) == (91, "dog", (800,))
