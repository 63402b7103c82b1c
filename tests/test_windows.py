"""Windowed passes equal whole passes of the untouched model."""

import numpy as np
import onnx
import pytest

from random_graphs import LAYERS, RandomGraph
from vxcode_onnx.runtime import activations, graph_cache
from vxcode_onnx.runtime.batched_passes import BatchedModel
from vxcode_onnx.runtime.compiled import Compiled, Manifest
from vxcode_onnx.runtime.engine import Engine
from vxcode_onnx.runtime.footprints import Layout
from vxcode_onnx.runtime.graphs import load_with_shapes
from vxcode_onnx.runtime.model import Model, outputs_agree
from vxcode_onnx.runtime.specialise import specialise
from vxcode_onnx.runtime.splitting import split
from vxcode_onnx.runtime.tracing import trace
from vxcode_onnx.runtime.variants import Variants
from vxcode_onnx.runtime.windowed_passes import WindowedPasses


def random_variants(rng, shape, channels_last=False):
    height, width = shape[1:3] if channels_last else shape[2:]
    d, margin = rng.integers(5, 30), rng.choice([0, 0, 3])  # a margin is a letterbox's padding
    shown, hidden = rng.normal(size=(2, *shape)).astype(np.float32)
    rows, columns = (margin + np.arange(d + 1) * (n - margin) // d for n in (height, width))
    return Variants(shown, hidden, channels_last, rows, columns)


def masked_by_hand(variants, mask):
    tensor = variants.shown.copy()
    for row, column in np.argwhere(~mask):
        rows = slice(*variants.row_edges[row : row + 2])
        columns = slice(*variants.column_edges[column : column + 2])
        where = np.s_[:, rows, columns] if variants.channels_last else np.s_[..., rows, columns]
        tensor[where] = variants.hidden[where]
    return tensor


def search_like_batches(rng, shape, steps):
    """Probes of one to three cells around a state that keeps changing, often on the border."""
    state = rng.random(shape) < rng.choice([0, 0.5, 1])
    for _ in range(steps):
        batch = [state.copy() for _ in range(rng.integers(1, 4))]
        for mask in batch:
            for _ in range(rng.integers(1, 4)):
                mask[
                    tuple(rng.choice([0, n - 1, rng.integers(n), rng.integers(n)]) for n in shape)
                ] ^= True
        yield batch
        state = batch[rng.integers(len(batch))] if rng.random() < 0.9 else ~state


def assert_equal_to_plain(passes, model, variants, rng, steps):
    for batch in search_like_batches(rng, variants.mask_shape, steps):
        for mask, outputs in zip(batch, passes.run(batch, list), strict=True):
            for actual, expected in zip(
                outputs, model.run(masked_by_hand(variants, mask)), strict=True
            ):
                np.testing.assert_allclose(actual, expected, atol=2e-4, rtol=2e-4)


def check_windows(graph, layers, folder, channels_last=False, steps=12):
    """Force windows as far as they go, with no check to fall back on. Return the head's nodes."""
    model = Model(graph.save(folder / "model.onnx", layers), threads=1)
    variants = random_variants(graph.rng, graph.input_shape, channels_last)
    optimised = load_with_shapes(specialise(model, variants, folder))
    layout = Layout.CHANNELS_LAST if channels_last else Layout.CHANNELS_FIRST
    trunk = trace(optimised.graph, layout, max_share=1)
    head = [node.op_type for node in optimised.graph if node not in trunk.footprints]
    split(optimised, trunk, folder).save(folder)
    passes = Compiled(folder, graph.pick(1, 2), Manifest("x", 0, 0)).passes(variants)
    assert isinstance(passes, WindowedPasses)
    assert_equal_to_plain(passes, model, variants, graph.rng, steps)
    return head


@pytest.mark.parametrize("seed", range(40))
def test_random_graphs(seed, tmp_path):
    graph = RandomGraph(seed, channels_last=seed % 5 == 0)
    layers = ["conv", *graph.rng.choice(LAYERS, 5), "conv"]
    check_windows(graph, layers, tmp_path, channels_last=seed % 5 == 0)


@pytest.mark.parametrize("layer", sorted({*LAYERS, "quantised_conv"} - {"average_pool"}))
@pytest.mark.parametrize("seed", range(2))
def test_windows_pass_through(layer, seed, tmp_path):
    assert check_windows(RandomGraph(seed), [layer, layer, "residual"], tmp_path, steps=6) == []


@pytest.mark.parametrize("seed", range(12))
def test_windows_stop_at_operators_that_see_everything(seed, tmp_path):
    head = check_windows(
        RandomGraph(seed), ["residual", "sees_everything", "residual"], tmp_path, steps=4
    )
    assert head


def test_no_drift_after_many_commits(tmp_path):
    check_windows(RandomGraph(1), ["conv", "residual", "max_pool", "residual"], tmp_path, steps=300)


def engine_for(folder, layers, seed=3):
    graph = RandomGraph(seed)
    engine = Engine(graph.save(folder / "model.onnx", layers), "cpu", threads=1)
    return engine, random_variants(graph.rng, graph.input_shape), graph.rng


def test_a_step_builds_on_its_winner_without_recomputing_it(tmp_path, monkeypatch):
    engine, variants, _ = engine_for(tmp_path, ["same_conv", "activation"])
    rows, columns = (np.arange(4) * n // 3 for n in variants.shown.shape[2:])
    passes = engine.passes(Variants(variants.shown, variants.hidden, False, rows, columns))
    computed, compute = [], activations.Activations.compute
    monkeypatch.setattr(
        activations.Activations, "compute", lambda *given: computed.append(0) or compute(*given)
    )
    for shown in ([], [0], [8], [0, 2]):
        list(passes.run([np.isin(np.arange(9), shown).reshape(3, 3)], list))
    assert len(computed) == 3


@pytest.mark.parametrize(
    ("values", "error", "is_rounding"),
    [
        (9200, 5e-4, True),
        (1, 0.0024, True),  # DETR's, on one COCO photo in ninety
        (92, 0.0024, True),
        (200, 0.0024, False),
        (1, 0.02, False),
        (1, np.nan, False),
    ],
)
def test_the_check_allows_a_few_small_outliers_only(values, error, is_rounding):
    expected = np.zeros((1, 100, 92), np.float32)
    actual = expected.copy()
    actual.flat[:values] = error
    assert outputs_agree([actual], [expected]) is is_rounding


def test_windows_that_fail_their_check_are_not_used(tmp_path, monkeypatch):
    monkeypatch.setattr(activations, "_copy_halo", lambda *arguments: None)
    engine, variants, rng = engine_for(tmp_path, ["same_conv", "residual", "activation"])
    assert "differ" in engine.compiled(variants).manifest.reason
    assert_equal_to_plain(engine.passes(variants), engine.model, variants, rng, 3)


def test_a_graph_that_cannot_be_optimised_runs_as_it_is(tmp_path, monkeypatch):
    monkeypatch.setattr("vxcode_onnx.runtime.compiler.specialise", lambda *arguments: 1 / 0)
    engine, variants, rng = engine_for(tmp_path, ["same_conv", "pad"])
    with pytest.warns(UserWarning, match="plain passes"):
        assert_equal_to_plain(engine.passes(variants), engine.model, variants, rng, 3)

    monkeypatch.undo()  # the failure isn't remembered
    engine, *_ = engine_for(tmp_path, ["same_conv", "pad"])
    assert isinstance(engine.passes(variants), WindowedPasses)


def test_weights_behind_links_as_in_a_hugging_face_cache(tmp_path):
    graph, blobs, snapshot = RandomGraph(6), tmp_path / "blobs", tmp_path / "snapshot"
    blobs.mkdir(), snapshot.mkdir()
    path = graph.save(blobs / "model.onnx", ["same_conv", "residual"])
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="weights")
    for name in ("model.onnx", "weights"):
        (snapshot / name).symlink_to((blobs / name).rename(blobs / f"hash-of-{name}"))
    engine = Engine(snapshot / "model.onnx", "cpu", threads=1)
    variants = random_variants(graph.rng, graph.input_shape)
    batched = BatchedModel(engine.model, engine.device, False, 1)
    assert isinstance(engine.passes(variants), WindowedPasses)
    for passes in (engine.passes(variants), batched.passes(variants)):
        assert_equal_to_plain(passes, engine.model, variants, graph.rng, 2)


def test_the_cache_is_keyed_by_content_side_files_included(tmp_path):
    path = RandomGraph(5).save(tmp_path / "model.onnx", ["same_conv", "residual"])
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="weights")
    rng = np.random.default_rng(0)
    variants = random_variants(rng, RandomGraph(5).input_shape)
    for _ in range(2):
        engine = Engine(path, "cpu", threads=1)
        assert isinstance(engine.passes(variants), WindowedPasses)
        assert_equal_to_plain(engine.passes(variants), engine.model, variants, rng, 2)
        del engine
        weights = np.fromfile(tmp_path / "weights", np.float32)
        (tmp_path / "weights").unlink()
        (-weights).tofile(tmp_path / "weights")


def test_the_cache_drops_its_oldest_graphs(tmp_path, monkeypatch):
    monkeypatch.setenv("VXCODE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(graph_cache, "MAX_BYTES", 1)
    for seed in range(2):
        engine, variants, _ = engine_for(tmp_path, ["residual"], seed)
        engine.passes(variants)
    assert len(list((tmp_path / "cache" / "graphs").iterdir())) == 1


def test_a_damaged_cache_entry_is_rebuilt(tmp_path, monkeypatch):
    monkeypatch.setenv("VXCODE_CACHE", str(tmp_path / "cache"))
    engine, variants, rng = engine_for(tmp_path, ["same_conv", "residual"])
    engine.passes(variants)
    next((tmp_path / "cache").rglob("trunk.onnx")).write_bytes(b"")
    engine, *_ = engine_for(tmp_path, ["same_conv", "residual"])
    assert_equal_to_plain(engine.passes(variants), engine.model, variants, rng, 2)


def test_an_unwritable_cache_only_costs_time(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("VXCODE_CACHE", str(tmp_path / "file"))
    engine, variants, rng = engine_for(tmp_path, ["same_conv", "residual"])
    with pytest.warns(UserWarning, match="VXCODE_CACHE"):
        passes = engine.passes(variants)
    assert_equal_to_plain(passes, engine.model, variants, rng, 2)
