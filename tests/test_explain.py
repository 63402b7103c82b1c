"""The Python API, end to end."""

import itertools
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import vxcode_onnx as vx
from toy_detector import OBJECT_CELLS, scene
from vxcode_onnx.game.rewards import Reward

STORED = Path(__file__).parent / "stored"


@pytest.fixture(scope="module")
def result(toy):
    image = scene().repeat(2, axis=0).repeat(3, axis=1)
    return vx.explain(toy, image, toy.detect(image)[0], search="exact", mode="deletion")


def test_the_public_names():
    assert sorted(vx.__all__) == [
        *("Adapter", "Annotations", "Detection", "Detector", "Explanation", "Interrupted"),
        *("Missed", "Proposals", "VxcodeError"),
        *("compare", "explain", "explain_many", "load", "read_image", "score"),
    ]
    assert all(getattr(vx, name) for name in vx.__all__)


def test_telemetry_is_off_and_help_imports_nothing_heavy():
    program = (
        "import os, sys; os.environ.pop('ORT_DISABLE_TELEMETRY'); import vxcode_onnx.cli;"
        "print(os.environ['ORT_DISABLE_TELEMETRY'], {'numpy', 'onnxruntime'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "1 set()\n"


def test_the_heat_map_has_the_size_of_the_users_image(result):
    assert result.box == (36, 24, 72, 48)
    expected = np.zeros((192, 288), np.float32)
    expected[36:48, 90:108] = 1  # without the marker, nothing is left to lose
    np.testing.assert_array_equal(result.heatmap, expected, strict=True)


def test_a_result_comes_back_whole(result, tmp_path):
    result.save(tmp_path / "out")
    loaded = vx.load(tmp_path / "out")
    assert loaded == result == vx.load(tmp_path)
    np.testing.assert_array_equal(np.load(tmp_path / "out" / "heatmap.npy"), result.heatmap)
    assert loaded._repr_png_() == (tmp_path / "out" / "figure.png").read_bytes()

    before = (tmp_path / "out" / "result.json").stat().st_ino
    with pytest.raises(vx.VxcodeError, match="already holds"):
        result.save(tmp_path / "out")
    assert (tmp_path / "out" / "result.json").stat().st_ino == before


def test_a_failed_save_leaves_nothing(result, tmp_path, monkeypatch):
    def full_disk(*arguments):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(vx.VxcodeError, match="No space left"):
        result.save(tmp_path)
    assert list(tmp_path.iterdir()) == []


def test_results_stored_in_format_1_open():
    stored = vx.load(STORED / "format-1")
    record = json.loads((STORED / "format-1" / "result.json").read_text())
    assert json.loads(json.dumps(stored.to_dict())).items() >= record.items()
    assert set(stored.order[:5]) == OBJECT_CELLS | {53}
    assert stored.heatmap[14, 14] > 0 == stored.heatmap[90, 90]


@pytest.mark.parametrize(
    ("text", "cause"), [('{"version": 2}', "version 2"), ("{", "truncated"), ("[]", "object")]
)
def test_a_result_that_cannot_be_read_says_why(tmp_path, text, cause):
    (tmp_path / "result.json").write_text(text)
    with pytest.raises(vx.VxcodeError, match=cause):
        vx.load(tmp_path)


@pytest.mark.parametrize("search", ["fast", "exact"])
def test_an_interrupt_keeps_what_was_found(toy, search):
    image, calls = scene(), iter(range(60))

    def progress(share):
        if next(calls, None) is None:
            raise KeyboardInterrupt

    with pytest.raises(vx.Interrupted) as interrupt:
        vx.explain(toy, image, toy.detect(image)[0], "deletion", progress, search=search)
    [partial] = interrupt.value.explanations
    assert (partial.partial, partial.auc, partial.search_auc) == (True, None, None)
    assert (partial.order[0], partial.rewards[:2]) == (53, [1, 0])
    assert len(partial.rewards) == len(partial.order) + 1 < 50


def test_an_interrupt_while_pruning_still_gives_an_order(toy):
    image, calls = scene(), itertools.count()

    def progress(share):
        if next(calls) == 25:
            raise KeyboardInterrupt

    with pytest.raises(vx.Interrupted) as interrupt:
        vx.explain(toy, image, toy.detect(image)[0], progress=progress)
    [partial] = interrupt.value.explanations
    assert partial.partial
    assert set(partial.order) >= OBJECT_CELLS | {53}


def test_a_target_from_elsewhere_is_refused(toy, yolox, street):
    target = toy.detect(scene())[0]
    with pytest.raises(vx.VxcodeError, match="doesn't detect the target"):
        vx.explain(toy, scene().repeat(2, axis=0).repeat(2, axis=1), target)
    with pytest.raises(vx.VxcodeError, match="another model's"):
        vx.explain(yolox, street[0], target)
    with pytest.raises(vx.VxcodeError, match="a list of them"):
        vx.explain_many(toy, scene(), target)


def test_the_least_budget_is_named_and_is_enough(toy):
    image = scene()
    target = toy.detect(image)[0]
    with pytest.raises(vx.VxcodeError, match="minimum is 64"):
        vx.explain(toy, image, target, budget=63)
    assert 53 <= vx.explain(toy, image, target, budget=64).passes <= 64


@pytest.fixture(scope="module")
def street(yolox, photos):
    image = vx.read_image(photos / "000000005001.jpg")
    return image, yolox.detect(image)[:2]


def test_sharing_saves_passes_and_changes_nothing(yolox, street):
    image, targets = street
    together = vx.explain_many(yolox, image, targets, grid=4)
    alone = [
        vx.explain(yolox, image, t, mode, grid=4)
        for t in targets
        for mode in ("insertion", "deletion")
    ]
    for shared, own in zip(together, alone, strict=True):
        assert (shared.box, shared.mode, shared.order) == (own.box, own.mode, own.order)
        assert shared.rewards == pytest.approx(own.rewards, abs=1e-5)
    assert sum(r.passes for r in together) < sum(r.passes for r in alone)


@pytest.mark.parametrize("mode", ["insertion", "deletion"])
def test_rewards_are_the_models_output_for_the_masked_photo(yolox, street, mode):
    image = np.ascontiguousarray(street[0][:300, 100:516])  # letterboxed, but not resized
    target = yolox.detect(image, 0.3)[0]
    result = vx.explain(yolox, image, target, mode, grid=6)
    masked, source = (image * 0, image) if mode == "insertion" else (image.copy(), image * 0)
    for cell, reward in zip(result.order[:12], result.rewards[1:], strict=False):
        row, column = divmod(cell, 6)
        where = np.s_[row * 50 : row * 50 + 50, column * 416 // 6 : (column + 1) * 416 // 6]
        masked[where] = source[where]
        assert reward == pytest.approx(Reward()(yolox.propose(masked), target)[0], abs=1e-4)
