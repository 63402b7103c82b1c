"""Missed objects, several boxes as one, and Xplique's layout."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

import vxcode_onnx as vx
from toy_detector import BOX, OBJECT_CELLS, scene
from vxcode_onnx.game.grid import divisions_for, relative
from vxcode_onnx.game.rewards import Reward
from vxcode_onnx.results.captions import sighting

_XPLIQUE = """
<ir_version: 8, opset_import: ["": 17]>
wrapped (float[N,64,64,3] image) => (float[N,2,7] found)
<float[1,2,7] fixed = {0,0,32,32,0,0.9,0.1, 32,32,64,64,0,0.2,0.8},
 float[1,2,7] where = {0,0,0,0,0.004,0,0, 0,0,0,0,0.002,0,0}, int64[1] last = {3}>
{
    light = ReduceMean<axes=[1,2,3]>(image)
    level = Squeeze(light, last)
    objectness = Mul(level, where)
    found = Add(fixed, objectness)
}
"""


def explain_box(run_cli, toy_path, image, *more):
    Image.fromarray(image).save("photo.png")
    box = ("--box=12,12,24,24", "--label=THING")
    return run_cli("explain", toy_path, "photo.png", *box, "--json", *more)


def test_a_box_that_no_cells_bring_out_gets_no_map(run_cli, toy_path):
    image = scene(None)
    image[18:20, 30:36] = (0, 255, 0)  # a third of the marker
    status, out, err = explain_box(run_cli, toy_path, image)
    [record] = json.loads(out)
    assert (status, record["mode"], record["seen"]) == (0, "insertion", False)
    assert record["score"] == max(record["rewards"]) == pytest.approx(0.3)
    assert "No set of cells" in err
    assert not np.load(Path(record["folder"], "heatmap.npy")).any()
    assert "no detection to delete" in explain_box(run_cli, toy_path, image, "--mode=deletion")[2]


def test_a_box_that_is_detected_is_explained_as_that_detection(run_cli, toy_path):
    records = json.loads(explain_box(run_cli, toy_path, scene())[1])
    assert [(r["mode"], r["seen"]) for r in records] == [("insertion", None), ("deletion", None)]


def test_a_missed_object_shows_once_what_hides_it_is_masked(toy_path):
    def decode(outputs, size_wh):
        # Too much green puts this detector off.
        score = outputs["scores"][0]
        return vx.Proposals(outputs["boxes"][0], score * (score < 1))

    adapter = vx.Adapter(lambda x: x, lambda x: x.transpose(2, 0, 1) / 255, decode, ["thing"])
    detector, image = vx.Detector(toy_path, spec=adapter, device="cpu"), scene()
    image[6:12, 30:36] = (0, 255, 0)
    missed = detector.target_at(image, BOX, "thing")
    assert (type(missed), missed.score) == (vx.Missed, 0)
    result = vx.explain(detector, image, missed)
    assert result.seen
    assert set(result.order[:5]) in (OBJECT_CELLS | {53}, OBJECT_CELLS | {21})
    assert (result.rewards[5], result.rewards[-1]) == pytest.approx((0.9, 0))
    assert np.count_nonzero(result.cell_heat) == 5
    assert not result.suppressed


def test_an_object_whose_box_went_to_a_neighbour_is_not_said_to_be_hidden(toy):
    result = vx.explain(toy, scene(), vx.Missed((13, 12, 25, 24), 0, "thing", 0.9, 0.5))
    assert result.suppressed
    assert "counts for a neighbour" in sighting(result)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--box=1,2,3", "--label=thing"], "X1,Y1,X2,Y2"),
        (["--box=a,b,c,d", "--label=thing"], "four numbers"),
        (["--box=100,100,120,120", "--label=thing"], "96 × 96"),
        (["--box=.1,.1,.4,.4", "--label=thing"], "in pixels"),
        (["--box=1,1,9,9", "--label=thong"], "nearest are thing"),
        (["--box=1,1,9,9"], "takes --label"),
    ],
)
def test_a_bad_box_says_why(run_cli, toy_path, options, cause):
    Image.fromarray(scene()).save("photo.png")
    status, _, error = run_cli("explain", toy_path, "photo.png", *options)
    assert (status > 0, cause in error) == (True, True)


def test_together_is_the_mean_of_the_rewards(yolox, photos):
    image = np.ascontiguousarray(vx.read_image(photos / "000000005001.jpg")[:300, 100:516])
    parts = yolox.detect(image, 0.3)[:2]
    result = vx.explain(yolox, image, parts, "deletion", steps=1, budget=40)
    alone = [divisions_for(relative(part.box, (416, 300))) for part in parts]
    assert (result.grid, result.boxes) == (max(alone), [part.box for part in parts])
    masked = image * (result.heatmap == 0)[..., None]
    rewards = [Reward()(yolox.propose(masked), part)[0] for part in parts]
    assert result.rewards[1] == pytest.approx(np.mean(rewards), abs=1e-4)


def test_models_and_targets_in_xpliques_layout(tmp_path):
    onnx.save(onnx.parser.parse_model(_XPLIQUE), tmp_path / "wrapped.onnx")
    detector = vx.Detector(tmp_path / "wrapped.onnx", family="xplique", device="cpu")
    image = np.full((64, 64, 3), 200, np.uint8)
    rows = detector.propose(image).to_array()
    np.testing.assert_allclose(
        rows, [[0, 0, 32, 32, 0.8, 0.9, 0.1], [32, 32, 64, 64, 0.4, 0.2, 0.8]], 1e-5
    )
    options = {"reward": "object detection", "grid": 2}
    one, both = (vx.explain(detector, image, given, **options) for given in (rows[0], rows))
    assert one.rewards == pytest.approx([0, 0.2, 0.4, 0.6, 0.8], abs=1e-5)
    assert both.rewards == pytest.approx([0, 0.15, 0.3, 0.45, 0.6], abs=1e-5)
    assert (both.label, both.class_id) == ("class 0 + class 1", None)
    assert len(vx.explain_many(detector, image, rows, "insertion", **options)) == 2
    with pytest.raises(vx.VxcodeError, match="needs 7 finite columns"):
        vx.explain(detector, image, rows[0, :6])


def test_box_against_class(run_cli, toy_path):
    Image.fromarray(scene()).save("photo.png")
    arguments = ("explain", toy_path, "photo.png", "--box-vs-class", "--mode=insertion", "--json")
    records = json.loads(run_cli(*arguments)[1])
    assert [record["settings"]["alpha"] for record in records] == [0.01, 0.5, 0.99]
    # A quarter of the score, with the box right.
    assert [r["rewards"][2] for r in records] == pytest.approx([0.25**a for a in (0.01, 0.5, 0.99)])
    assert Image.open(next(Path("vxcode-out").glob("*box_vs_class.png"))).width > 1500
