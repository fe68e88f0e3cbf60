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
from factory.synthesis.matching.sorting import ordered, with_levels

FAINTEST = 1 / 255  # an SD; below it, a direction holds only rounding
_OPPONENT = (1, 1, 1), (1, -1, 0), (1, 1, -2)  # light-dark, red-green and yellow-blue
_HELD, _FIRST, _FURTHER = 2, 3, 16  # turns of the axes: that a descent holds, that matching tries, and that it adds
_NEAR, _FAR = 0.03, 0.1  # in SDs


def covariance(images: Tensor) -> Tensor:
    """Of the channels, in double precision, as single would blur the weakest direction."""
    centered = images.flatten(2).double()
    centered = centered - centered.mean(2, keepdim=True)
    return centered @ centered.mT / centered.shape[2]


def principal_axes(covariances: Tensor) -> tuple[Tensor, Tensor]:
    """The variances, weakest first, and their directions as columns."""
    variances, axes = torch.linalg.eigh(covariances.nan_to_num())
    # Libraries differ in which way they point an axis.
    return variances.clamp_min(0), axes * axes.gather(1, axes.abs().argmax(1, keepdim=True)).sign()


@cache
def _turns(device: torch.device) -> Tensor:
    """Always the same rotations, of which the first turns nothing."""
    turned = np.linalg.qr(np.random.RandomState(0).standard_normal((_FIRST + _FURTHER - 1, 3, 3))).Q
    return torch.from_numpy(np.stack([np.eye(3), *turned])).float().to(device)


def _nearest(values: Tensor, ascending: Tensor) -> Tensor:
    return torch.empty_like(ascending).scatter_(2, ordered(values.detach())[1], ascending)


class _Distance(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, points: Tensor, directions: Tensor, ascending: Tensor) -> Tensor:
        along = directions @ points
        if kernels.can_take(along):
            from factory.synthesis.kernels.by_rank import nearest

            errors = along.sub_(nearest(along, ascending))
        else:
            errors = along.sub_(_nearest(along, ascending))
        ctx.gradient = (2 / errors[0].numel() * directions.mT) @ errors
        return errors.square_().mean((1, 2))

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        return gradients[0][:, None, None] * ctx.gradient, None, None


class ColorDistribution:
    """That of a palette, which has as many pixels as the images. Distances count in its SDs, along its own axes."""

    def __init__(self, palette: Tensor) -> None:
        variances, axes = principal_axes(covariance(palette))
        sds = (variances + FAINTEST**2).sqrt()
        self._whitener, self._inverse = (axes.mT / sds[..., None]).float(), (axes * sds[:, None]).float()
        self._keeping = ((axes * (variances / sds**2)[:, None]) @ axes.mT).float()
        self._colors, self._turns = palette.flatten(2), _turns(palette.device)
        self._is_solid = variances[:, 0] > FAINTEST**2
        fixed = torch.cat([self._turns[0], palette.new_tensor(_OPPONENT)])
        fixed = fixed / ((fixed @ self._colors).std(2, keepdim=True) + FAINTEST)
        self._directions = torch.cat([self._turns[:_HELD].flatten(0, 1) @ self._whitener, fixed], 1)
        self._ascending = ordered(self._directions @ self._colors)[0]

    def distance(self, images: Tensor) -> Tensor:
        """The mean squared change that matching would make along each direction: a sliced Wasserstein distance."""
        return _Distance.apply(images.flatten(2), self._directions, self._ascending)

    def within(self, changes: Tensor) -> Tensor:
        """Without their parts along directions in which the colors do not vary, as those of a gray picture."""
        return (self._keeping @ changes.flatten(2)).view(changes.shape)

    def between(self, images: Tensor, others: Tensor) -> Tensor:
        """Their mean squared difference."""
        return (self._whitener @ (images - others).flatten(2)).square().mean((1, 2))

    def _flowed(self, images: Tensor, turns: Tensor) -> Tensor:
        """Matches the histograms along three axes at a time (Pitié, Kokaram & Dahyot 2007)."""
        points, goal = self._whitener @ images.flatten(2), self._whitener @ self._colors
        for turn in turns:
            points = turn.T @ _nearest(turn @ points, ordered(turn @ goal)[0])
        return (self._inverse @ points).view(images.shape)

    def impose(self, images: Tensor, noise: Tensor) -> Tensor:
        """Red, green and blue come last, and so get exactly their histograms. The noise parts equal pixels."""
        start = images + 1e-6 * noise
        moved = self._flowed(start, self._turns[:_FIRST])
        if (is_far := self.between(moved, start) > _FAR**2).any():
            further = self._flowed(moved, self._turns.roll(-_FIRST, 0))
            moved = torch.where(is_far.view(-1, 1, 1, 1), further, moved)
        # Colors that are nearly right are best left alone, unless they must lie on a line or in a plane.
        is_near = self._is_solid & (self.distance(images) < _NEAR**2)
        moved = torch.where(is_near.view(-1, 1, 1, 1), images, moved)
        return self._with_channel_levels(moved, noise)

    def _with_channel_levels(self, images: Tensor, noise: Tensor) -> Tensor:
        """One channel at a time. The others follow it as they do in the palette, or its change would be one of hue."""
        levels, done = ordered(self._colors)[0].split(1, 1), {}
        spread = covariance(self._colors) + 1e-3 * FAINTEST**2 * self._turns[0]
        for channel in 1, 0, 2:  # green lies between the others
            own = images[:, channel, None]
            done[channel] = with_levels(own, levels[channel], noise[:, :1])
            slopes = spread[:, :, channel, None] / spread[:, None, None, channel, channel]
            images = images + slopes[..., None].float() * (done[channel] - own)
            spread = spread - slopes * spread[:, None, channel]
        return torch.cat([done[channel] for channel in range(3)], 1)
