"""How a texture model descends: as published, or so that the histogram and the statistics hold together.

Matching the histogram after the descent undoes much of it. So the refined recipe spends its last steps on images that
already have the histogram, and changes only which pixel gets which gray level. Its first steps are the published ones,
because they decide what kind of picture comes out. Colors have no order, so there the last steps are instead drawn
towards the distribution.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise

import torch
from torch import Tensor

from factory.synthesis.devices.backend import Backend, OnProgress
from factory.synthesis.matching.colors import ColorDistribution
from factory.synthesis.optimize import ranking
from factory.synthesis.optimize.lbfgs import Descent, Loss, Problem, unchanged
from factory.synthesis.optimized import Optimized
from factory.synthesis.targets import Targets, bounds, per_image, pixel_range

_START_CONTRAST = 0.1  # the noise's SD over the range of gray levels
_RANKED_SHARE = 1 / 3  # of the iterations
_EARLY = 0.15  # of the iterations
_COLOR_PULL = 3  # times the loss that matching the colors would add
_SHARPEST = 0.75  # the most of a gradient that is left unblurred


def gray_levels(setting: Optimized, sources: Tensor) -> Targets:
    """What `descend` needs of the sources. Their histogram is there only if the stimulus is to get it anyway."""
    if setting.holds_histogram() and setting.color:
        return pixel_range(sources) | {"colors": sources}
    if setting.holds_histogram():
        levels = torch.stack([ranking.spread_levels(plane) for plane in sources.flatten(0, 1)])
        return pixel_range(sources) | {"levels": levels.unflatten(0, sources.shape[:2])}
    return pixel_range(sources)


def from_gray_noise(loss: Loss, noise: Tensor, targets: Targets) -> Problem:
    """Starts from faint white noise in the middle of the range."""
    low, high = bounds(targets)
    return Problem(loss, per_image((low + high) / 2) + _START_CONTRAST * per_image(high - low) * noise, (low, high))


@dataclass(frozen=True)
class Filter:
    """A preconditioner that scales each frequency. `gain` is laid out as `rfft2` gives them."""

    gain: Tensor

    def __call__(self, images: Tensor) -> Tensor:
        return torch.fft.irfft2(torch.fft.rfft2(images).mul_(self.gain), images.shape[2:])


def _calmed(problem: Problem, movable: Tensor) -> Callable[[Tensor], Tensor]:
    """Keeps single pixels from being dithered to imitate a gray that the histogram lacks, above all in tones."""
    inner, (height, width) = problem.precondition, problem.start.shape[2:]
    fy, fx = torch.fft.fftfreq(height, device=movable.device), torch.fft.rfftfreq(width, device=movable.device)
    blur = ((torch.pi * fy[:, None]).cos() * (torch.pi * fx).cos()) ** 2  # of the taps 1, 2, 1 along both axes
    calm = Filter(blur + _SHARPEST * per_image(movable) * (1 - blur))
    if isinstance(inner, Filter):
        return Filter(calm.gain**2 * inner.gain)
    return Filter(calm.gain**2) if inner is unchanged else lambda gradient: calm(inner(calm(gradient)))


def descend(
    backend: Backend,
    problem: Problem,
    iterations: int,
    noise: Tensor,
    targets: Targets,
    progress: OnProgress,
    color_pull: float | None = None,
    ranked_share: float = _RANKED_SHARE,
) -> Descent:
    """`noise` orders pixels of equal value.

    A loss without units can name its `color_pull`. That then starts early, and spares the matchings that find it.
    """
    if "colors" in targets:
        colors = ColorDistribution(targets["colors"])
        return _descend_in_color(backend, problem, iterations, noise, colors, color_pull, progress)
    if "levels" not in targets:
        return backend.minimize(problem, iterations, progress)

    levels, (low, high) = targets["levels"], problem.bounds
    # Where most pixels share a few tones, reordering soon ends, and the steps do more good before it.
    movable = ranking.movable_share(levels)
    reserved = (ranked_share * iterations * movable.sqrt()).long().clamp_min(1)

    free = backend.minimize(
        problem, iterations, lambda share: progress((1 - ranked_share) * share), iterations - reserved
    )
    by_rank = ranking.ByRank(levels)
    reordering = replace(
        problem,
        loss=lambda keys: problem.loss(by_rank(keys)),
        start=ranking.keys_of(free.images, noise),
        bounds=(2 * low - high, 2 * high - low),  # out of reach, as keys that met at a bound would lose their order
        precondition=_calmed(problem, movable),
    )
    ranked = backend.minimize(
        reordering, iterations, lambda share: progress(1 - ranked_share * (1 - share)), iterations - free.iterations
    )

    return _joined(free, replace(ranked, images=by_rank(ranked.images)), problem)


def _descend_in_color(
    backend: Backend,
    problem: Problem,
    iterations: int,
    noise: Tensor,
    colors: ColorDistribution,
    pull: float | None,
    progress: OnProgress,
) -> Descent:
    def stage(problem: Problem, done: Tensor, begin: int, end: int) -> Descent:
        return backend.minimize(
            problem, iterations, lambda share: progress((begin + share * (end - begin)) / iterations), end - done
        )

    def drawn(so_far: Descent) -> Problem:
        start, weight = so_far.images, noise.new_tensor(pull or 0)
        if pull is None:
            start = colors.impose(so_far.images, noise)
            after = problem.loss(start)
            damage = torch.maximum(after - so_far.losses[:, -1], after / 10)
            weight = _COLOR_PULL * damage / (colors.between(start, so_far.images) + 1e-9)
        return replace(
            problem,
            loss=lambda images: problem.loss(images) + weight * colors.distance(images),
            start=start,
            precondition=lambda gradient: colors.within(problem.precondition(colors.within(gradient))),
        )

    # The first matching mostly removes wrong hues. A second one shows better how strong the pull must be.
    shares = (_EARLY, 1) if pull else (1 - _RANKED_SHARE, 1 - 2 / 3 * _RANKED_SHARE, 1)
    ends = sorted({max(1, int(iterations * share)) for share in shares})
    descent = stage(problem, noise.new_zeros(len(noise), dtype=torch.long), 0, ends[0])
    for begin, end in pairwise(ends):
        descent = _joined(descent, stage(drawn(descent), descent.iterations, begin, end), problem)
        descent.losses[:, -1] = problem.loss(descent.images)  # the model's own, without the pull
    return descent


def _joined(free: Descent, held: Descent, problem: Problem) -> Descent:
    low, high = map(per_image, problem.bounds)
    later = torch.arange(free.losses.shape[1], device=low.device) - free.iterations[:, None]
    return Descent(
        images=held.images,
        losses=torch.where(later > 0, held.losses.gather(1, later.clamp_min(0)), free.losses),
        iterations=free.iterations + held.iterations,
        evaluations=free.evaluations + held.evaluations,
        stalled=held.stalled,
        clipped=(held.images <= low) | (held.images >= high),
        free=free.free or free,
    )
