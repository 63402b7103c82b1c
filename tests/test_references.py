"""Agreement with two implementations from outside the project.

VXCODE_FULL_REFERENCES=1 runs every search to its end, which takes about half an hour.
"""

import json
import os

import cv2
import numpy as np
import pytest

import vxcode_onnx as vx
from vxcode_onnx.game.cells import Board, CellGame
from vxcode_onnx.game.grid import Grid
from vxcode_onnx.game.rewards import Reward
from vxcode_onnx.game.stage import Stage
from vxcode_onnx.runtime.windowed_passes import WindowedPasses
from vxcode_onnx.settings import Settings

FULL = bool(os.environ.get("VXCODE_FULL_REFERENCES"))
PAPER = {"search": "exact", "reward": "box-class"}


def find(detector, image, case):
    target = min(
        detector.detect(image), key=lambda d: np.abs(np.subtract(d.box, case["box"])).sum()
    )
    assert target.box == pytest.approx(case["box"], abs=0.01)
    assert (target.class_id, target.score) == (
        case["class_id"],
        pytest.approx(case["score"], abs=1e-4),
    )
    return target


@pytest.mark.parametrize("index", range(5))
def test_yolox_agrees_with_the_authors_code(shared, photos, yolox, index):
    [case] = json.loads((shared / "reference" / "yolox-authors-code.json").read_text())
    x, y, width, height = case["crop_xywh"]
    image = vx.read_image(photos / case["image"])[y : y + height, x : x + width]
    run = case["runs"][index]
    steps = 64 if FULL or index == 0 else 4 if run["r"] == 1 else run["r"]
    options = {name: run[name] for name in ("mode", "r", "top_l", "gamma")}
    result = vx.explain(yolox, image, find(yolox, image, case), steps=steps, **options, **PAPER)

    assert result.order == run["order"][:steps]
    assert result.rewards[1:] == pytest.approx(run["rewards"][:steps], abs=1e-3)
    heat = result.heatmap[26::52, 26::52].ravel()
    assert heat[result.order] == pytest.approx(np.ravel(run["heat"])[result.order], abs=1e-3)


@pytest.mark.parametrize("mode", ["insertion", "deletion"])
@pytest.mark.parametrize("index", range(6) if FULL else [1])
def test_detr_orders(shared, photos, detr, index, mode):
    case = json.loads((shared / "reference" / "detr-exact.json").read_text())[index]
    image, run = vx.read_image(photos / case["image"]), case[mode]
    # Rounding may flip a close step, after which two searches part ways.
    clear = next((k for k, margin in enumerate(run["margins"]) if margin < 1e-4), len(run["order"]))
    steps = clear if FULL else 2
    result = vx.explain(detr, image, find(detr, image, case), mode, steps=steps or 1, **PAPER)
    assert result.grid == case["grid"]
    assert result.order[:steps] == run["order"][:steps]
    assert result.rewards[: steps + 1] == pytest.approx(run["rewards"][: steps + 1], abs=1e-3)


@pytest.mark.parametrize("index", range(6))
def test_detr_rewards_along_the_stored_orders(shared, photos, detr, index):
    case = json.loads((shared / "reference" / "detr-exact.json").read_text())[index]
    image = vx.read_image(photos / case["image"])
    target, frame = find(detr, image, case), detr.frame(image)
    grid = Grid(case["grid"], frame.size_wh)
    box = np.divide(target.box, np.tile(frame.image_wh, 2))
    assert grid.candidates(box, 0.2) == sorted(case["insertion"]["order"])

    stage = Stage(detr, image, Settings(reward="box-class"))
    scorer = stage.scorer([stage.target(target)], grid)
    assert isinstance(scorer.passes, WindowedPasses)
    board = Board(scorer, grid.d)
    for mode in ("insertion", "deletion"):
        game = CellGame(board, 0, mode)
        game.adopt(case[mode]["order"][: None if FULL else 6])
        assert game.steps[:, 0] == pytest.approx(case[mode]["rewards"][: len(game.steps)], abs=1e-3)


@pytest.mark.parametrize("model", ["yolox", "detr"])
def test_a_vanished_detection_has_no_reward(request, photos, model):
    """Blur and darken until the class is gone from the box. Eq. 3 alone would keep paying."""
    detector = request.getfixturevalue(model)
    default, to_the_letter, scores = [], [], []
    for path in sorted(photos.glob("*.jpg"))[: 30 if model == "yolox" else 4]:
        image = vx.read_image(path)
        waiting = detector.detect(image)
        for sigma, light in [(3, 0.7), (6, 0.4), (12, 0.2), (40, 0.05)]:
            proposals = detector.propose(
                (cv2.GaussianBlur(image, (0, 0), sigma) * light).astype("u1")
            )
            for target in list(waiting):
                overlaps = [
                    _iou(target.box, box)
                    for box in proposals.boxes[proposals.scores()[:, target.class_id] > 0.1]
                ]
                if max(overlaps, default=0) < 0.1:
                    waiting.remove(target)
                    scores.append(target.score)
                    default.append(Reward()(proposals, target)[0])
                    to_the_letter.append(Reward("box-class")(proposals, target)[0])
    weak = np.array(scores) < 0.75
    assert weak.sum() >= 3
    assert max(default) < 0.2
    assert np.mean(default) < 0.03
    assert np.mean(np.array(default)[weak]) < 0.04
    assert np.mean(np.array(to_the_letter)[weak]) > 3 * np.mean(np.array(default)[weak])


def _iou(first, second):
    inner = np.prod(
        np.maximum(np.minimum(first[2:], second[2:]) - np.maximum(first[:2], second[:2]), 0)
    )
    areas = [np.prod(np.subtract(box[2:], box[:2])) for box in (first, second)]
    return inner / (sum(areas) - inner)
