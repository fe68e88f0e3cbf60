"""Windows as the pooling kernels take them: cut into strips that fit the cache, each no wider than its weights.

A strip's rows are laid end to end, with `reach` more rows above and below, and with zeros after each row. So a lag is
a plain offset, and every statistic is a long dot product.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from factory.synthesis.kernels.common import Floats, Integers, floats
from factory.synthesis.kernels.registers import LANES
from factory.synthesis.pyramid.windows import Window
from factory.synthesis.settings.parameters import Size

ROWS = 8  # that the kernels take at a time
_SAMPLES = 6000  # in a strip; a dozen maps of it fit the second-level cache


class Strips(NamedTuple):
    # For each strip: its window, rows and pitch, where its lines and its roots start, and the window's width and
    # period if its rows wrap around, or else zeros.
    table: Integers
    lines: Integers  # where each row starts in the map
    roots: Floats  # square roots of the weights, which sum to 1 in each window
    middles: Integers  # a pixel in each window
    reach: int
    room: int  # floats that hold the largest strip, with all that the kernels touch around it


def cut(windows: Sequence[Window], all_periods: Sequence[tuple[int, int]], grid: Size, reach: int) -> Strips:
    table, lines, roots = [], [], []
    for index, (window, periods) in enumerate(zip(windows, all_periods, strict=True)):
        whole, (height, width) = window.roots(), window.weights.shape
        wraps = width + reach > periods[1]
        step = ROWS * max(1 + (reach + 1) // 2, _SAMPLES // (ROWS * (width + LANES)))
        for top in range(0, height, step):
            count = min(step, height - top)
            rows = np.arange(top - reach, top + count + reach) % periods[0]
            inside = np.minimum(rows, height - 1)
            part = whole[inside] * (rows < height)[:, None]
            columns = np.arange(width) if wraps else np.flatnonzero(part.any(0))
            if len(columns):
                part = part[:, columns[0] : columns[-1] + 1]
                pitch = -(-(part.shape[1] + reach * (1 + wraps)) // LANES) * LANES
                table.append([index, count, pitch, 0, 0, width * wraps, periods[1] * wraps])
                lines.append((window.top + inside) * grid.width + window.left + columns[0])
                roots.append(np.pad(part.astype(np.float32), ((0, 0), (0, pitch - part.shape[1]))).ravel())
    strips = np.array(table, np.intp)
    for column, parts in (3, lines), (4, roots):
        strips[1:, column] = np.cumsum([len(part) for part in parts[:-1]])
    # From top to bottom, so that overlapping windows find the map's rows in the cache.
    strips = strips[np.argsort([part[reach] for part in lines], kind="stable")]
    middles = [(w.top + len(w.weights) // 2) * grid.width + w.left + w.weights.shape[1] // 2 for w in windows]
    room = int(((strips[:, 1] + 2 * reach + ROWS) * strips[:, 2]).max()) + 7 * LANES
    aligned = np.concatenate(roots, out=floats(sum(map(len, roots))))
    return Strips(strips, np.concatenate(lines), aligned, np.array(middles, np.intp), reach, room)
