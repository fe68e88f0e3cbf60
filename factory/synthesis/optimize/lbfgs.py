"""Batched L-BFGS with pixel bounds. A step has fixed shapes, reads nothing back from the device, and updates its
state in place, so that it can be recorded once and replayed.

Every step evaluates one trial image for each member. A member whose trial is accepted takes a new direction, and the
others shorten their step, so each has its own line search and history.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from factory.synthesis import kernels

Loss = Callable[[Tensor], Tensor]  # a batch of images to (batch,)

HISTORY = 20
_SUFFICIENT_DECREASE = 1e-4
_FORGET_AFTER = 5  # failed trials in a row
GIVE_UP_AFTER = 14


def unchanged(gradient: Tensor) -> Tensor:
    return gradient


@dataclass(frozen=True)
class Problem:
    loss: Loss
    start: Tensor
    bounds: tuple[Tensor, Tensor]  # each (batch,)
    precondition: Callable[[Tensor], Tensor] = unchanged  # symmetric, positive and linear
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


def _update(state: Tensor, which: Tensor, new: Tensor) -> Tensor:
    if kernels.can_take(state) and which.numel() == 1:  # on a CPU, reading is free and copying is cheap
        return state.copy_(new) if which else state
    return torch.where(which, new, state, out=state)


def _dot(left: Tensor, right: Tensor) -> Tensor:
    return (left * right).sum(1, keepdim=True)


class _History:
    """The last steps s and gradient changes y, in the compact form of Byrd, Nocedal & Schnabel (1994).

    It holds the inverse of R, the triangle of products s_i·y_j with i no newer than j. Dropping the oldest pair only
    clears a row and a column of that inverse, so the pairs can lie in a ring and nothing is ever solved. Vectors are
    rows here, (batch, 1, n).
    """

    def __init__(self, like: Tensor, length: int) -> None:
        batch, pixels = like.shape
        self.steps = like.new_zeros(batch, length, pixels)
        self.changes = like.new_zeros(batch, length, pixels)
        self.curvatures = like.new_zeros(batch, 1, length)
        self.inverse = like.new_zeros(batch, length, length)
        self.slots = torch.arange(length, device=like.device)
        self.first_rows = length * torch.arange(batch, device=like.device)
        self.next = torch.zeros_like(self.first_rows)

    def add(self, step: Tensor, change: Tensor, curvature: Tensor, keep: Tensor) -> None:
        at = self.first_rows + self.next
        for ring, new in (self.steps, step), (self.changes, change):
            rows = ring.flatten(0, 1)
            rows.index_copy_(0, at, _update(rows.index_select(0, at), keep, new))
        replaced, curvature = ((self.slots == self.next[:, None]) & keep)[:, None], curvature[:, None]
        _update(self.curvatures, replaced, curvature)
        self.inverse.masked_fill_(replaced | replaced.mT, 0)
        column = change[:, None].bmm(self.steps.mT).bmm(self.inverse.mT).masked_fill_(replaced, -1) / -curvature
        _update(self.inverse, replaced, column.mT)
        self.next.add_(keep[:, 0]).remainder_(len(self.slots))

    def forget(self, which: Tensor) -> None:
        self.inverse.masked_fill_(which[:, :, None], 0)

    def solve(self, gradient: Tensor, initial: Callable[[Tensor], Tensor]) -> Tensor:
        """The inverse Hessian times the gradient, given the initial inverse Hessian. It uses the gradient up."""
        gradient = gradient[:, None]
        alpha = gradient.bmm(self.steps.mT).bmm(self.inverse.mT)
        core = initial(gradient.baddbmm_(alpha, self.changes, alpha=-1)[:, 0])[:, None]
        beta = (self.curvatures * alpha).baddbmm_(core, self.changes.mT, alpha=-1).bmm(self.inverse)
        return core.baddbmm_(beta, self.steps)[:, 0]


class Lbfgs:
    """`budgets` gives each member its own number of steps, from 1 to `iterations`."""

    def __init__(self, problem: Problem, iterations: int, budgets: Tensor | None = None) -> None:
        start = problem.start
        self._loss, self._shape = problem.loss, start.shape
        self._budget = iterations if budgets is None else budgets[:, None]
        self._precondition = lambda flat: problem.precondition(flat.view(start.shape)).flatten(1)
        self._low, self._high = (bound[:, None] for bound in problem.bounds)
        self._pixels = start.flatten(1).clamp(self._low, self._high)
        # Autograd may hand back an expanded view, which could not be written to.
        self._value, self._gradient = (part.clone() for part in self._evaluate(self._pixels))
        self._history = _History(self._pixels, min(problem.history, iterations))
        # The first trial moves the pixels by a hundredth of their range.
        size = self._precondition(self._gradient).square().mean(1, keepdim=True).sqrt()
        self._scale = 0.01 * (self._high - self._low) / size.clamp_min(1e-30)
        self._length = torch.ones_like(self._value)
        self._failures = torch.zeros_like(self._value, dtype=torch.long)
        self._iterations = torch.zeros_like(self._failures)
        self._evaluations = torch.ones_like(self._failures)
        self._losses = self._value.repeat(1, iterations + 1)
        self._active = self._value.isfinite()

    def _evaluate(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        images = pixels.view(self._shape).detach().requires_grad_()
        with torch.enable_grad():
            value = self._loss(images)
            (gradient,) = torch.autograd.grad(value, images, torch.ones_like(value))
        return value.detach()[:, None], gradient.reshape(pixels.shape)

    def _uphill(self) -> Tensor:
        """Pixels that the gradient presses against a bound stay out of it."""
        pixels, gradient = self._pixels, self._gradient
        # Masks of all pixels are floats, because comparing and choosing are ten times slower with booleans on a CPU.
        falling = torch.gt(gradient, 0, out=torch.empty_like(gradient))
        free = torch.lerp(self._high, self._low, falling).ne_(pixels)
        return self._history.solve(free * gradient, lambda flat: self._scale * self._precondition(flat)).mul_(free)

    def step(self) -> None:
        trial = torch.addcmul(self._pixels, self._length, self._uphill(), value=-1)
        value, gradient = self._evaluate(trial.clamp_min_(self._low).clamp_max_(self._high))
        step = trial - self._pixels
        slope, gain = _dot(self._gradient, step), value - self._value
        # A pixel that a bound held still tells nothing of the curvature along the step.
        change = torch.ne(step, 0, out=torch.empty_like(step)).mul_(gradient - self._gradient)
        curvature, spread = _dot(step, change), _dot(change, self._precondition(change))
        accepted = self._active & (gain < 0) & (gain <= _SUFFICIENT_DECREASE * slope) & (spread.abs() < torch.inf)
        convex = accepted & (curvature > -1e-6 * slope) & (spread > 0)

        self._history.add(step, change, curvature, convex)
        _update(self._scale, convex, curvature / spread)
        _update(self._pixels, accepted, trial)
        _update(self._gradient, accepted, gradient)
        _update(self._value, accepted, value)

        parabola = (0.5 * slope / (slope - gain)).nan_to_num_(0.0).clamp_(0.1, 0.5)
        self._failures.add_(self._active).masked_fill_(accepted, 0)
        forget = self._failures == _FORGET_AFTER
        self._history.forget(forget)
        self._length.mul_(parabola.masked_fill_(accepted, 2)).masked_fill_(convex | forget, 1)

        self._iterations += accepted
        self._evaluations += self._active
        self._losses.scatter_(1, self._iterations, self._value)
        self._active &= (self._iterations < self._budget) & (self._failures < GIVE_UP_AFTER)

    def is_active(self) -> bool:
        return bool(self._active.any())

    def share_done(self) -> float:
        return float(torch.where(self._active, self._iterations / self._budget, 1.0).mean())

    def result(self) -> Descent:
        steps = torch.arange(self._losses.shape[1], device=self._value.device)
        return Descent(
            images=self._pixels.view(self._shape),
            losses=torch.where(steps > self._iterations, self._value, self._losses),
            iterations=self._iterations[:, 0],
            evaluations=self._evaluations[:, 0],
            stalled=(self._iterations < self._budget)[:, 0],
            clipped=((self._pixels <= self._low) | (self._pixels >= self._high)).view(self._shape),
        )
