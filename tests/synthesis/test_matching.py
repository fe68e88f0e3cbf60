"""Matching a gray histogram: once at the end, and by ranks within a descent."""

import pytest
import torch

from factory.synthesis.matching.palette import match
from factory.synthesis.matching.sorting import stable_sort
from factory.synthesis.optimize import ranking
from tests.synthesis.sources import SATURATED, TWO_TONE


@pytest.mark.parametrize("seed", range(10))
def test_histogram_matching_is_exact_and_keeps_the_order(seed):
    torch.manual_seed(seed)
    shape = (2, 1, *torch.randint(8, 50, (2,)).tolist())
    level_count = 2 + 7000 * seed
    originals = torch.randint(level_count, shape) / 65535
    images = torch.randn(shape).clamp(0, 1)
    matched = match("histogram", images, originals, torch.randn(shape))
    assert torch.equal(matched.flatten(1).sort().values, originals.flatten(1).sort().values)
    for before, after in zip(images.flatten(1), matched.flatten(1), strict=True):
        is_reversed_pair = (before[:, None] < before) & (after[:, None] > after)
        assert not is_reversed_pair.any()


def test_ties_draw_no_gradient():
    torch.manual_seed(0)
    matched = match("histogram", torch.zeros(1, 1, 64, 64), torch.rand(1, 1, 64, 64), torch.randn(1, 1, 64, 64))
    assert abs(matched[0, 0, :32].mean() - matched[0, 0, 32:].mean()) < 0.03


def test_the_fast_sort_is_the_stable_sort():
    values = torch.randn(2, 3, 500, generator=torch.Generator().manual_seed(0)).round(decimals=1)  # with 0 and -0
    values[0, 0, :4] = torch.tensor([torch.inf, -torch.inf, 1e-42, -1e-42])
    for layout in values, values.mT:
        ascending, order = stable_sort(layout)
        expected = layout.sort(stable=True)
        assert torch.equal(ascending, expected.values)
        assert torch.equal(order, expected.indices)


def test_the_gradient_through_the_ranks_predicts_the_change():
    random = torch.Generator().manual_seed(0)
    keys, direction, other_noise = torch.randn(3, 1, 1, 128, 128, generator=random)
    levels = torch.rand(1, 1, 128 * 128, generator=random).square().sort().values
    # Both have a part that is proportional to the keys. That changes no rank, so the gradient must ignore it.
    step = 0.05 * (direction + keys)
    image_gradient = other_noise + direction + 3 * keys

    by_rank = ranking.ByRank(levels)
    (key_gradient,) = torch.autograd.grad(by_rank(keys.requires_grad_()), keys, image_gradient)
    change = (image_gradient * (by_rank(keys + step) - by_rank(keys - step))).sum() / 2
    assert (key_gradient * step).sum().item() == pytest.approx(change.item(), rel=0.05)


def test_the_steps_of_rounding_are_spread():
    rounded = torch.from_numpy(SATURATED).float()
    levels = ranking.spread_levels(rounded)
    assert (levels.diff() >= 0).all()
    assert len(levels.unique()) > 10 * len(rounded.unique())
    assert levels.mean() == pytest.approx(rounded.mean())
    assert (levels == 0).sum() == (rounded == 0).sum()


def test_a_pictures_own_tones_are_not_spread():
    four_tones = torch.from_numpy(TWO_TONE // 2).float()
    four_tones[:, 31:] += 60
    assert (ranking.spread_levels(four_tones) == four_tones.flatten().sort().values).all()
