"""Rewards, grids and areas, against values worked out by hand."""

import numpy as np
import pytest

import vxcode_onnx as vx
from set_games import SetFunction
from vxcode_onnx.game import cells
from vxcode_onnx.game.fills import hidden_image
from vxcode_onnx.game.grid import Grid, divisions_for
from vxcode_onnx.game.layout import Layout
from vxcode_onnx.game.rewards import Reward
from vxcode_onnx.metrics.curves import order_curve, search_auc

TARGET = vx.Detection((0, 0, 10, 10), 0, "a", 0.8, np.array([0.8, 0.6], np.float32))
# IoU 0.5 and cosine 0.96; IoU 0.8 and cosine 0.6; no overlap and cosine 1.
BOXES = np.array([[0, 0, 10, 5], [0, 0, 8, 10], [20, 20, 30, 30]], np.float32)
CLASSES = np.array([[0.6, 0.8], [0, 0.5], [0.8, 0.6]], np.float32)
WITH_OBJECTNESS = vx.Proposals(BOXES, CLASSES, np.array([0.5, 0.25, 1], np.float32))
WITH_BACKGROUND = vx.Proposals(BOXES, CLASSES, background=1)


@pytest.mark.parametrize(
    ("reward", "proposals", "expected"),
    [
        (Reward("detection"), WITH_OBJECTNESS, (0.5 * 0.96 * 0.3 / 0.8, 0.5, 0.3)),
        (Reward("detection"), WITH_BACKGROUND, (0.5 * 0.96 * 0.6 / 0.8, 0.5, 0.6)),
        (Reward("box-position"), WITH_OBJECTNESS, (0.8, 0.8, 0)),
        (Reward("box-proba"), WITH_OBJECTNESS, (0.25, 0.5, 0.3)),
        (Reward("box-proba"), WITH_BACKGROUND, (0.5 * 0.6, 0.5, 0.6)),
        (Reward("drise"), WITH_OBJECTNESS, (0.25 * 0.96, 0.5, 0.3)),
        (Reward("class"), WITH_BACKGROUND, (0, 0.8, 0)),
        (Reward("class"), vx.Proposals(BOXES[::2], CLASSES[::2]), (0.6, 0.5, 0.6)),
        (Reward("class"), vx.Proposals(BOXES[2:], CLASSES[2:]), (0, 0, 0)),
        (Reward("box-class", alpha=0.25), WITH_BACKGROUND, (0.8**0.75 * 0.6**0.25, 0.8, 0)),
        (Reward(alpha=0.75), WITH_BACKGROUND, (0.5**0.25 * 0.72**0.75, 0.5, 0.6)),
        (Reward(alpha=0), WITH_BACKGROUND, (0.8, 0.8, 0)),
        (Reward(), vx.Proposals(BOXES[:0], CLASSES[:0]), (0, 0, 0)),
        (Reward(overlap=lambda box, boxes: [0, 0, 0.7]), WITH_BACKGROUND, (0.7, 0, 0.8)),
        (Reward(lambda proposals, target: 0.125), WITH_BACKGROUND, (0.125, 0.5, 0.6)),
    ],
)
def test_rewards(reward, proposals, expected):
    assert reward(proposals, TARGET) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("reward", "proposals", "cause"),
    [
        (Reward(), vx.Proposals(BOXES * np.nan, CLASSES), "NaN"),
        (Reward(), vx.Proposals(BOXES, CLASSES * np.nan), "NaN"),
        (Reward(lambda proposals, target: 3), WITH_BACKGROUND, "from 0 to 1"),
        (Reward(overlap=lambda box, boxes: [1]), WITH_BACKGROUND, "shape"),
    ],
)
def test_rewards_that_mean_nothing_are_refused(reward, proposals, cause):
    with pytest.raises(vx.VxcodeError, match=cause):
        reward(proposals, TARGET)


@pytest.mark.parametrize(("share", "d"), [(0.01, 24), (0.0101, 16), (0.2, 16), (0.21, 8)])
def test_grid_follows_the_box(share, d):
    assert divisions_for(np.array([0, 0, 1, share])) == d


def test_edges_and_candidates():
    grid = Grid(4, (10, 7))
    assert (grid.column_edges.tolist(), grid.row_edges.tolist()) == (
        [0, 2, 5, 7, 10],
        [0, 1, 3, 5, 7],
    )
    assert grid.candidates(np.array([0, 0, 0.2, 0.1]), 0.2) == [0, 1, 4, 5]
    assert grid.candidates(np.array([0, 0, 0.4, 0.3]), 0.2) == list(range(16))
    assert grid.candidates(np.array([0.95, 0.95, 1, 1]), 0) == [15]


def test_areas():
    game = SetFunction(lambda visible: (0 in visible) * 0.6 + (3 in visible) * 0.4, 2).game(
        "insertion"
    )
    game.adopt([0, 1])
    assert search_auc(game.steps[:, 0]) == pytest.approx((0.3 + 0.6) / 2)
    # Cells of 1/9, 2/9, 2/9 and 4/9 of the image; the farthest comes last.
    auc = order_curve(game, Layout(Grid(2, (3, 3)), np.array([[0, 0, 0.3, 0.3]]), [0, 1])).auc
    assert auc == pytest.approx((0.3 * 1 + 0.6 * 2 + 0.6 * 2 + 0.8 * 4) / 9)


def test_fills():
    image = np.zeros((50, 50, 3), np.uint8)
    image[::2] = (200, 100, 40)
    assert not hidden_image(image, "black").any()
    assert (hidden_image(image, "mean") == (100, 50, 20)).all()
    np.testing.assert_allclose(hidden_image(image, "blur")[25, 25], (100, 50, 20), atol=2)


def test_the_board_remembers_a_bounded_number_of_sets(monkeypatch):
    monkeypatch.setattr(cells, "_REMEMBERED_SETS", 5)
    model = SetFunction(lambda visible: len(visible) / 9, 3)
    values = model.game("insertion").values(list(range(20)))
    assert values.tolist() == [n.bit_count() / 9 for n in range(20)]
    assert len(model.board._known) == 5
