"""How a monitor turns gray levels into light, and the correction for it. Both run from 0 to 1."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from factory.errors import BadInput, Problems
from factory.inputs.pictures import srgb
from factory.sets.photometer import read_photometer_table
from factory.store.folders import Location
from factory.synthesis.settings.parameters import read_number


@dataclass(frozen=True)
class Display:
    """A power law, and for a measured table also the straight lines that bend it through the measurements.

    With the defaults, gray levels are light.
    """

    gamma: float = 1
    levels: tuple[float, ...] = (0, 1)
    roots: tuple[float, ...] = (0, 1)  # of the light at those levels, to the degree `gamma`

    def levels_for(self, light: Any) -> NDArray[np.float64]:
        return np.interp(np.clip(light, 0, 1) ** (1 / self.gamma), self.roots, self.levels)

    def light_of(self, levels: Any) -> NDArray[np.float64]:
        return np.interp(levels, self.levels, self.roots) ** self.gamma


class Srgb(Display):
    """What an ordinary screen does."""

    def levels_for(self, light: Any) -> NDArray[np.float64]:
        return srgb.from_light(np.asarray(light, np.float64))

    def light_of(self, levels: Any) -> NDArray[np.float64]:
        return srgb.to_light(np.asarray(levels, np.float64))


def read_display(gamma: float | Location) -> Display:
    """From a number, or a table with the columns `level` and `luminance`."""
    problems, text = Problems(), str(gamma)
    with problems.collect(f"--gamma {text}"):
        if not re.fullmatch(r"[\d.,e+-]+", text):
            return _through_readings(*read_photometer_table(Path(text)))
        if not 0.5 <= (number := read_number(text.replace(",", "."))) <= 5:
            raise BadInput("must be from 0.5 to 5; give the monitor's own exponent, such as 2.2, not its inverse")
        return Display(number)
    raise BadInput(*problems.found)


def _through_readings(levels: NDArray[np.float64], light: NDArray[np.float64]) -> Display:
    gamma = float(np.log(0.5) / np.log(np.interp(0.5, light, levels)))
    return Display(gamma, tuple(levels.tolist()), tuple((light ** (1 / gamma)).tolist()))
