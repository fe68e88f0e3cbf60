"""The log-polar pooling windows of Freeman & Simoncelli (2011).

The authors' software reads each profile from a table. So does this, because the closed form moves the statistics of
faint windows by up to a third.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from factory.synthesis.settings.parameters import Size

Doubles = NDArray[np.float64]

_TABLE_STEP = 0.001
_TURN = 6283  # table steps
_NODES = np.arange(-1, 258)
_RISE = np.maximum(np.sin(np.pi * _NODES.clip(0, 256) / 512) ** 2, 3.75e-33)


class Window(NamedTuple):
    """The weights within the smallest rectangle that holds the positive ones."""

    top: int
    left: int
    weights: Doubles

    @property
    def area(self) -> tuple[slice, slice]:
        return slice(self.top, self.top + self.weights.shape[0]), slice(self.left, self.left + self.weights.shape[1])

    def roots(self) -> Doubles:
        """Of the weights, made to sum to 1. The faintest are dropped: denormal products are slow, and add nothing."""
        roots = np.sqrt(self.weights / self.weights.sum())
        return np.where(roots > 1e-9, roots, 0)

    def resampled(self, rows: Doubles, columns: Doubles) -> "Window":
        """On another grid, given a (new, old) matrix of non-negative weights for each axis."""
        rows, columns = rows[:, self.area[0]], columns[:, self.area[1]]
        kept_rows, kept_columns = np.flatnonzero(rows.any(1)), np.flatnonzero(columns.any(1))
        return Window(int(kept_rows[0]), int(kept_columns[0]), rows[kept_rows] @ self.weights @ columns[kept_columns].T)


def log_polar(
    frame: Size, scale: float, aspect: float, fixation: tuple[float, float], fovea: float | None = None
) -> list[Window]:
    """`fixation` is (y, x) as shares of the frame. Windows sum to 1, except close to the fixation point.

    They begin at the radius `fovea`, or else where the original software's do.
    """
    dy, dx = _offsets(frame, fixation)
    distance = np.hypot(dy, dx).ravel()
    octave = np.log2(np.where(distance == 0, 0.001, distance))
    angle = (np.arctan2(dy, dx).ravel() + np.pi) % (2 * np.pi)
    angle[angle == 0] = 0.001

    octaves = np.arange(0, octave.max(), _TABLE_STEP)
    rings = _ring_tables(octaves, frame, scale, fovea)
    angles = -2 * np.pi + _TABLE_STEP * np.arange(2 * _TURN + 1)
    by_angle = np.argsort(angle)
    sorted_angle = angle[by_angle]
    windows = []
    for table in _wedge_tables(angles, math.floor(2 * np.pi * aspect / scale + 0.5)):
        wedge = np.interp(sorted_angle, angles[_TURN + 1 :], table, left=0, right=0)
        pixels, wedge = by_angle[wedge > 0], wedge[wedge > 0]
        within = octave[pixels]
        for first, log_ring in rings:
            span = octaves[first : first + len(log_ring)]
            inside = (within >= span[0]) & (within <= span[-1])
            if inside.any():
                weights = wedge[inside] * np.exp2(np.interp(within[inside], span, log_ring))
                windows.append(_from_pixels(pixels[inside] // frame.width, pixels[inside] % frame.width, weights))
    return windows


def _offsets(frame: Size, fixation: tuple[float, float]) -> tuple[Doubles, Doubles]:
    dy, dx = (np.arange(side) + 0.5 - at * side for side, at in zip(frame, fixation, strict=True))
    return dy[:, None], dx[None, :]


def _innermost_radius(frame: Size) -> int:
    return max(1, math.floor(0.025 * math.sqrt(frame.height * frame.width) / 2 + 0.5))


def _edges(center: float, width: float) -> Doubles:
    return np.concatenate([center - 0.75 * width + _NODES * width / 512, center + 0.25 * width + _NODES * width / 512])


def _ring_tables(octaves: Doubles, frame: Size, scale: float, fovea: float | None) -> list[tuple[int, Doubles]]:
    """Where each ring starts among the `octaves`, and the logarithm of its weights from there."""
    width = 2 * math.log2((scale + math.sqrt(scale**2 + 4)) / 2)
    innermost = math.log2(fovea) - width / 4 if fovea else math.log2(_innermost_radius(frame))
    profile = np.log2(np.concatenate([_RISE, np.maximum(1 - _RISE, 1 - _RISE[-3])]))
    tables = []
    for center in np.arange(innermost + width, octaves[-1] + _TABLE_STEP + width, width):
        edges = _edges(center, width)
        inside = np.flatnonzero((octaves >= edges[0]) & (octaves <= edges[-1]))
        if len(inside):
            tables.append((int(inside[0]), np.interp(octaves[inside], edges, profile)))
    return tables


def _wedge_tables(angles: Doubles, count: int) -> list[Doubles]:
    """Each wedge's weights over the second of the two turns that `angles` spans."""
    width = 2 * np.pi / count
    tables = []
    for index in range(count):
        table = np.interp(angles, _edges((index - 0.25) * width, width), np.concatenate([_RISE, 1 - _RISE]), 0, 0)
        tables.append(np.where(table[1 : _TURN + 1] > 0, table[1 : _TURN + 1], table[_TURN + 1 :]))
    return tables


def _from_pixels(rows: NDArray[np.intp], columns: NDArray[np.intp], values: Doubles) -> Window:
    top, left = int(rows.min()), int(columns.min())
    weights = np.zeros((rows.max() - top + 1, columns.max() - left + 1))
    weights[rows - top, columns - left] = values
    return Window(top, left, weights)


def center(windows: list[Window], frame: Size, fixation: tuple[float, float], fovea: float | None = None) -> Doubles:
    """How far each pixel lies in the hole that the windows leave at fixation, from 0 to 1."""
    cover = np.zeros(frame)
    for window in windows:
        cover[window.area] += window.weights
    # The tables leave faint seams, and miss the farthest corners. Neither is any reason to copy the source.
    inside = np.hypot(*_offsets(frame, fixation)) < 4 * (fovea or _innermost_radius(frame))
    return np.where(inside & (cover < 0.99), 1 - cover, 0)


def near(windows: list[Window], frame: Size, crop: tuple[slice, slice]) -> list[Window]:
    """The windows that touch the crop, and those that share pixels with them."""
    reached = np.zeros(frame, bool)
    reached[crop] = True
    for _ in range(2):
        touching = [window for window in windows if (window.weights[reached[window.area]] > 0.01).any()]
        for window in touching:
            reached[window.area] |= window.weights > 0.01
    return touching


def at_each_level(windows: list[Window], frame: Size, scales: int) -> list[list[Window]]:
    """From one level to the next: a binomial filter with mirrored edges, then every other sample."""
    levels = [windows]
    for level in range(scales):
        rows, columns = (_binomial(side >> level) for side in frame)
        levels.append([window.resampled(rows, columns) for window in levels[-1]])
    return levels


def _binomial(side: int) -> Doubles:
    matrix, kept = np.zeros((side // 2, side)), np.arange(side // 2)
    mirrored = np.pad(np.arange(side), 2, "reflect")
    for tap, weight in enumerate((1, 4, 6, 4, 1)):
        np.add.at(matrix, (kept, mirrored[2 * kept + tap]), weight / 16)
    return matrix


def in_blocks(windows: list[Window], grid: Size, block: int) -> list[Window]:
    """Averaged over square blocks, as for a network's feature grid."""
    rows, columns = (np.repeat(np.eye(side // block), block, 1) / block for side in grid)
    return [window.resampled(rows, columns) for window in windows]
