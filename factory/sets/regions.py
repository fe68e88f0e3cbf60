"""The part of an image that equating may change, and how a change fades into an object's background."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from factory.synthesis.setting import BACKGROUND

Gray = NDArray[np.float64]  # (height, width) in 0..1

_GRAY = BACKGROUND / 255
_CLEAN_SHARE = 0.05  # of the pixels that lie exactly on the background, in an image that has an outline
_RIM = 2  # pixels along an outline that blend the object with the background
_POOLING = 1 / 64  # of the side, over which a texform's contrast is taken
# Shares of a texform's strongest contrast. A change fades in slowly, or it would draw a rim around the texform.
_UNCHANGED, _INSIDE, _FULLY_CHANGED = 0.08, 0.25, 0.6


class Region:
    """All of a texture. Of an object, what is not background, judged from that image alone.

    The original's outline would be the easier guide, but would print itself onto a texform.
    """

    def __init__(self, image: Gray, is_object: bool) -> None:
        self.inside, self._share, self._has_outline = np.ones(image.shape, bool), np.ones(image.shape), False
        self.is_whole, contrast = not is_object, np.abs(image - _GRAY)
        if is_object and (contrast < 1e-5).mean() > _CLEAN_SHARE and _has_sharp_outline(contrast):
            self.inside = ndimage.binary_closing(np.pad(contrast > 0.5 / 255, 1))[1:-1, 1:-1]
            self._has_outline, core = True, ndimage.binary_erosion(self.inside, iterations=_RIM, border_value=1)
            covered = contrast / (ndimage.maximum_filter(contrast, 2 * _RIM + 1) + 1e-9)
            self._share = np.where(core, 1, covered * self.inside)
        elif is_object:
            local = np.sqrt(ndimage.gaussian_filter(contrast**2, _POOLING * max(image.shape)))
            self._share = np.interp(local / local.max(), (_UNCHANGED, _FULLY_CHANGED), (0, 1))
            self.inside = local > _INSIDE * local.max()

    def mapped(self, image: Gray, curve: Callable[[Gray], Gray]) -> Gray:
        """With `curve` applied to its gray levels. A pixel on an outline stays a blend of object and background."""
        if self._has_outline:
            unblended = _GRAY + (image - _GRAY) / self._share.clip(1e-3)
            return image + self._share * (curve(unblended) - unblended)
        return self.towards(image, curve(image))

    def towards(self, image: Gray, other: Gray) -> Gray:
        return image + self._share * (other - image)


def _has_sharp_outline(contrast: Gray) -> bool:
    """A texform's background can be exact too, but then it fades in over many pixels."""
    touched = contrast > 0.5 / 255
    near_edge = touched & ~ndimage.binary_erosion(touched, iterations=2 * _RIM + 1, border_value=1)
    return bool(near_edge.any() and contrast[near_edge].mean() > 0.2 * contrast[touched].mean())
