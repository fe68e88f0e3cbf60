"""Batched L-BFGS with bounds on the pixels.

Every step evaluates one trial image for each member of the batch. A member whose trial is accepted takes a new
direction, and the others shorten their step. So each has its own line search and its own history. The first step is a
fixed share of the pixels' range, so multiplying the whole loss by a constant changes nothing but rounding.

A step has fixed shapes, reads nothing back from the device, and updates its state in place, so that a GPU can record it
once and replay it. That is why it chooses with masks, and never with `if`.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from factory.synthesis import kernels

Loss = Callable[[Tensor], Tensor]  # It takes a batch of images to one value for each.

HISTORY = 20
_SUFFICIENT_DECREASE = 1e-4  # This is Armijo's constant.
_FIRST_STEP = 0.01  # as a share of the pixels' range
# After so many failed trials in a row, a member forgets its history, or gives up.
_FORGET_AFTER = 5
GIVE_UP_AFTER = 14


def unchanged(gradient: Tensor) -> Tensor:
    return gradient


@dataclass(frozen=True)
class Problem:
    loss: Loss
    start: Tensor
    bounds: tuple[Tensor, Tensor]  # the lowest and the highest value of each member's pixels
    precondition: Callable[[Tensor], Tensor] = unchanged  # It must be linear, symmetric and positive.
    history: int = HISTORY


@dataclass
class Descent:
    """The end of a synthesis. Every field has the batch as its first axis."""

    images: Tensor
    losses: Tensor  # at the start and after each iteration; the last one repeats where a member stalled
    iterations: Tensor
    evaluations: Tensor
    stalled: Tensor
    clipped: Tensor  # for each pixel, whether it is held at a bound
    free: "Descent | None" = None  # the first part, if the rest was held to a histogram


def _update_where(mask: Tensor, state: Tensor, new: Tensor) -> Tensor:
    """Overwrites the state in place where the mask is true, and returns it."""
    if kernels.can_take(state) and mask.numel() == 1:
        # On a CPU, reading the mask costs nothing, and copying is faster than choosing.
        return state.copy_(new) if mask else state
    return torch.where(mask, new, state, out=state)


def _dot(left: Tensor, right: Tensor) -> Tensor:
    return (left * right).sum(1, keepdim=True)


class _History:
    """The last steps s and gradient changes y, in the compact form of Byrd, Nocedal & Schnabel (1994).

    It holds the inverse of R, the triangle of products s_i·y_j with i no newer than j. Dropping the oldest pair only
    clears a row and a column of that inverse, so the pairs can lie in a ring and nothing is ever solved.
    """

    def __init__(self, like: Tensor, length: int) -> None:
        batch, pixels = like.shape
        self.steps = like.new_zeros(batch, length, pixels)
        self.changes = like.new_zeros(batch, length, pixels)
        self.curvatures = like.new_zeros(batch, 1, length)  # s_i·y_i
        self.inverse = like.new_zeros(batch, length, length)
        self.slots = torch.arange(length, device=like.device)
        self.first_rows = length * torch.arange(batch, device=like.device)
        self.next_slot = torch.zeros_like(self.first_rows)

    def add(self, step: Tensor, change: Tensor, curvature: Tensor, is_kept: Tensor) -> None:
        """The members for which `is_kept` is true replace their oldest pair."""
        next_rows = self.first_rows + self.next_slot
        for ring, new in (self.steps, step), (self.changes, change):
            rows = ring.flatten(0, 1)
            oldest = rows.index_select(0, next_rows)
            rows.index_copy_(0, next_rows, _update_where(is_kept, oldest, new))

        # From here on, vectors are rows of shape (batch, 1, n).
        is_replaced = ((self.slots == self.next_slot[:, None]) & is_kept)[:, None]
        curvature = curvature[:, None]
        _update_where(is_replaced, self.curvatures, curvature)
        self.inverse.masked_fill_(is_replaced | is_replaced.mT, 0)
        # R gains the column r = S y, with s·y below it. So its inverse gains -R⁻¹ r / s·y, with 1 / s·y below that.
        solved = change[:, None].bmm(self.steps.mT).bmm(self.inverse.mT)
        new_column = solved.masked_fill_(is_replaced, -1) / -curvature
        _update_where(is_replaced, self.inverse, new_column.mT)
        self.next_slot.add_(is_kept[:, 0]).remainder_(len(self.slots))

    def forget(self, members: Tensor) -> None:
        self.inverse.masked_fill_(members[:, :, None], 0)

    def times_inverse_hessian(self, gradient: Tensor, initial_inverse: Callable[[Tensor], Tensor]) -> Tensor:
        """The two-loop recursion, with each loop as matrix products. It overwrites the gradient."""
        gradient = gradient[:, None]
        alpha = gradient.bmm(self.steps.mT).bmm(self.inverse.mT)
        gradient.baddbmm_(alpha, self.changes, alpha=-1)
        result = initial_inverse(gradient[:, 0])[:, None]
        alpha_minus_beta = (self.curvatures * alpha).baddbmm_(result, self.changes.mT, alpha=-1).bmm(self.inverse)
        return result.baddbmm_(alpha_minus_beta, self.steps)[:, 0]


class Lbfgs:
    """`budgets` gives each member its own number of iterations, from 1 to `iterations`.

    In here, images are flattened to (batch, pixels), and a number for each member is (batch, 1).
    """

    def __init__(self, problem: Problem, iterations: int, budgets: Tensor | None = None) -> None:
        self._problem = problem
        self._shape = problem.start.shape
        self._budget = iterations if budgets is None else budgets[:, None]
        self._low, self._high = (bound[:, None] for bound in problem.bounds)
        self._pixels = problem.start.flatten(1).clamp(self._low, self._high)
        loss, gradient = self._evaluate(self._pixels)
        # Autograd may hand back an expanded view, which could not be written to.
        self._loss = loss.clone()
        self._gradient = gradient.clone()
        self._history = _History(self._pixels, min(problem.history, iterations))

        gradient_size = self._precondition(self._gradient).square().mean(1, keepdim=True).sqrt()
        self._initial_scale = _FIRST_STEP * (self._high - self._low) / gradient_size.clamp_min(1e-30)
        self._step_length = torch.ones_like(self._loss)
        self._failures = torch.zeros_like(self._loss, dtype=torch.long)
        self._iterations = torch.zeros_like(self._failures)
        self._evaluations = torch.ones_like(self._failures)
        self._losses = self._loss.repeat(1, iterations + 1)
        self._is_active = self._loss.isfinite()

    def step(self) -> None:
        trial = torch.addcmul(self._pixels, self._step_length, self._uphill(), value=-1)
        trial.clamp_min_(self._low).clamp_max_(self._high)
        loss, gradient = self._evaluate(trial)

        step = trial - self._pixels
        slope = _dot(self._gradient, step)
        loss_change = loss - self._loss
        # A pixel that a bound held still tells nothing of the curvature along the step.
        has_moved = torch.ne(step, 0, out=torch.empty_like(step))
        gradient_change = has_moved.mul_(gradient - self._gradient)
        curvature = _dot(step, gradient_change)
        squared_change = _dot(gradient_change, self._precondition(gradient_change))

        has_fallen = (loss_change < 0) & (loss_change <= _SUFFICIENT_DECREASE * slope)
        is_accepted = self._is_active & has_fallen & (squared_change.abs() < torch.inf)
        is_convex = is_accepted & (curvature > -1e-6 * slope) & (squared_change > 0)

        self._history.add(step, gradient_change, curvature, is_convex)
        _update_where(is_convex, self._initial_scale, curvature / squared_change)
        _update_where(is_accepted, self._pixels, trial)
        _update_where(is_accepted, self._gradient, gradient)
        _update_where(is_accepted, self._loss, loss)
        self._failures.add_(self._is_active).masked_fill_(is_accepted, 0)
        forgets = self._failures == _FORGET_AFTER
        self._history.forget(forgets)

        # A failed step shrinks to the minimum of a parabola. One that is accepted but not convex was too short, and
        # doubles. Whenever the history has changed, the next step has its natural length again.
        parabola_minimum = (0.5 * slope / (slope - loss_change)).nan_to_num_(0.0).clamp_(0.1, 0.5)
        self._step_length.mul_(parabola_minimum.masked_fill_(is_accepted, 2))
        self._step_length.masked_fill_(is_convex | forgets, 1)

        self._iterations += is_accepted
        self._evaluations += self._is_active
        self._losses.scatter_(1, self._iterations, self._loss)
        self._is_active &= (self._iterations < self._budget) & (self._failures < GIVE_UP_AFTER)

    def is_active(self) -> bool:
        return bool(self._is_active.any())

    def share_done(self) -> float:
        return float(torch.where(self._is_active, self._iterations / self._budget, 1.0).mean())

    def result(self) -> Descent:
        iteration = torch.arange(self._losses.shape[1], device=self._loss.device)
        is_at_bound = (self._pixels <= self._low) | (self._pixels >= self._high)
        return Descent(
            images=self._pixels.view(self._shape),
            losses=torch.where(iteration > self._iterations, self._loss, self._losses),
            iterations=self._iterations[:, 0],
            evaluations=self._evaluations[:, 0],
            stalled=(self._iterations < self._budget)[:, 0],
            clipped=is_at_bound.view(self._shape),
        )

    def _evaluate(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        images = pixels.view(self._shape).detach().requires_grad_()
        with torch.enable_grad():
            loss = self._problem.loss(images)
            (gradient,) = torch.autograd.grad(loss, images, torch.ones_like(loss))
        return loss.detach()[:, None], gradient.reshape(pixels.shape)

    def _precondition(self, gradient: Tensor) -> Tensor:
        return self._problem.precondition(gradient.view(self._shape)).flatten(1)

    def _initial_inverse_hessian(self, gradient: Tensor) -> Tensor:
        return self._initial_scale * self._precondition(gradient)

    def _uphill(self) -> Tensor:
        """The opposite of the next step. It leaves out the pixels that the gradient presses against a bound."""
        # Masks of all pixels are floats, because comparing and choosing are ten times slower with booleans on a CPU.
        wants_to_fall = torch.gt(self._gradient, 0, out=torch.empty_like(self._gradient))
        bound_ahead = torch.lerp(self._high, self._low, wants_to_fall)
        is_free = bound_ahead.ne_(self._pixels)
        direction = self._history.times_inverse_hessian(is_free * self._gradient, self._initial_inverse_hessian)
        return direction.mul_(is_free)
