"""What to add to the variance of a map that hardly varies, before errors are divided by it.

A grating leaves some scales empty, and its magnitudes are constant. Measured against those variances, a few errors
would outweigh all others by 1e8, and the descent would lower them by draining the bands that hold the pattern. Both
floors are close to zero for a photograph.
"""

from torch import Tensor

from factory.synthesis.pyramid.pooled_statistics import Statistics

_FALLOFF = 0.1  # how much less a scale counts as a neighbor for each octave between
_BANDS_IN_RESIDUAL = 12  # it holds all coarser octaves and orientations, so in a photograph it dwarfs any one band
_EMPTY_BELOW, _EMPTY_FLOOR = 0.05, 0.5  # shares of the neighboring scales' variance
_STEADY_BELOW, _STEADY_FLOOR = 0.15, 1.5  # shares of the bands' variance; the magnitudes of noise have 0.43 of it


def _floor(variance: Tensor, usual: Tensor, below: float, height: float) -> Tensor:
    return height * usual / (1 + (variance / (below * usual + 1e-20)) ** 4)


def periodic_floors(statistics: Statistics) -> dict[tuple[str, int], Tensor]:
    """A (batch, window, 1) floor for each kind of map and level but the pixels."""
    scales, orientations = max(level for _, level in statistics), statistics["magnitudes", 0].variance.shape[2]
    maps = [("highpass", 0), *(("phases", level) for level in range(scales)), ("lowpass", scales)]
    powers = [statistics[key].variance[..., :orientations].mean(2, keepdim=True) for key in maps]
    as_neighbors = [*powers[:-1], powers[-1] / _BANDS_IN_RESIDUAL]
    floors = {}
    for (kind, level), moments in statistics.items():
        if kind == "pixels":
            continue
        own = 0 if kind == "highpass" else level + 1
        others = [
            power * _FALLOFF ** (abs(index - own) - 1) for index, power in enumerate(as_neighbors) if index != own
        ]
        floor = _floor(powers[own], sum(others[1:], others[0]), _EMPTY_BELOW, _EMPTY_FLOOR)
        if kind == "magnitudes":
            floor = floor + _floor(moments.variance.mean(2, keepdim=True), powers[own], _STEADY_BELOW, _STEADY_FLOOR)
        floors[kind, level] = floor
    return floors
