"""Color profiles, such as the Display P3 of a phone's photographs."""

from functools import lru_cache

import numpy as np
import pyvips
from numpy.typing import NDArray

from factory.errors import BadInput

_SAME = 1.5 * 257  # the many profiles that call themselves sRGB differ by up to a level of 255


def to_srgb(color: NDArray[np.uint16], profile: bytes) -> NDArray[np.uint16]:
    """(height, width, 3). A picture that is tagged sRGB keeps its very values, as an untagged one does."""
    return _converted(color, profile) if _matters(profile) else color


def _converted(color: NDArray[np.uint16], profile: bytes) -> NDArray[np.uint16]:
    image = pyvips.Image.new_from_array(color, interpretation="rgb16").copy()
    image.set_type(pyvips.GValue.blob_type, "icc-profile-data", profile)
    try:
        # In one step, 16 bits would go through a coarse table that is off by up to 5 levels of 255.
        return image.icc_import(embedded=True, intent="relative", pcs="xyz").colourspace("rgb16").numpy()
    finally:
        image.invalidate()


@lru_cache(16)
def _matters(profile: bytes) -> bool:
    if profile[36:40] != b"acsp" or int.from_bytes(profile[:4]) > len(profile):
        raise BadInput("its color profile is damaged; export it again")
    if profile[16:20] != b"RGB ":
        return False
    # No component is near black, where a tiny shift of a primary is several levels.
    levels = np.linspace(0.25, 1, 7) * 65535
    colors = np.stack(np.meshgrid(levels, levels, levels), -1).reshape(-1, 3)
    probe = np.concatenate([colors, np.linspace([0] * 3, [65535] * 3, 52)]).astype(np.uint16)[None]
    return bool(np.abs(_converted(probe, profile).astype(int) - probe).max() > _SAME)
