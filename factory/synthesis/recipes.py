"""How a texture model descends: as published, or so that the histogram and the statistics hold together.

Matching the histogram after the descent undoes much of it. So the refined recipe spends its last steps on images that
already have the histogram, and changes only which pixel gets which gray level. Its first steps are the published ones,
because they decide what kind of picture comes out.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from factory.synthesis import ranking
from factory.synthesis.lbfgs import HISTORY, Descent, Lbfgs, Loss, Progress
from factory.synthesis.models.base import Targets, bounds, pixel_range
from factory.synthesis.settings.families import Texture

_RANKED_SHARE = 1 / 3  # of the iterations
_SHARPEST = 0.75  # the most of a gradient that is left unblurred


def gray_levels(setting: Texture, sources: Tensor) -> Targets:
    """What `descend` needs of the sources. Their histogram is there only if the stimulus is to get it anyway."""
    if setting.recipe == "refined" and setting.match == "histogram" and setting.iterations > 1:
        return pixel_range(sources) | {"levels": torch.stack([ranking.spread_levels(source) for source in sources])}
    return pixel_range(sources)


def _blurred(images: Tensor) -> Tensor:
    for axis in 1, 2:
        images = (images.roll(1, axis) + 2 * images + images.roll(-1, axis)) / 4
    return images


def descend(
    loss: Loss,
    start: Tensor,
    noise: Tensor,
    targets: Targets,
    iterations: int,
    progress: Progress,
    precondition: Callable[[Tensor], Tensor] = lambda gradient: gradient,
    history: int = HISTORY,
) -> Descent:
    """`noise` orders pixels of equal value."""
    low, high = bounds(targets)
    if "levels" not in targets:
        return Lbfgs(loss, start, (low, high), iterations, precondition, history).run(progress)

    levels = targets["levels"]
    # Where most pixels share a few tones, reordering soon ends, and the steps do more good before it.
    movable = ranking.movable_share(levels)
    reserved = (_RANKED_SHARE * iterations * movable.sqrt()).long().clamp_min(1)

    def calmed(gradient: Tensor) -> Tensor:
        """Keeps single pixels from being dithered to imitate a gray that the histogram lacks, above all in tones."""
        return torch.lerp(_blurred(gradient), gradient, _SHARPEST * movable[:, None, None])

    free = Lbfgs(loss, start, (low, high), iterations, precondition, history, iterations - reserved).run(
        lambda share: progress((1 - _RANKED_SHARE) * share)
    )
    ranked = Lbfgs(
        lambda keys: loss(ranking.by_rank(keys, levels)),
        ranking.keys_of(free.images, noise),
        (2 * low - high, 2 * high - low),  # out of reach, as keys that met at a bound would lose their order
        iterations,
        lambda gradient: calmed(precondition(calmed(gradient))),
        history,
        iterations - free.iterations,
    ).run(lambda share: progress(1 - _RANKED_SHARE * (1 - share)))

    images = ranking.by_rank(ranked.images, levels)
    later = torch.arange(iterations + 1, device=images.device) - free.iterations[:, None]
    return Descent(
        images=images,
        losses=torch.where(later > 0, ranked.losses.gather(1, later.clamp_min(0)), free.losses),
        iterations=free.iterations + ranked.iterations,
        evaluations=free.evaluations + ranked.evaluations,
        stalled=ranked.stalled,
        clipped=(images <= low[:, None, None]) | (images >= high[:, None, None]),
        free=free,
    )
