"""D-RISE and occlusion, and the soft masks that they need."""

import json
import tracemalloc

import numpy as np
import pytest
from PIL import Image

import vxcode_onnx as vx
from toy_detector import OBJECT_CELLS, scene
from vxcode_onnx.game.rewards import Reward
from vxcode_onnx.game.stage import Stage
from vxcode_onnx.methods.drise import drise, random_masks
from vxcode_onnx.settings import XPLIQUE_OPERATORS, Settings


def test_masks_are_seeded_smooth_and_half_shown():
    first, again, other = (np.array(list(random_masks((50, 30), 200, 4, s))) for s in (0, 0, 1))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)
    assert (first.shape, first.min(), first.max()) == ((200, 30, 50), 0, 1)
    assert first.mean() == pytest.approx(0.5, abs=0.02)
    assert np.abs(np.diff(first, axis=2)).max() < 0.1


def test_heat_is_the_mean_reward_while_a_pixel_is_shown():
    masks = np.array([[[1, 1, 0]], [[0, 0.5, 1]], [[0, 0, 1]]], np.float32)
    rewards = np.array([[0.9, 0.3], [0.3, 0.3], [0.1, 0.3]])
    maps = drise(lambda given: (row for _, row in zip(given, rewards, strict=True)), masks)
    # The means are 0.9, 0.7 and 0.2. A reward that never moves gives no heat.
    np.testing.assert_allclose(maps[:, 0], [[1, 5 / 7, 0], [0, 0, 0]], atol=1e-6)


def test_a_soft_mask_gives_the_models_output_for_the_dimmed_photo(yolox, photos):
    image = np.ascontiguousarray(vx.read_image(photos / "000000005001.jpg")[:300, 100:516]) & 0xFC
    target, stage = yolox.detect(image, 0.3)[0], Stage(yolox, image, Settings())
    mask = np.random.default_rng(0).choice([0.75, 1], (10, 13)).repeat(30, 0).repeat(32, 1)
    [[outcome]] = stage.scorer([stage.target(target)])([mask.astype(np.float32)])
    expected = Reward()(yolox.propose((image * mask[..., None]).astype(np.uint8)), target)
    assert 0.1 < expected[0] < 0.999
    assert outcome == pytest.approx(expected, abs=1e-4)


def test_drise_finds_the_object_and_the_marker(run_cli, toy_path):
    Image.fromarray(scene((72, 72))).save("photo.png")
    _, out, _ = run_cli(
        "explain", toy_path, "photo.png", "--method=drise", "--masks=1500", "--json"
    )
    insertion, deletion = json.loads(out)
    assert [insertion[key] for key in ("search", "grid", "order", "rewards", "search_auc")] == [
        None
    ] * 5
    assert insertion["auc"] > 0.9
    assert deletion["auc"] < 0.05
    assert (insertion["passes"], deletion["passes"]) == (1500 + 101 + 2, 101)
    loaded = vx.load(insertion["folder"])
    assert min(loaded.heatmap[75, 75], loaded.heatmap[18, 18]) > loaded.heatmap[30:60].max()
    assert loaded.to_dict()["curve"]["rewards"] == insertion["curve"]["rewards"]


def test_drise_streams(toy):
    def peak(masks):
        tracemalloc.start()
        vx.explain(toy, scene(), toy.detect(scene())[0], method="drise", masks=masks)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    peak(10)  # compiles
    assert peak(1000) < peak(100) + 10 * 96 * 96 * 4


def test_one_set_of_passes_serves_every_detection(yolox, photos):
    image = vx.read_image(photos / "000000005001.jpg")
    targets, options = yolox.detect(image)[:2], {"method": "drise", "masks": 30, "curve_steps": 2}
    both = vx.explain_many(yolox, image, targets, "insertion", **options)
    assert sum(result.passes for result in both) <= 30 + 2 * (3 + 2)
    alone = vx.explain(yolox, image, targets[1], **options)
    np.testing.assert_allclose(both[1].heatmap, alone.heatmap, atol=1e-5)


def test_occlusion(toy):
    result = vx.explain(toy, scene(), toy.detect(scene())[0], "deletion", method="occlusion")
    expected = np.zeros(256)
    expected[list(OBJECT_CELLS)], expected[53] = 0.25, 1
    np.testing.assert_allclose(result.heatmap[::6, ::6].ravel(), expected, atol=1e-6)
    assert (result.grid, result.order) == (16, None)


@pytest.mark.parametrize("method", ["vxcode", "drise", "occlusion"])
def test_xpliques_names_serve_every_method(toy, method):
    target, few = toy.detect(scene())[0], {"masks": 20} if method == "drise" else {}
    for theirs, ours in XPLIQUE_OPERATORS.items():
        named, plain = (
            vx.explain(
                toy, scene(), target, method=method, reward=name, grid=4, curve_steps=4, **few
            )
            for name in (theirs, ours)
        )
        assert (named.curve, named.settings) == (plain.curve, plain.settings)


@pytest.mark.parametrize(
    "options", [{"method": "drise", "budget": 99}, {"masks": 99}, {"method": "occlusion", "r": 2}]
)
def test_another_methods_option_is_refused(options):
    with pytest.raises(vx.VxcodeError, match="is an option of"):
        Settings(**options)
