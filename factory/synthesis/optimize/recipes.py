"""How a texture model descends: as published, or so that the histogram and the statistics hold together.

Matching the histogram after the descent undoes much of it. So the refined recipe has two stages. The free stage is the
published descent, because the first steps decide what kind of picture comes out. The ranked stage then works on images
that already have the histogram, and changes only which pixel gets which gray level (see ranking.py).

Colors have no order, and so no ranks. In color, the later stages add a distance from the palette's colors to the loss.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise

import torch
from torch import Tensor

from factory.synthesis.devices.backend import Backend, OnProgress, part_of
from factory.synthesis.matching.colors import ColorDistribution
from factory.synthesis.optimize import ranking
from factory.synthesis.optimize.lbfgs import Descent, Loss, Problem, unchanged
from factory.synthesis.optimized import Optimized
from factory.synthesis.targets import Targets, bounds, per_image, pixel_range

_START_CONTRAST = 0.1  # the SD of the starting noise, as a share of the range of gray levels
_RANKED_SHARE = 1 / 3  # the most that the ranked stage takes of the iterations
_LARGEST_UNBLURRED_SHARE = 0.75  # of a gradient, in the ranked stage

# Where the stages of a descent in color end, as shares of the iterations. The first stage is free.
_STAGE_ENDS_WITH_FIXED_WEIGHT = (0.15, 1)
# The first matching mostly removes wrong hues. A second one shows better how large the weight must be.
_STAGE_ENDS_WITH_ESTIMATED_WEIGHT = (1 - _RANKED_SHARE, 1 - 2 / 3 * _RANKED_SHARE, 1)
_COLOR_WEIGHT_FACTOR = 3  # undoing a matching of colors costs this many times the loss that the matching added


@dataclass(frozen=True)
class Filter:
    """A preconditioner that scales each frequency. `gain` is laid out as `rfft2` gives them."""

    gain: Tensor

    def __call__(self, images: Tensor) -> Tensor:
        return torch.fft.irfft2(torch.fft.rfft2(images).mul_(self.gain), images.shape[2:])


@dataclass(frozen=True)
class _Run:
    """What the stages of one descent share."""

    backend: Backend
    problem: Problem  # the model's own
    iterations: int  # of all stages together
    noise: Tensor
    progress: OnProgress

    def stage(self, problem: Problem, budgets: Tensor, begin: float, end: float) -> Descent:
        """Gives each member its budget of steps. The progress runs from the share `begin` to the share `end`."""
        return self.backend.minimize(problem, self.iterations, part_of(self.progress, begin, end), budgets)


def histogram_targets(setting: Optimized, sources: Tensor) -> Targets:
    """The targets that `descend` needs: the sources' range, and their histogram only if the descent is to hold it."""
    targets = pixel_range(sources)
    if not setting.holds_histogram():
        return targets
    if setting.color:
        return targets | {"colors": sources}
    levels = torch.stack([ranking.spread_levels(channel) for channel in sources.flatten(0, 1)])
    return targets | {"levels": levels.unflatten(0, sources.shape[:2])}


def from_gray_noise(loss: Loss, noise: Tensor, targets: Targets) -> Problem:
    """The problem of minimizing `loss` within the targets' range, from faint white noise in the middle of it."""
    low, high = bounds(targets)
    start = per_image((low + high) / 2) + _START_CONTRAST * per_image(high - low) * noise
    return Problem(loss, start, (low, high))


def descend(
    backend: Backend,
    problem: Problem,
    iterations: int,
    noise: Tensor,
    targets: Targets,
    progress: OnProgress,
    color_weight: float | None = None,
    ranked_share: float = _RANKED_SHARE,
) -> Descent:
    """Minimizes the problem, and holds the histogram or the colors if `histogram_targets` gave any.

    `noise` decides the order of equal pixels. `color_weight` is the weight of the distance from the palette's colors. A
    model whose loss has no units can name one; otherwise it is estimated from what matching the colors costs.
    """
    run = _Run(backend, problem, iterations, noise, progress)
    if "colors" in targets:
        return _descend_holding_colors(run, ColorDistribution(targets["colors"]), color_weight)
    if "levels" in targets:
        return _descend_holding_histogram(run, targets["levels"], ranked_share)
    return backend.minimize(problem, iterations, progress)


def _descend_holding_histogram(run: _Run, levels: Tensor, ranked_share: float) -> Descent:
    # Where most pixels share a few tones, reordering them soon ends, so those members keep more steps free.
    movable_share = ranking.movable_share(levels)
    ranked_steps = (ranked_share * run.iterations * movable_share.sqrt()).long().clamp_min(1)
    free = run.stage(run.problem, run.iterations - ranked_steps, begin=0, end=1 - ranked_share)

    by_rank = ranking.ByRank(levels)
    low, high = run.problem.bounds
    reordering = replace(
        run.problem,
        loss=lambda keys: run.problem.loss(by_rank(keys)),
        start=ranking.keys_of(free.images, run.noise),
        bounds=(2 * low - high, 2 * high - low),  # out of reach, as keys that met at a bound would lose their order
        precondition=_smoothed_preconditioner(run.problem, movable_share),
    )
    ranked = run.stage(reordering, run.iterations - free.iterations, begin=1 - ranked_share, end=1)
    return _joined(free, replace(ranked, images=by_rank(ranked.images)), run.problem)


def _smoothed_preconditioner(problem: Problem, movable_share: Tensor) -> Callable[[Tensor], Tensor]:
    """The problem's preconditioner between two blurs, which are the stronger the fewer tones a picture has.

    Without them, single pixels would be dithered to imitate a gray that the histogram lacks.
    """
    height, width = problem.start.shape[2:]
    fy = torch.fft.fftfreq(height, device=movable_share.device)[:, None]
    fx = torch.fft.rfftfreq(width, device=movable_share.device)
    binomial_gain = ((torch.pi * fy).cos() * (torch.pi * fx).cos()) ** 2  # of the taps 1, 2, 1 along both axes
    unblurred_share = _LARGEST_UNBLURRED_SHARE * per_image(movable_share)
    blur = Filter(binomial_gain + unblurred_share * (1 - binomial_gain))

    # Where all three are filters, one pair of transforms does for them all.
    if problem.precondition is unchanged:
        return Filter(blur.gain**2)
    if isinstance(problem.precondition, Filter):
        return Filter(blur.gain**2 * problem.precondition.gain)
    return lambda gradient: blur(problem.precondition(blur(gradient)))


def _descend_holding_colors(run: _Run, colors: ColorDistribution, fixed_weight: float | None) -> Descent:
    shares = _STAGE_ENDS_WITH_ESTIMATED_WEIGHT if fixed_weight is None else _STAGE_ENDS_WITH_FIXED_WEIGHT
    ends = sorted({max(1, int(run.iterations * share)) for share in shares})  # in a short run, stages coincide

    budgets = run.noise.new_full((len(run.noise),), ends[0], dtype=torch.long)
    descent = run.stage(run.problem, budgets, begin=0, end=ends[0] / run.iterations)
    for begin, end in pairwise(ends):
        if fixed_weight is None:
            start = colors.impose(descent.images, run.noise)
            weight = _estimate_color_weight(run.problem, colors, descent, start)
        else:
            start = descent.images
            weight = run.noise.new_tensor(fixed_weight)
        problem = _with_color_distance(replace(run.problem, start=start), colors, weight)
        stage = run.stage(problem, end - descent.iterations, begin=begin / run.iterations, end=end / run.iterations)
        descent = _joined(descent, stage, run.problem)
        descent.losses[:, -1] = run.problem.loss(descent.images)  # the model's own, without the distance of colors
    return descent


def _estimate_color_weight(problem: Problem, colors: ColorDistribution, descent: Descent, matched: Tensor) -> Tensor:
    """Each member's weight, from the loss that matching its colors added and from how far that moved its pixels."""
    matched_loss = problem.loss(matched)
    added_loss = torch.maximum(matched_loss - descent.losses[:, -1], matched_loss / 10)
    distance_moved = colors.mean_squared_difference(matched, descent.images)
    return _COLOR_WEIGHT_FACTOR * added_loss / (distance_moved + 1e-9)


def _with_color_distance(problem: Problem, colors: ColorDistribution, weight: Tensor) -> Problem:
    """Adds the distance from the colors to the loss, and keeps the steps to the directions in which those vary."""
    return replace(
        problem,
        loss=lambda images: problem.loss(images) + weight * colors.distance(images),
        precondition=lambda gradient: colors.project(problem.precondition(colors.project(gradient))),
    )


def _joined(earlier: Descent, later: Descent, problem: Problem) -> Descent:
    """Two stages as one descent. Each member's curve goes on from the iteration at which its earlier stage ended."""
    iterations = torch.arange(earlier.losses.shape[1], device=earlier.losses.device)
    later_iterations = iterations - earlier.iterations[:, None]
    later_losses = later.losses.gather(1, later_iterations.clamp_min(0))
    low, high = problem.bounds
    return Descent(
        images=later.images,
        losses=torch.where(later_iterations > 0, later_losses, earlier.losses),
        iterations=earlier.iterations + later.iterations,
        evaluations=earlier.evaluations + later.evaluations,
        stalled=later.stalled,
        clipped=(later.images <= per_image(low)) | (later.images >= per_image(high)),
        free=earlier if earlier.free is None else earlier.free,
    )
