"""The sRGB curve (IEC 61966-2-1), between the values in a file and light. Both run from 0 to 1."""

import numpy as np
from numpy.typing import NDArray


def to_light[Float: np.floating](values: NDArray[Float]) -> NDArray[Float]:
    values = values.clip(0, 1)
    return np.where(values <= 0.04045, values / 12.92, ((values + 0.055) / 1.055) ** 2.4)


def from_light[Float: np.floating](light: NDArray[Float]) -> NDArray[Float]:
    light = light.clip(0, 1)
    return np.where(light <= 0.0031308, light * 12.92, 1.055 * light ** (1 / 2.4) - 0.055)
