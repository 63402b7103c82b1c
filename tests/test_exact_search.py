import itertools

import numpy as np
import pytest

from set_games import SetFunction, rugged
from vxcode_onnx.methods.exact import ExactSearch, top_combinations


def by_the_paper(value, cells, r, top_l, gamma):
    """Algorithms 1 and 2, as slowly and plainly as they are printed."""
    order = []
    while left := [cell for cell in cells if cell not in order]:
        size = min(r, len(left)) if len(order) <= gamma * len(cells) else 1
        best = sorted(sorted(left, key=lambda cell: -value([*order, cell]))[:top_l])
        group = max(itertools.combinations(best, size), key=lambda g: value([*order, *g]))
        order += max(
            itertools.permutations(group),
            key=lambda p: sum(value([*order, *p[: i + 1]]) for i in range(size)),
        )
    return order


@pytest.mark.parametrize("mode", ["insertion", "deletion"])
@pytest.mark.parametrize(
    ("r", "top_l", "gamma"),
    [(1, 30, 0.1), (2, 30, 0.1), (2, 4, 1), (3, 5, 0.5), (4, 6, 1), (3, 9, 0)],
)
def test_follows_the_printed_algorithm(mode, r, top_l, gamma):
    reward, everything, cells = rugged(r, 4), set(range(16)), list(range(1, 15))

    def value(changed):
        return reward(set(changed)) if mode == "insertion" else -reward(everything - set(changed))

    model = SetFunction(reward, 4)
    game, search = model.game(mode), ExactSearch(r, top_l, gamma)
    search.run(game, cells)
    assert game.order == by_the_paper(value, cells, r, top_l, gamma)
    assert game.steps[:, 0].tolist() == [abs(value(game.order[:k])) for k in range(15)]
    assert len(set(model.asked)) == len(model.asked) <= search.expected_passes(14)


def test_takes_a_triangular_number_of_passes_and_breaks_ties_by_id():
    model = SetFunction(lambda visible: 0.5, 3)
    game = model.game("deletion")
    ExactSearch().run(game, [8, 2, 5, 0])
    assert game.order == [0, 2, 5, 8]
    assert model.board.passes == 1 + 4 * 5 // 2 == ExactSearch().expected_passes(4)


def test_pairs_find_cells_that_are_worthless_alone():
    model = SetFunction(lambda visible: 0.9 * ({5, 7} <= visible) + 0.01 * (0 in visible), 3)
    game = model.game("insertion")
    ExactSearch(r=2, steps=3).run(game, range(9))
    assert game.order == [5, 7, 0]


def test_steps_may_end_inside_a_group():
    game = SetFunction(rugged(0, 3), 3).game("insertion")
    ExactSearch(r=3, gamma=1, steps=4).run(game, range(9))
    assert (len(game.order), len(game.steps)) == (4, 5)


@pytest.mark.parametrize(("top_l", "r"), [(1, 1), (5, 2), (6, 6), (30, 3)])
def test_top_combinations(top_l, r):
    cells, values = np.arange(10, 20), np.array([1.0, 5, 5, 0, 9, 5, 2, 5, 5, 7])
    best = sorted(sorted(cells, key=lambda cell: -values[cell - 10])[:top_l])
    expected = [list(group) for group in itertools.combinations(best, r)]
    assert top_combinations(cells, values, top_l, r).tolist() == expected
