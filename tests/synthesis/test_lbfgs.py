"""The optimizer, against SciPy's solution of bounded least squares."""

import numpy as np
import pytest
import torch
from scipy.optimize import lsq_linear

from factory.synthesis.devices.backend import Backend
from factory.synthesis.optimize.lbfgs import Lbfgs, Problem


def least_squares(seed, batch):
    generator = torch.Generator().manual_seed(seed)
    matrix, goal = (torch.randn(batch, 40, n, generator=generator, dtype=torch.float64) for n in (25, 1))
    return matrix * torch.logspace(0, 1, 25), 10 * goal


def descend(matrix, goal, iterations, limit=0.3):
    def loss(images):
        return (matrix @ images.flatten(1)[..., None] - goal).square().sum((1, 2))

    ends = torch.full((len(matrix),), limit, dtype=torch.float64)
    return Backend().minimize(Problem(loss, torch.zeros(len(matrix), 1, 5, 5).double(), (-ends, ends)), iterations)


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


def test_a_step_changes_its_state_in_place():
    """A recorded step is replayed on the same memory."""
    ends = torch.ones(2)
    optimizer = Lbfgs(
        Problem(lambda x: (x.cumsum(3) - 0.3).square().sum((1, 2, 3)), torch.zeros(2, 1, 4, 4), (-ends, ends)), 9
    )

    def tensors():
        state = vars(optimizer) | vars(optimizer._history)
        return {name: value for name, value in state.items() if isinstance(value, torch.Tensor)}

    before = tensors()
    places, first = {name: value.data_ptr() for name, value in before.items()}, before["_loss"].clone()
    for _ in range(5):
        optimizer.step()
    assert {name: value.data_ptr() for name, value in tensors().items()} == places
    assert (before["_loss"] < first / 2).all()
