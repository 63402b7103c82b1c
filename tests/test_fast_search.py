import numpy as np
import pytest

import vxcode_onnx as vx
from set_games import SetFunction, rugged
from toy_detector import OBJECT_CELLS, scene
from vxcode_onnx.game.grid import Grid
from vxcode_onnx.game.layout import Layout
from vxcode_onnx.methods.exact import ExactSearch
from vxcode_onnx.methods.fast import FastSearch

BOX = np.array([0.3, 0.3, 0.6, 0.55])
MODES = ["insertion", "deletion"]


def search(reward, d, mode, batch_size=1, **options):
    model, grid = SetFunction(reward, d, batch_size), Grid(d, (240, 240))
    game = model.game(mode)
    layout = Layout(grid, BOX[None], grid.candidates(BOX, 0.2))
    FastSearch(layout, **options).run(game, layout.candidates)
    return game, model


@pytest.mark.parametrize("seed", range(60))
def test_keeps_any_budget_and_reports_true_rewards(seed):
    rng = np.random.default_rng(seed)
    d, mode, steps = int(rng.integers(2, 13)), MODES[seed % 2], [None, None, 3][seed % 3]
    candidates = Grid(d, (240, 240)).candidates(BOX, 0.2)
    length = min(steps or d * d, len(candidates))
    budget = length + 1 + int(rng.choice([0, 1, 2, 5, 20, 90, 150, 400, 1500]))
    reward = rugged(seed, d)
    game, model = search(reward, d, mode, budget=budget, steps=steps)

    assert len(model.asked) <= budget
    assert len(set(game.order)) == len(game.order)
    assert len(game.order) == steps or set(game.order) >= set(candidates)
    start = set() if mode == "insertion" else set(range(d * d))
    sets = [start ^ set(game.order[:k]) for k in range(len(game.order) + 1)]
    assert game.steps[:, 0].tolist() == [reward(cells) for cells in sets]


@pytest.mark.parametrize("mode", MODES)
def test_the_batch_size_changes_the_number_of_runs_and_nothing_else(mode):
    alone, first = search(rugged(1, 12), 12, mode)
    batched, second = search(rugged(1, 12), 12, mode, batch_size=16)
    assert (batched.order, second.board.passes) == (alone.order, first.board.passes)
    assert len(second.asked) > len(first.asked)  # guesses filled the batches


@pytest.mark.parametrize("mode", MODES)
def test_rounding_noise_changes_nothing(mode):
    def clean(visible):
        return round(rugged(2, 8)(visible), 3)

    def noisy(visible):
        return clean(visible) + 1e-7 * (hash(visible) % 7)

    assert search(noisy, 8, mode)[0].order == search(clean, 8, mode)[0].order


def test_a_larger_budget_is_more_faithful():
    def overall(budget):
        means = [
            search(rugged(seed, 10), 10, mode, budget=budget, look_far=False)[0].steps[:, 0].mean()
            for seed in range(4)
            for mode in MODES
        ]
        return np.mean(means[::2]) - np.mean(means[1::2])

    assert overall(60) < overall(150) < overall(2000)


def test_finds_cells_that_only_work_together_where_greedy_wanders():
    needed = {52, 53, 64, 65}

    def reward(visible):
        return float(needed <= visible)

    greedy = SetFunction(reward, 12).game("insertion")
    ExactSearch().run(greedy, Grid(12, (240, 240)).candidates(BOX, 0.2))
    assert greedy.steps[:20, 0].max() == 0
    assert set(search(reward, 12, "insertion")[0].order[:4]) == needed


@pytest.mark.parametrize(
    ("marker_xy", "marker_cells"),
    [((30, 18), {53}), ((90, 90), {255}), ((45, 81), {215, 216, 231, 232})],
    ids=["near", "far corner", "far, across four cells and two halves"],
)
@pytest.mark.parametrize("mode", MODES)
def test_puts_the_object_and_its_marker_first(toy, marker_xy, marker_cells, mode):
    image = scene(marker_xy)
    result = vx.explain(toy, image, toy.detect(image)[0], mode)
    evidence = OBJECT_CELLS | marker_cells
    assert set(result.order[: len(evidence)]) == evidence
    assert result.rewards[len(evidence)] == pytest.approx(float(mode == "insertion"))


def test_reach_fixes_the_candidates(toy):
    image = scene((90, 90))
    result = vx.explain(toy, image, toy.detect(image)[0], reach=0.2)
    assert len(result.order) == 7 * 7
    assert max(result.rewards) == 0
