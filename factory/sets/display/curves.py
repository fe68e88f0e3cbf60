"""A monitor's curve from gray levels to light, and its inverse. Levels and light both run from 0 to 1."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from factory.errors import BadInput, Problems
from factory.inputs.pictures import srgb
from factory.sets.display.photometer import read_photometer_table
from factory.store.folders import Location
from factory.synthesis.settings.parameters import read_number

Values = NDArray[np.float64]


@dataclass(frozen=True)
class Display:
    """A monitor whose light is `level ** gamma`. With the defaults, gray levels are light.

    A measured monitor departs from that power law. `levels` are then the levels that were measured, and `roots` is
    `light ** (1 / gamma)` at each. That is nearly a straight line, so it can be interpolated linearly.

    Sets store these fields by name, and the `repr` enters the name of an experiment.
    """

    gamma: float = 1
    levels: tuple[float, ...] = (0, 1)
    roots: tuple[float, ...] = (0, 1)

    @property
    def is_measured(self) -> bool:
        return len(self.levels) > 2

    def levels_for(self, light: Values | float) -> Values:
        roots = np.clip(light, 0, 1) ** (1 / self.gamma)
        return np.interp(roots, self.roots, self.levels)

    def light_of(self, levels: Values | float) -> Values:
        roots = np.interp(levels, self.levels, self.roots)
        return np.asarray(roots**self.gamma)


class Srgb(Display):
    """An ordinary screen, which follows the sRGB curve."""

    def levels_for(self, light: Values | float) -> Values:
        return srgb.from_light(np.asarray(light, np.float64))

    def light_of(self, levels: Values | float) -> Values:
        return srgb.to_light(np.asarray(levels, np.float64))


def read_display(gamma: float | Location) -> Display:
    """Reads the value of --gamma: an exponent, or the path of a table with the columns `level` and `luminance`."""
    text = str(gamma)
    is_number = re.fullmatch(r"[\d.,e+-]+", text)
    problems = Problems()
    with problems.collect(f"--gamma {text}"):
        display = _power_law(text) if is_number else _measured_curve(Path(text))
    problems.raise_any()
    return display


def _power_law(text: str) -> Display:
    gamma = read_number(text.replace(",", "."))
    if not 0.5 <= gamma <= 5:
        raise BadInput("must be from 0.5 to 5; give the monitor's own exponent, such as 2.2, not its inverse")
    return Display(gamma)


def _measured_curve(table: Path) -> Display:
    """The exponent is that of the power law which gives half the light at the same level as the monitor does."""
    levels, light = read_photometer_table(table)
    level_at_half_light = np.interp(0.5, light, levels)
    gamma = float(np.log(0.5) / np.log(level_at_half_light))
    roots = light ** (1 / gamma)
    return Display(gamma, tuple(levels.tolist()), tuple(roots.tolist()))
