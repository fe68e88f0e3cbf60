"""The joint distribution of an image's colors, as its histograms along a dozen directions in color space.

Matching only red, green and blue would make colors that the picture lacks. Handing out its very pixels is no better:
they lie so far apart in three dimensions that this adds noise. Points are (batch, 3, pixels).
"""

from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from factory.synthesis import kernels
from factory.synthesis.matching.sorting import assign_by_rank, stable_sort, with_levels

FAINTEST_SD = 1 / 255  # A direction with a lower SD holds only rounding.
_OPPONENT_AXES = (1, 1, 1), (1, -1, 0), (1, 1, -2)  # light-dark, red-green and yellow-blue

# A rotation of the axes gives three directions.
_ROTATIONS_IN_DISTANCE = 2
_FIRST_ROTATIONS = 3  # Matching always goes through these.
_FURTHER_ROTATIONS = 16  # It adds these if the colors had far to go.

# These count in the palette's SDs.
_NEAR = 0.03
_FAR = 0.1


def covariance(images: Tensor) -> Tensor:
    """The covariance of the channels. It is in double precision, as single would blur the weakest direction."""
    centered = images.flatten(2).double()
    centered = centered - centered.mean(2, keepdim=True)
    return centered @ centered.mT / centered.shape[2]


def principal_axes(covariances: Tensor) -> tuple[Tensor, Tensor]:
    """The variances, weakest first, and their directions as columns."""
    variances, axes = torch.linalg.eigh(covariances.nan_to_num())
    # Libraries differ in which way they point an axis, so its largest entry is made positive.
    largest_entries = axes.gather(1, axes.abs().argmax(1, keepdim=True))
    return variances.clamp_min(0), axes * largest_entries.sign()


@cache
def _rotations(device: torch.device) -> Tensor:
    """They are always the same, and the first is the identity."""
    count = _FIRST_ROTATIONS + _FURTHER_ROTATIONS
    random_rotations = np.linalg.qr(np.random.RandomState(0).standard_normal((count - 1, 3, 3))).Q
    return torch.from_numpy(np.stack([np.eye(3), *random_rotations])).float().to(device)


class _SlicedDistance(torch.autograd.Function):
    """Small moves change no ranks, so the gradient is that of a distance to fixed goals."""

    @staticmethod
    def forward(ctx: Any, points: Tensor, directions: Tensor, ascending: Tensor) -> Tensor:
        projections = directions @ points
        if kernels.can_take(projections):
            goals = kernels.assign_by_rank(projections, ascending)
        else:
            goals = assign_by_rank(projections, ascending)
        errors = projections.sub_(goals)
        ctx.gradient = (2 / errors[0].numel() * directions.mT) @ errors
        return errors.square_().mean((1, 2))

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        return gradients[0][:, None, None] * ctx.gradient, None, None


class ColorDistribution:
    """The colors of a palette, which has as many pixels as the images. Distances count in its SDs, along its axes."""

    def __init__(self, palette: Tensor) -> None:
        self._colors = palette.flatten(2)
        self._rotations = _rotations(palette.device)
        variances, axes = principal_axes(covariance(palette))
        sds = (variances + FAINTEST_SD**2).sqrt()
        self._whitener = (axes.mT / sds[..., None]).float()
        self._unwhitener = (axes * sds[:, None]).float()
        self._projector = ((axes * (variances / sds**2)[:, None]) @ axes.mT).float()
        self._varies_along_all_axes = variances[:, 0] > FAINTEST_SD**2

        whitened_directions = self._rotations[:_ROTATIONS_IN_DISTANCE].flatten(0, 1) @ self._whitener
        red_green_blue = self._rotations[0]
        fixed_directions = torch.cat([red_green_blue, palette.new_tensor(_OPPONENT_AXES)])
        fixed_sds = (fixed_directions @ self._colors).std(2, keepdim=True)
        self._directions = torch.cat([whitened_directions, fixed_directions / (fixed_sds + FAINTEST_SD)], 1)
        self._ascending, _ = stable_sort(self._directions @ self._colors)

    def distance(self, images: Tensor) -> Tensor:
        """The mean squared change that matching would make along each direction: a sliced Wasserstein distance."""
        return _SlicedDistance.apply(images.flatten(2), self._directions, self._ascending)

    def project(self, changes: Tensor) -> Tensor:
        """Removes the parts of the changes along which the colors do not vary, as hues do not in a gray picture."""
        return (self._projector @ changes.flatten(2)).view(changes.shape)

    def mean_squared_difference(self, images: Tensor, others: Tensor) -> Tensor:
        """The mean squared difference between two batches."""
        return (self._whitener @ (images - others).flatten(2)).square().mean((1, 2))

    def impose(self, images: Tensor, noise: Tensor) -> Tensor:
        """Gives the images these colors. Red, green and blue come last, and so get exactly their histograms."""
        start = images + 1e-6 * noise  # The noise parts equal pixels.
        moved = self._match_along(self._rotations[:_FIRST_ROTATIONS], start)
        is_far = self.mean_squared_difference(moved, start) > _FAR**2
        if is_far.any():
            further = self._match_along(self._rotations.roll(-_FIRST_ROTATIONS, 0), moved)
            moved = torch.where(is_far.view(-1, 1, 1, 1), further, moved)
        # Colors that are nearly right are best left alone, unless they must lie on a line or in a plane.
        is_near = self._varies_along_all_axes & (self.distance(images) < _NEAR**2)
        moved = torch.where(is_near.view(-1, 1, 1, 1), images, moved)
        return self._match_channels(moved, noise)

    def _match_along(self, rotations: Tensor, images: Tensor) -> Tensor:
        """Matches the histograms along the three axes of one rotation after another (Pitié, Kokaram & Dahyot 2007)."""
        points = self._whitener @ images.flatten(2)
        palette_points = self._whitener @ self._colors
        for rotation in rotations:
            ascending, _ = stable_sort(rotation @ palette_points)
            points = rotation.T @ assign_by_rank(rotation @ points, ascending)
        return (self._unwhitener @ points).view(images.shape)

    def _match_channels(self, images: Tensor, noise: Tensor) -> Tensor:
        """Matches one channel at a time. The others follow it as they do in the palette, so that hues stay."""
        ascending, _ = stable_sort(self._colors)
        identity = self._rotations[0]
        unexplained = covariance(self._colors) + 1e-3 * FAINTEST_SD**2 * identity
        matched = {}
        for channel in 1, 0, 2:  # Green comes first, as it lies between the others.
            before = images[:, channel, None]
            matched[channel] = with_levels(before, ascending[:, channel, None], noise[:, :1])
            # Each channel is regressed on this one, given the channels that were matched earlier.
            slopes = unexplained[:, :, channel, None] / unexplained[:, None, None, channel, channel]
            images = images + slopes[..., None].float() * (matched[channel] - before)
            unexplained = unexplained - slopes * unexplained[:, None, channel]
        return torch.cat([matched[channel] for channel in range(3)], 1)
