"""The log-polar pooling windows of Freeman & Simoncelli (2011).

A window is the product of a ring and a wedge. Each has a flat top and raised-cosine flanks, and neighbors sum to 1.
The authors' software reads these profiles from tables. So does this, because the closed form moves the statistics of
faint windows by up to a third.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from factory.synthesis.settings.parameters import Size

Doubles = NDArray[np.float64]
Fixation = tuple[float, float]  # (y, x), as shares of the frame

# The authors' tables have this step, both in octaves and in radians.
_TABLE_STEP = 0.001
_STEPS_IN_TURN = 6283
# A flank has 256 steps, with one more node at either end.
_FLANK_NODES = np.arange(-1, 258)
_RISING_FLANK = np.maximum(np.sin(np.pi * _FLANK_NODES.clip(0, 256) / 512) ** 2, 3.75e-33)

_LEAST_TOUCHING_WEIGHT = 0.01


class Window(NamedTuple):
    """The weights within the smallest rectangle that holds the positive ones."""

    top: int
    left: int
    weights: Doubles

    @property
    def area(self) -> tuple[slice, slice]:
        """The rows and the columns of that rectangle."""
        height, width = self.weights.shape
        return slice(self.top, self.top + height), slice(self.left, self.left + width)

    def roots(self) -> Doubles:
        """The square roots of the weights, once those sum to 1."""
        roots = np.sqrt(self.weights / self.weights.sum())
        return np.where(roots > 1e-9, roots, 0)  # The faintest add nothing, and their denormal products are slow.

    def resampled(self, down: Doubles, across: Doubles) -> "Window":
        """The window on another grid, given a (new, old) matrix of non-negative weights for each axis."""
        own_rows, own_columns = self.area
        down = down[:, own_rows]
        across = across[:, own_columns]
        new_rows = np.flatnonzero(down.any(1))
        new_columns = np.flatnonzero(across.any(1))
        weights = down[new_rows] @ self.weights @ across[new_columns].T
        return Window(int(new_rows[0]), int(new_columns[0]), weights)


class _Ring(NamedTuple):
    octaves: Doubles  # the nodes of its table, as the log2 of a distance in pixels
    log_weights: Doubles


def log_polar(frame: Size, scale: float, aspect: float, fixation: Fixation, fovea: float | None = None) -> list[Window]:
    """Windows that sum to 1, except close to the fixation point.

    They begin at the radius `fovea`, in pixels, or else where those of the authors' software do.
    """
    dy, dx = _offsets(frame, fixation)
    distance = np.hypot(dy, dx).ravel()
    octave = np.log2(np.where(distance == 0, 0.001, distance))
    angle = (np.arctan2(dy, dx).ravel() + np.pi) % (2 * np.pi)
    angle[angle == 0] = 0.001

    rings = _rings(octave.max(), frame, scale, fovea)
    table_angles = -2 * np.pi + _TABLE_STEP * np.arange(2 * _STEPS_IN_TURN + 1)
    wedge_count = math.floor(2 * np.pi * aspect / scale + 0.5)
    pixels_by_angle = np.argsort(angle)  # Interpolation is faster for sorted points.
    sorted_angle = angle[pixels_by_angle]

    windows = []
    for table in _wedge_tables(table_angles, wedge_count):
        wedge = np.interp(sorted_angle, table_angles[_STEPS_IN_TURN + 1 :], table, left=0, right=0)
        pixels = pixels_by_angle[wedge > 0]
        wedge = wedge[wedge > 0]
        wedge_octave = octave[pixels]
        for ring in rings:
            is_in_ring = (wedge_octave >= ring.octaves[0]) & (wedge_octave <= ring.octaves[-1])
            if is_in_ring.any():
                ring_weights = np.exp2(np.interp(wedge_octave[is_in_ring], ring.octaves, ring.log_weights))
                windows.append(_from_pixels(pixels[is_in_ring], wedge[is_in_ring] * ring_weights, frame))
    return windows


def _offsets(frame: Size, fixation: Fixation) -> tuple[Doubles, Doubles]:
    """How far each row and each column lies from the fixation point, in pixels."""
    fixation_y, fixation_x = fixation
    dy = np.arange(frame.height) + 0.5 - fixation_y * frame.height
    dx = np.arange(frame.width) + 0.5 - fixation_x * frame.width
    return dy[:, None], dx[None, :]


def _innermost_radius(frame: Size) -> int:
    """Where the windows begin in the authors' software."""
    return max(1, math.floor(0.025 * math.sqrt(frame.height * frame.width) / 2 + 0.5))


def _flank_positions(center: float, width: float) -> Doubles:
    """The nodes of a profile's rising flank, and then those of its falling one."""
    along_flank = _FLANK_NODES * width / 512
    return np.concatenate([center - 0.75 * width + along_flank, center + 0.25 * width + along_flank])


def _rings(last_octave: float, frame: Size, scale: float, fovea: float | None) -> list[_Ring]:
    octaves = np.arange(0, last_octave, _TABLE_STEP)
    width = 2 * math.log2((scale + math.sqrt(scale**2 + 4)) / 2)
    innermost = math.log2(fovea) - width / 4 if fovea else math.log2(_innermost_radius(frame))
    # The falling flank stops short of 0, which has no logarithm.
    falling_flank = np.maximum(1 - _RISING_FLANK, 1 - _RISING_FLANK[-3])
    log_profile = np.log2(np.concatenate([_RISING_FLANK, falling_flank]))
    rings = []
    for center in np.arange(innermost + width, octaves[-1] + _TABLE_STEP + width, width):
        nodes = _flank_positions(center, width)
        covered = octaves[(octaves >= nodes[0]) & (octaves <= nodes[-1])]
        if len(covered):
            rings.append(_Ring(covered, np.interp(covered, nodes, log_profile)))
    return rings


def _wedge_tables(angles: Doubles, count: int) -> list[Doubles]:
    """Each wedge's weights over one turn. `angles` spans two turns, so that a wedge can wrap around."""
    width = 2 * np.pi / count
    profile = np.concatenate([_RISING_FLANK, 1 - _RISING_FLANK])
    tables = []
    for index in range(count):
        nodes = _flank_positions((index - 0.25) * width, width)
        weights = np.interp(angles, nodes, profile, left=0, right=0)
        first_turn = weights[1 : _STEPS_IN_TURN + 1]
        second_turn = weights[_STEPS_IN_TURN + 1 :]
        tables.append(np.where(first_turn > 0, first_turn, second_turn))
    return tables


def _from_pixels(pixels: NDArray[np.intp], values: Doubles, frame: Size) -> Window:
    rows, columns = np.divmod(pixels, frame.width)
    top = int(rows.min())
    left = int(columns.min())
    weights = np.zeros((rows.max() - top + 1, columns.max() - left + 1))
    weights[rows - top, columns - left] = values
    return Window(top, left, weights)


def center(windows: list[Window], frame: Size, fixation: Fixation, fovea: float | None = None) -> Doubles:
    """How far each pixel lies in the hole that the windows leave at fixation, from 0 to 1."""
    cover = np.zeros(frame)
    for window in windows:
        cover[window.area] += window.weights
    # The tables leave faint seams, and miss the farthest corners. Neither is any reason to copy the source.
    radius = fovea or _innermost_radius(frame)
    is_near_fixation = np.hypot(*_offsets(frame, fixation)) < 4 * radius
    return np.where(is_near_fixation & (cover < 0.99), 1 - cover, 0)


def near(windows: list[Window], frame: Size, crop: tuple[slice, slice]) -> list[Window]:
    """The windows that touch the crop, and those that share pixels with them."""
    reached = np.zeros(frame, bool)
    reached[crop] = True
    for window in _touching(windows, reached):
        reached[window.area] |= window.weights > _LEAST_TOUCHING_WEIGHT
    return _touching(windows, reached)


def _touching(windows: list[Window], region: NDArray[np.bool_]) -> list[Window]:
    return [window for window in windows if (window.weights[region[window.area]] > _LEAST_TOUCHING_WEIGHT).any()]


def at_each_level(windows: list[Window], frame: Size, scales: int) -> list[list[Window]]:
    """The windows on the frame, and on each coarser grid of a pyramid."""
    levels = [windows]
    for level in range(scales):
        down = _halving_matrix(frame.height >> level)
        across = _halving_matrix(frame.width >> level)
        levels.append([window.resampled(down, across) for window in levels[-1]])
    return levels


def _halving_matrix(side: int) -> Doubles:
    """A binomial filter with mirrored edges, of which every other sample is kept."""
    matrix = np.zeros((side // 2, side))
    samples = np.arange(side // 2)
    mirrored = np.pad(np.arange(side), 2, "reflect")
    for tap, weight in enumerate((1, 4, 6, 4, 1)):
        np.add.at(matrix, (samples, mirrored[2 * samples + tap]), weight / 16)
    return matrix


def in_blocks(windows: list[Window], grid: Size, block: int) -> list[Window]:
    """The windows averaged over square blocks, as for a network's feature grid."""
    down = np.repeat(np.eye(grid.height // block), block, 1) / block
    across = np.repeat(np.eye(grid.width // block), block, 1) / block
    return [window.resampled(down, across) for window in windows]
