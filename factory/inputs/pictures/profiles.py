"""Color profiles, such as the Display P3 of a phone's photographs, or the linear gray of a calibrated camera."""

from functools import lru_cache

import numpy as np
import pyvips
from numpy.typing import NDArray

from factory.errors import BadInput

_SAME = 1.5 * 257  # the many profiles that call themselves sRGB differ by up to a level of 255
_RGB, _GRAY = b"RGB ", b"GRAY"


def to_srgb(color: NDArray[np.uint16], profile: bytes) -> NDArray[np.uint16]:
    """(height, width, 1 or 3). If the profile amounts to sRGB, the picture keeps its very values."""
    space = _color_space(profile)
    if space == _RGB and color.shape[2] == 3:
        return _converted(color, profile) if _changes_colors(profile) else color
    if space in (_RGB, _GRAY) and (color == color[..., :1]).all():
        curve = _gray_curve(profile)
        return color if curve is None else curve[color]
    return color  # a profile for other channels than the picture has says nothing about it


def _color_space(profile: bytes) -> bytes:
    """By the header, as ICC.1 lays it out."""
    if profile[36:40] != b"acsp" or int.from_bytes(profile[:4]) > len(profile):
        raise BadInput("its color profile is damaged; export it again")
    return profile[16:20]


def _converted(color: NDArray[np.uint16], profile: bytes) -> NDArray[np.uint16]:
    """Returns three channels, also for one."""
    image = pyvips.Image.new_from_array(color, interpretation="rgb16" if color.shape[2] == 3 else "grey16").copy()
    image.set_type(pyvips.GValue.blob_type, "icc-profile-data", profile)
    try:
        # In one step, 16 bits would go through a coarse table that is off by up to 5 levels of 255.
        return image.icc_import(embedded=True, intent="relative", pcs="xyz").colourspace("rgb16").numpy()
    finally:
        image.invalidate()


@lru_cache(16)
def _changes_colors(profile: bytes) -> bool:
    # No component is near black, where a tiny shift of a primary is several levels.
    levels = np.linspace(0.25, 1, 7) * 65535
    colors = np.stack(np.meshgrid(levels, levels, levels), -1).reshape(-1, 3)
    probe = np.concatenate([colors, np.linspace([0] * 3, [65535] * 3, 52)]).astype(np.uint16)[None]
    return bool(np.abs(_converted(probe, profile).astype(int) - probe).max() > _SAME)


@lru_cache(16)
def _gray_curve(profile: bytes) -> NDArray[np.uint16] | None:
    """The sRGB gray of each of the 65,536 levels, or None if they are sRGB's already."""
    levels = np.arange(2**16, dtype=np.uint16)
    channels = 3 if _color_space(profile) == _RGB else 1
    ramp = np.repeat(levels.reshape(256, 256, 1), channels, axis=2)
    curve = _converted(ramp, profile)[..., 1].ravel()
    return curve if np.abs(curve.astype(int) - levels).max() > _SAME else None
