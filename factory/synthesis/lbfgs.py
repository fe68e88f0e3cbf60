"""Batched L-BFGS with pixel bounds. A step has fixed shapes, reads nothing back from the device, and updates its
state in place, so that it can be recorded once and replayed.

Every step evaluates one trial image for each member. A member whose trial is accepted takes a new direction, and the
others shorten their step, so each has its own line search and history.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

Loss = Callable[[Tensor], Tensor]  # a batch of images to (batch,)

HISTORY = 20
_SUFFICIENT_DECREASE = 1e-4
_FORGET_AFTER = 5  # failed trials in a row
_GIVE_UP_AFTER = 14


@dataclass(frozen=True)
class Problem:
    loss: Loss
    start: Tensor
    bounds: tuple[Tensor, Tensor]  # each (batch,)
    precondition: Callable[[Tensor], Tensor] = lambda gradient: gradient  # symmetric, positive and linear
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


def _update(state: Tensor, which: Tensor, new: Tensor) -> None:
    torch.where(which, new, state, out=state)


def _dot(left: Tensor, right: Tensor) -> Tensor:
    return (left * right).sum(1, keepdim=True)


def _project(rows: Tensor, vector: Tensor) -> Tensor:
    """(batch, m, n) and (batch, n) to (batch, m)."""
    return torch.bmm(vector[:, None], rows.mT)[:, 0]


def _combine(rows: Tensor, weights: Tensor) -> Tensor:
    """(batch, m, n) and (batch, m) to (batch, n)."""
    return torch.bmm(weights[:, None], rows)[:, 0]


class _History:
    """The last steps s and gradient changes y, in the compact form of Byrd, Nocedal & Schnabel (1994).

    It holds the inverse of R, the triangle of products s_i·y_j with i no newer than j. Dropping the oldest pair only
    clears a row and a column of that inverse, so the pairs can lie in a ring and nothing is ever solved.
    """

    def __init__(self, like: Tensor, length: int) -> None:
        batch, pixels = like.shape
        self.steps = like.new_zeros(batch, length, pixels)
        self.changes = like.new_zeros(batch, length, pixels)
        self.curvatures = like.new_zeros(batch, length)
        self.inverse = like.new_zeros(batch, length, length)
        self.members = torch.arange(batch, device=like.device)
        self.slots = torch.arange(length, device=like.device)
        self.next = torch.zeros_like(self.members)

    def add(self, step: Tensor, change: Tensor, curvature: Tensor, keep: Tensor) -> None:
        at = self.members, self.next
        self.steps[at] = torch.where(keep, step, self.steps[at])
        self.changes[at] = torch.where(keep, change, self.changes[at])
        replaced = (self.slots == self.next[:, None]) & keep
        _update(self.curvatures, replaced, curvature)
        self.inverse.masked_fill_(replaced[:, :, None] | replaced[:, None, :], 0)
        column = (replaced.to(step.dtype) - _project(self.inverse, _project(self.steps, change))) / curvature
        _update(self.inverse, replaced[:, None, :], column[:, :, None])
        self.next.add_(keep[:, 0]).remainder_(len(self.slots))

    def forget(self, which: Tensor) -> None:
        self.inverse.masked_fill_(which[:, :, None], 0)

    def solve(self, gradient: Tensor, initial: Callable[[Tensor], Tensor]) -> Tensor:
        """The inverse Hessian times the gradient, given the initial inverse Hessian."""
        alpha = _project(self.inverse, _project(self.steps, gradient))
        core = initial(gradient - _combine(self.changes, alpha))
        beta = _combine(self.inverse, self.curvatures * alpha - _project(self.changes, core))
        return core + _combine(self.steps, beta)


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
        self._history = _History(self._pixels, problem.history)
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
            (gradient,) = torch.autograd.grad(value.sum(), images)
        return value.detach()[:, None], gradient.reshape(pixels.shape)

    def _direction(self) -> Tensor:
        pixels, gradient = self._pixels, self._gradient
        free = (torch.where(gradient > 0, pixels - self._low, self._high - pixels) > 0).to(pixels.dtype)
        return -free * self._history.solve(free * gradient, lambda flat: self._scale * self._precondition(flat))

    def step(self) -> None:
        trial = torch.addcmul(self._pixels, self._length, self._direction()).clamp(self._low, self._high)
        value, gradient = self._evaluate(trial)
        step = trial - self._pixels
        slope, gain = _dot(self._gradient, step), value - self._value
        # A pixel that a bound held still tells nothing of the curvature along the step.
        change = (gradient - self._gradient) * step.sign().abs()
        curvature, spread = _dot(step, change), _dot(change, self._precondition(change))
        accepted = self._active & (gain < 0) & (gain <= _SUFFICIENT_DECREASE * slope) & spread.isfinite()
        convex = accepted & (curvature > -1e-6 * slope) & (spread > 0)

        self._history.add(step, change, curvature, convex)
        _update(self._scale, convex, curvature / spread)
        _update(self._pixels, accepted, trial)
        _update(self._gradient, accepted, gradient)
        _update(self._value, accepted, value)

        parabola = (-slope / (2 * (gain - slope))).nan_to_num(0.0).clamp(0.1, 0.5)
        self._failures.add_(self._active).masked_fill_(accepted, 0)
        forget = self._failures == _FORGET_AFTER
        self._history.forget(forget)
        self._length.mul_(parabola.masked_fill_(accepted, 2)).masked_fill_(convex | forget, 1)

        self._iterations += accepted
        self._evaluations += self._active
        self._losses.scatter_(1, self._iterations, self._value)
        self._active &= (self._iterations < self._budget) & (self._failures < _GIVE_UP_AFTER)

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
