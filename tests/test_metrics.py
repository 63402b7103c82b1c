"""Metrics, against values worked out by hand."""

import json

import numpy as np
import pytest
from PIL import Image

import vxcode_onnx as vx
from set_games import SetFunction
from toy_detector import BOX, scene
from vxcode_onnx.detector.preprocessing import Frame
from vxcode_onnx.game.grid import Grid
from vxcode_onnx.game.layout import Layout
from vxcode_onnx.metrics.contributions import context_reliance, contributions
from vxcode_onnx.metrics.curves import pixel_curve
from vxcode_onnx.metrics.heatmaps import over_the_photo
from vxcode_onnx.metrics.intervals import estimate
from vxcode_onnx.metrics.pointing import box_region, energy_share, is_hit, peak_of

WORTH = np.array([[0.1, 0.2], [0.3, 0.4]])


@pytest.mark.parametrize(
    ("heat", "mode", "steps", "rewards", "auc"),
    [
        (WORTH, "insertion", 4, [0, 0.4, 0.7, 0.9, 1], 0.625),
        (WORTH, "deletion", 4, [1, 0.6, 0.3, 0.1, 0], 0.375),
        (-WORTH, "insertion", 2, [0, 0.3, 1], 0.4),
        (np.zeros((2, 2)), "insertion", 100, [0, 0.1, 0.3, 0.6, 1], 0.375),  # row by row
    ],
)
def test_pixel_curves(heat, mode, steps, rewards, auc):
    def scorer(masks):
        return (np.array([[(mask * WORTH).sum(), 0, 0]]) for mask in masks)

    curve = pixel_curve(scorer, heat, mode, steps)
    assert curve.rewards == pytest.approx(rewards)
    assert curve.auc == pytest.approx(auc)


def test_pointing_games():
    heat = np.array([[3, 3, 0, 3], [-5, 1, 0, 0]], np.float32)
    assert peak_of(heat).tolist() == [[1, 1, 0, 0], [0, 0, 0, 0]]
    middle, right = box_region((1.5, 0, 2.5, 2), (4, 2)), box_region((3, 0, 9, 1), (4, 2))
    assert (is_hit(peak_of(heat), middle), is_hit(peak_of(heat), right)) == (True, False)
    assert (energy_share(heat, middle), energy_share(heat, right)) == (0.4, 0.3)
    assert not is_hit(peak_of(heat * 0), middle)
    assert energy_share(heat * 0, middle) == 0


def test_contributions_and_context():
    def reward(visible):
        return 0.1 * (0 in visible) + 0.2 * (1 in visible) + 0.7 * ({0, 1} <= set(visible))

    layout = Layout(Grid(2, (4, 4)), np.array([[0, 0, 0.5, 0.5]]), [0, 1, 2, 3])
    expected = {
        "insertion": [(0.1, 0.1, 0), (0.2, 0.9, 0.7), (0, 0, 0)],
        "deletion": [(0.8, 0.8, 0), (0.9, 0.2, -0.7), (0, 0, 0)],
    }
    for mode, figures in expected.items():
        game = SetFunction(reward, 2).game(mode)
        game.adopt([0, 1, 3])
        found = [(each.own, each.gain, each.interaction) for each in contributions(game)]
        np.testing.assert_allclose(found, figures, atol=1e-9)
        assert context_reliance(game, layout) == pytest.approx(0.9)


def test_an_additive_game_has_no_interaction():
    worth = np.random.default_rng(0).dirichlet(np.ones(16))
    for mode in ("insertion", "deletion"):
        game = SetFunction(lambda visible: worth[list(visible)].sum(), 4).game(mode)
        game.adopt(np.random.default_rng(1).permutation(16).tolist())
        assert [each.interaction for each in contributions(game)] == pytest.approx([0] * 10)


def test_intervals():
    wilson = estimate([True] * 10, range(10))
    assert (wilson.low, wilson.high) == pytest.approx((0.7225, 1), abs=1e-4)  # from the tables
    values = np.random.default_rng(0).normal(size=400)
    alone, paired = (
        estimate(values, range(400)),
        estimate(values.repeat(4), np.arange(400).repeat(4)),
    )
    assert alone.high - alone.low == pytest.approx(2 * 1.96 * values.std() / 20, rel=0.1)
    assert (paired.low, paired.high) == pytest.approx((alone.low, alone.high))
    assert estimate([0.1, 0.2], "ab").low is None


def test_a_map_of_the_padded_input_is_cropped_to_the_photo():
    frame = Frame(np.zeros((32, 64, 3), np.uint8), (0, 16), (64, 64), (200, 100))
    rows = np.arange(64.0)[:, None].repeat(64, 1)
    assert over_the_photo(rows[None, None], frame)[[0, -1], 0].tolist() == [16, 47]
    assert over_the_photo(rows[::8, ::8], frame).shape == (32, 64)
    assert over_the_photo(np.ones((7, 13)), frame).shape == (7, 13)
    nearly_square = Frame(np.zeros((56, 64, 3), np.uint8), (0, 0), (64, 64), (640, 560))
    assert over_the_photo(np.ones((13, 13)), nearly_square).shape == (56, 64)
    with pytest.raises(vx.VxcodeError, match="proportions of neither"):
        over_the_photo(np.ones((200, 100)), frame)


def test_a_map_from_elsewhere_is_scored_from_the_command_line(run_cli, toy_path):
    Image.fromarray(scene()).save("photo.png")
    heat = np.zeros((96, 96))
    heat[12:24, 12:24], heat[18:24, 30:36] = 2, 1
    np.save("cam.npy", heat)
    annotation = {"image_id": 1, "category_id": 7, "bbox": [12, 12, 12, 12]}
    with open("truth.json", "w") as file:  # noqa: PTH123
        images, names = [{"id": 1, "file_name": "photo.png"}], [{"id": 7, "name": "Thing"}]
        json.dump({"images": images, "categories": names, "annotations": [annotation]}, file)
    arguments = ("score", toy_path, "photo.png", "cam.npy", "--annotations=truth.json")
    found = json.loads(run_cli(*arguments, "--curve-steps=256", "--json")[1])
    # A step is 36 pixels: four for the square, and one for the marker.
    assert found["insertion"] == pytest.approx(251.5 / 256)
    assert found["deletion"] == pytest.approx(2 / 256)
    assert found["box"] == list(BOX)
    box = {"hit": True, "energy": pytest.approx(8 / 9), "centre_hit": True}
    assert found["truth"] == {"kind": "true-positive", "box": box, "mask": None}
    assert "against its box: hit" in run_cli(*arguments)[1]

    [record] = json.loads(
        run_cli("explain", toy_path, "photo.png", "--mode=insertion", "--json")[1]
    )
    again = json.loads(run_cli("score", toy_path, "photo.png", record["folder"], "--json")[1])
    assert again["insertion"] == pytest.approx(record["auc"])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (np.array([{}]), "not a .npy of numbers"),
        (np.zeros((96, 96, 3)), "(96, 96, 3)"),
        (np.full((96, 96), np.nan), "NaN"),
    ],
)
def test_a_bad_map_says_why(run_cli, toy_path, content, cause):
    Image.fromarray(scene()).save("photo.png")
    np.save("cam.npy", content)
    status, _, error = run_cli("score", toy_path, "photo.png", "cam.npy")
    assert (status, cause in error, error.count("\n")) == (1, True, 1)


def test_a_random_map_scores_clearly_worse_than_ours(yolox, photos):
    image = vx.read_image(photos / "000000005001.jpg")
    target = yolox.detect(image)[0]
    ours = vx.explain(yolox, image, target, budget=300)
    blotches = np.random.default_rng(0).random((12, 16))
    scores = [vx.score(yolox, image, target, heat, curve_steps=20) for heat in (ours, blotches)]
    assert scores[0].insertion.auc == pytest.approx(ours.auc, abs=1e-4)
    assert scores[0].overall > scores[1].overall + 0.4
