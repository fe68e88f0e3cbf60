"""Cuts an object from a green screen. Colors are in 0..1, with red, green and blue last."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from factory.inputs.pictures.cutout.masks import Cutout, Floats, Mask, fringe_width, nearest_pixels, without_specks

_LEAST_GREENNESS = 0.25


def is_screen_green(color: NDArray[np.floating]) -> Mask:
    return _greenness(color) > _LEAST_GREENNESS


def _greenness(color: NDArray[np.floating]) -> NDArray[np.floating]:
    """Returns how much more green than red or blue each pixel has."""
    return color[..., 1] - np.maximum(color[..., 0], color[..., 2])


def cut_from_green_screen(color: Floats, gray: Floats, screen_color: NDArray[np.float64]) -> Cutout | None:
    """Removes the screen, also where it is seen through a hole. Parts of the object in another green stay.

    Returns None if the whole picture is green, as a lawn is.
    """
    greenness = _greenness(color) / _greenness(screen_color)  # 1 on the screen
    background = _has_hue_of(color, screen_color) & (greenness > 0.6)
    foreground = ~background
    is_foreground_green = (foreground & (greenness < 0.3)).sum() < 0.02 * foreground.sum()
    if background.mean() > 0.995 or is_foreground_green:
        return None

    # The screen shines through a fringe around the object's core. There, the greenness gives the opacity.
    solid = without_specks(foreground)
    core = ndimage.binary_erosion(solid, iterations=fringe_width(gray), border_value=1)
    nearest_in_core = nearest_pixels(core if core.any() else solid)
    object_greenness = greenness[nearest_in_core].clip(0, 0.8)
    screen_share = (greenness - object_greenness) / (1 - object_greenness)
    fringe_opacity = np.where(solid, (1 - screen_share).clip(0, 1), 0)
    opacity = np.where(core, 1, fringe_opacity)

    # Where the screen's share is large, taking it out would amplify noise, so the gray comes from the core.
    screen_gray = np.median(gray[background])
    unmixed_gray = (gray - (1 - opacity) * screen_gray) / np.maximum(opacity, 1e-3)
    object_gray = np.where(opacity > 0.8, unmixed_gray.clip(0, 1), gray[nearest_in_core])
    return Cutout(object_gray.astype(np.float32), opacity.astype(np.float32))


def _has_hue_of(color: Floats, screen_color: NDArray[np.float64]) -> Mask:
    """Compares hue and saturation but not brightness, as a real screen is unevenly lit."""
    relative_to_green = color / np.maximum(color[..., 1:2], 1e-3)
    screen_relative_to_green = (screen_color / screen_color[1]).astype(np.float32)
    return np.abs(relative_to_green - screen_relative_to_green).max(2) < 0.15
