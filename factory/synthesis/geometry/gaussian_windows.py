"""Pooling within Gaussian log-polar windows, at a cost that hardly depends on their number.

On a grid of log eccentricity and angle, all windows have the same shape, and that shape is separable. So each sample of
a map is spread bilinearly onto a fine grid of such cells, and the grid is blurred along each axis in turn.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional

from factory.synthesis.linear_maps import apply_with_gradient
from factory.synthesis.settings.gaussian_layout import REACH, GaussianLayout
from factory.synthesis.settings.parameters import Size

_CELLS = 3  # in one spacing of the windows
_FIRST_ROW = 1 - REACH  # The fine grid begins this many spacings from the fovea's edge, where ring 1 ends.
# A window with less weight than this has no mean, as it holds only the tails of a few samples. Each sample has more
# than this weight in its nearest window.
_LEAST_AREA = 0.1
_BILINEAR = 0  # These are the codes of `grid_sample`'s modes.
_ZERO_PADDING = 0


def ring_positions(layout: GaussianLayout, grid: Size) -> Tensor:
    """How many ring spacings each sample of a grid lies beyond the fovea's edge. It is negative within the fovea."""
    dy, dx = _offsets(layout, grid)
    eccentricity = torch.hypot(dy, dx).clamp_min(1e-6)
    return (eccentricity / layout.fovea).log() / layout.ring_spacing


def _offsets(layout: GaussianLayout, grid: Size) -> tuple[Tensor, Tensor]:
    """How far each row and each column of a grid lies from fixation, in pixels of the frame.

    A coarser grid spans the same frame, and its first sample lies on the frame's first pixel.
    """
    frame = layout.frame
    fixation_y, fixation_x = layout.fixation
    y = torch.arange(grid.height, dtype=torch.float64) * (frame.height / grid.height) + 0.5
    x = torch.arange(grid.width, dtype=torch.float64) * (frame.width / grid.width) + 0.5
    return (y - fixation_y * frame.height)[:, None], (x - fixation_x * frame.width)[None, :]


class GaussianPooling:
    """Takes (batch, map, height, width) maps on `grid` to (batch, map, wedge, ring) values of the windows."""

    def __init__(self, layout: GaussianLayout, grid: Size, device: torch.device) -> None:
        # The last column is the first one again, so that a sample between them has both of its neighbors.
        self._cells = Size(_CELLS * (layout.ring_count + REACH - _FIRST_ROW) + 1, _CELLS * layout.wedge_count + 1)
        self._positions = self._cell_positions(layout, grid).to(device)

        ring_centers = _CELLS * (torch.arange(1, layout.ring_count + 1) - _FIRST_ROW)
        wedge_centers = _CELLS * torch.arange(layout.wedge_count)
        radial = _blur_matrix(ring_centers, self._cells.height, is_circular=False)
        angular = _blur_matrix(wedge_centers, self._cells.width, is_circular=True)
        self._radial = radial.to(device)
        self._angular = angular.to(device)
        self._radial_transposed = radial.t().coalesce().to(device)
        self._angular_transposed = angular.t().coalesce().to(device)

        # A window's area is the sum of its weights. All windows together have the area of the grid outside the fovea.
        areas = self.sums(torch.ones(1, 1, *grid, device=device))[0, 0]
        has_mean = areas > _LEAST_AREA
        self.area_shares = torch.where(has_mean, areas / (grid.height * grid.width), 0)
        self._inverse_areas = torch.where(has_mean, 1 / areas, 0)

    def means(self, maps: Tensor) -> Tensor:
        """The weighted mean of each map in each window, with a gradient. It is 0 where a window is left out."""
        return apply_with_gradient(self.sums, self.interpolate, maps) * self._inverse_areas

    def with_gaps(self, means: Tensor) -> Tensor:
        """Puts NaN where a window has no mean, so that a user cannot take its 0 for black."""
        return torch.where(self.area_shares > 0, means, torch.nan)

    def sums(self, maps: Tensor) -> Tensor:
        batch, count = maps.shape[:2]
        cells = _spread_onto_cells(maps.flatten(0, 1)[None], self._positions, self._cells)
        sums = []
        for plane in cells[0]:
            by_ring = self._radial @ plane
            sums.append(self._angular @ by_ring.T.contiguous())
        return torch.stack(sums).unflatten(0, (batch, count))

    def interpolate(self, values: Tensor) -> Tensor:
        """The transpose of `sums`: the sum of each window's weights times its value."""
        planes = []
        for plane in values.flatten(0, 1):
            by_ring = self._angular_transposed @ plane
            planes.append(self._radial_transposed @ by_ring.T.contiguous())
        cells = planes[0][None] if len(planes) == 1 else torch.stack(planes)  # Stacking copies, and the grid is large.
        maps = functional.grid_sample(cells[None], self._positions, align_corners=True)
        return maps[0].unflatten(0, values.shape[:2])

    def _cell_positions(self, layout: GaussianLayout, grid: Size) -> Tensor:
        """Where each sample lies on the fine grid, as `grid_sample` takes it: (1, height, width, 2), from -1 to 1."""
        dy, dx = _offsets(layout, grid)
        turns = torch.atan2(dy, dx) / (2 * math.pi) % 1
        rows = _CELLS * (ring_positions(layout, grid) - _FIRST_ROW)
        down = rows / (self._cells.height - 1)
        return (2 * torch.stack([turns, down], 2) - 1).float()[None]


def _spread_onto_cells(maps: Tensor, positions: Tensor, cells: Size) -> Tensor:
    """The transpose of `grid_sample`, which PyTorch offers only as its gradient."""
    only_its_shape = maps.new_zeros(1).expand(*maps.shape[:2], *cells)
    spread, _ = torch.ops.aten.grid_sampler_2d_backward(
        maps, only_its_shape, positions, _BILINEAR, _ZERO_PADDING, align_corners=True, output_mask=(True, False)
    )
    return spread


def _blur_matrix(centers: Tensor, cell_count: int, is_circular: bool) -> Tensor:
    """A sparse (window, cell) matrix of Gaussians around these cells. Each cell's weights sum to 1."""
    # Bilinear spreading has already blurred by a variance of a sixth of a cell's square.
    variance = 1 - 1 / (6 * _CELLS**2)
    steps = torch.arange(-REACH * _CELLS, REACH * _CELLS + 1)
    taps = torch.exp(-((steps / _CELLS) ** 2) / (2 * variance)) / math.sqrt(2 * math.pi * variance)

    windows = torch.arange(len(centers)).repeat_interleave(len(steps))
    cells = (centers[:, None] + steps).flatten()
    weights = taps.repeat(len(centers))
    if is_circular:
        last = cell_count - 1
        cells = cells % last
        is_first = cells == 0
        windows = torch.cat([windows, windows[is_first]])
        weights = torch.cat([weights, weights[is_first]])
        cells = torch.cat([cells, torch.full_like(cells[is_first], last)])
    indices = torch.stack([windows, cells])
    return torch.sparse_coo_tensor(indices, weights, (len(centers), cell_count), check_invariants=True).coalesce()
