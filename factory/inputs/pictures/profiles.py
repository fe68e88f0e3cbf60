"""Applies color profiles, such as the Display P3 of a phone's photographs or the linear gray of a calibrated camera."""

from functools import lru_cache

import numpy as np
import pyvips
from numpy.typing import NDArray

from factory.errors import BadInput

# The many profiles that call themselves sRGB differ by up to one level of 255, which is 257 levels of 16 bits.
_SRGB_TOLERANCE = 1.5 * 257
_RGB = b"RGB "
_GRAY = b"GRAY"


def to_srgb(color: NDArray[np.uint16], profile: bytes) -> NDArray[np.uint16]:
    """Converts (height, width, 1 or 3) samples. If the profile amounts to sRGB, the values stay exactly as they are."""
    space = _color_space(profile)
    if space == _RGB and color.shape[2] == 3:
        return _converted(color, profile) if _differs_from_srgb(profile) else color
    if space in (_RGB, _GRAY) and (color == color[..., :1]).all():
        srgb_of_gray = _gray_lookup_table(profile)
        return color if srgb_of_gray is None else srgb_of_gray[color]
    # A profile for other channels than the picture has says nothing about the picture.
    return color


def _color_space(profile: bytes) -> bytes:
    """Reads the profile's header, as the standard ICC.1 lays it out."""
    stated_length = int.from_bytes(profile[:4])
    signature = profile[36:40]
    if signature != b"acsp" or stated_length > len(profile):
        raise BadInput("its color profile is damaged; export it again")
    return profile[16:20]


def _converted(color: NDArray[np.uint16], profile: bytes) -> NDArray[np.uint16]:
    """Converts (height, width, 1 or 3) samples to (height, width, 3) in sRGB."""
    interpretation = "rgb16" if color.shape[2] == 3 else "grey16"
    image = pyvips.Image.new_from_array(color, interpretation=interpretation).copy()
    image.set_type(pyvips.GValue.blob_type, "icc-profile-data", profile)
    try:
        # This goes by way of XYZ. In one step, 16 bits would pass a coarse table that is off by up to 5 levels of 255.
        return image.icc_import(embedded=True, intent="relative", pcs="xyz").colourspace("rgb16").numpy()
    finally:
        image.invalidate()


@lru_cache(16)
def _differs_from_srgb(profile: bytes) -> bool:
    """Tries the profile on a grid of colors and a ramp of grays."""
    # No component of a color is near black, where a tiny shift of a primary makes a difference of several levels.
    levels = np.linspace(0.25, 1, 7) * 65535
    colors = np.stack(np.meshgrid(levels, levels, levels), -1).reshape(-1, 3)
    grays = np.linspace([0] * 3, [65535] * 3, 52)
    probe = np.concatenate([colors, grays]).astype(np.uint16)[None]
    return _are_different(_converted(probe, profile), probe)


@lru_cache(16)
def _gray_lookup_table(profile: bytes) -> NDArray[np.uint16] | None:
    """Returns the sRGB gray of each of the 65,536 levels, or None if the profile has the curve of sRGB."""
    levels = np.arange(2**16, dtype=np.uint16)
    n_channels = 3 if _color_space(profile) == _RGB else 1
    ramp = np.repeat(levels.reshape(256, 256, 1), n_channels, axis=2)
    green = _converted(ramp, profile)[..., 1].ravel()
    return green if _are_different(green, levels) else None


def _are_different(converted: NDArray[np.uint16], samples: NDArray[np.uint16]) -> bool:
    return bool(np.abs(converted.astype(int) - samples).max() > _SRGB_TOLERANCE)
