import numpy as np
import pytest
import torch
from scipy.optimize import lsq_linear

from factory.synthesis.lbfgs import Lbfgs


def least_squares(seed, batch):
    generator = torch.Generator().manual_seed(seed)
    matrix, goal = (torch.randn(batch, 40, n, generator=generator, dtype=torch.float64) for n in (25, 1))
    return matrix * torch.logspace(0, 1, 25), 10 * goal


def descend(matrix, goal, iterations, limit=0.3):
    def loss(images):
        return (matrix @ images.flatten(1)[..., None] - goal).square().sum((1, 2))

    ends = torch.full((len(matrix),), limit, dtype=torch.float64)
    return Lbfgs(loss, torch.zeros(len(matrix), 5, 5).double(), (-ends, ends), iterations).run(lambda share: None)


@pytest.mark.parametrize("seed", range(5))
def test_it_finds_the_bounded_minimum(seed):
    matrix, goal = least_squares(seed, 1)
    exact = lsq_linear(matrix[0].numpy(), goal[0, :, 0].numpy(), (-0.3, 0.3), "bvls")
    descent = descend(matrix, goal, 150)
    assert exact.active_mask.any()
    assert descent.losses[0, -1] == pytest.approx(2 * exact.cost, rel=1e-6)
    assert (descent.clipped.flatten().numpy() == (exact.active_mask != 0)).all()
    assert (np.diff(descent.losses[0]) <= 0).all()


def test_members_of_a_batch_are_independent_even_of_a_bad_one():
    matrix, goal = least_squares(0, 3)
    goal[1] = torch.nan
    together = descend(matrix, goal, 25)
    assert together.iterations.tolist() == [25, 0, 25]
    for member in 0, 2:
        alone = descend(matrix[member, None], goal[member, None], 25)
        assert torch.allclose(alone.images[0], together.images[member], atol=1e-8)
        assert alone.evaluations[0] == together.evaluations[member]


def test_it_stops_where_nothing_more_can_be_gained():
    descent = descend(*least_squares(0, 1), 5000)
    assert descent.stalled and descent.evaluations < 1000
