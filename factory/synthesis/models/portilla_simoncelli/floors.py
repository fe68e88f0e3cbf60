"""What to add to the variance of a map that hardly varies, before errors are divided by it.

A grating leaves some scales empty, and its magnitudes are constant. Measured against those variances, a few errors
would outweigh all others by 1e8, and the descent would lower them by draining the bands that hold the pattern. Both
floors are close to zero for a photograph.
"""

from factory.synthesis.pyramid.pooled_loss import floor_under
from factory.synthesis.pyramid.pooled_statistics import ByComponent

_FALLOFF = 0.1  # how much less a scale counts as a neighbor for each octave between
_BANDS_IN_RESIDUAL = 12  # it holds all coarser octaves and orientations, so in a photograph it dwarfs any one band
_EMPTY_BELOW, _EMPTY_FLOOR = 0.05, 0.5  # shares of the neighboring scales' variance
_STEADY_BELOW, _STEADY_FLOOR = 0.15, 1.5  # shares of the bands' variance; the magnitudes of noise have 0.43 of it


def periodic_floors(variances: ByComponent) -> ByComponent:
    """For each kind of map and level but the pixels."""
    scales = max(level for _, level in variances)
    maps = [("highpass", 0), *(("phases", level) for level in range(scales)), ("lowpass", scales)]
    powers = [variances[key] for key in maps]
    as_neighbors = [*powers[:-1], powers[-1] / _BANDS_IN_RESIDUAL]
    floors = {}
    for (kind, level), variance in variances.items():
        if kind in ("channels", "pixels"):
            continue
        own = 0 if kind == "highpass" else level + 1
        others = [one * _FALLOFF ** (abs(index - own) - 1) for index, one in enumerate(as_neighbors) if index != own]
        floor = floor_under(powers[own], sum(others[1:], others[0]), _EMPTY_BELOW, _EMPTY_FLOOR)
        if kind == "magnitudes":
            floor = floor + floor_under(variance, powers[own], _STEADY_BELOW, _STEADY_FLOOR)
        floors[kind, level] = floor
    return floors
