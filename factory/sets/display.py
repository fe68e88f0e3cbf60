"""How a monitor turns gray levels into light, and the correction for it. Both run from 0 to 1."""

import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from factory.errors import BadInput, Problems
from factory.inputs.tables import read_table_file
from factory.store.folders import Location
from factory.synthesis.parameters import read_number

_LEVEL = ("level", "gray_level", "grey_level", "gray", "grey", "input", "value")
_LEAST_LEVELS = 5
_NOISE = 0.005  # of the range, by which a photometer's readings may fall as the level rises


@dataclass(frozen=True)
class Display:
    """A power law, and for a measured table also the straight lines that bend it through the measurements."""

    gamma: float = 1
    levels: tuple[float, ...] = (0, 1)
    roots: tuple[float, ...] = (0, 1)  # of the light at those levels, to the degree `gamma`

    def levels_for(self, light: Any) -> NDArray[np.float64]:
        return np.interp(np.clip(light, 0, 1) ** (1 / self.gamma), self.roots, self.levels)

    def light_of(self, levels: Any) -> NDArray[np.float64]:
        return np.interp(levels, self.levels, self.roots) ** self.gamma

    def describe(self) -> str:
        if len(self.levels) > 2:
            return f"corrected for the monitor's luminance as measured at {len(self.levels)} gray levels"
        return f"corrected for a monitor gamma of {self.gamma:g}" if self.gamma != 1 else "with no gamma correction"


def read_display(gamma: float | Location | None) -> Display:
    """From a number, or a table with the columns `level` and `luminance`."""
    problems, text = Problems(), str(1 if gamma is None else gamma)
    with problems.collect(f"--gamma {text}"):
        if not re.fullmatch(r"[\d.,e+-]+", text):
            return _measured(Path(text))
        if not 0.5 <= (number := _number(text)) <= 5:
            raise BadInput("must be from 0.5 to 5; give the monitor's own exponent, such as 2.2, not its inverse")
        return Display(number)
    raise BadInput(*problems.found)


def _number(text: str) -> float:
    return read_number(text.replace(",", "."))


def _readings(path: Path) -> dict[float, list[float]]:
    rows = read_table_file(path, _LEVEL)
    names = rows[0].cells if rows else {}
    lights = [name for name in names if re.match("lum|cd_", name)]
    if len(lights) != 1:
        raise BadInput("needs one column `luminance` beside `level`, with a row for each reading")
    level, readings, problems = next(name for name in _LEVEL if name in names), defaultdict(list), Problems()
    for line, cells in rows:
        with problems.collect(f"line {line}"):
            readings[_number(cells[level])].append(_number(cells[lights[0]]))
    problems.raise_any()
    return readings


def _measured(path: Path) -> Display:
    readings = _readings(path)
    given = np.array(sorted(readings))
    if len(given) < _LEAST_LEVELS or given[0] != 0 or given[-1] not in (1, 100, 255, 1023, 65535):
        raise BadInput(f"needs at least {_LEAST_LEVELS} levels, from black (0) to white (255, or 1)")
    light = np.array([np.mean(readings[level]) for level in given])
    highest = np.maximum.accumulate(light)
    if (falls := highest - light > _NOISE * np.ptp(light)).any() or light[-1] <= light[0]:
        raise BadInput(f"the luminance does not rise at level {given[falls.argmax()]:g}; measure it again")
    rising = np.diff(highest, prepend=-np.inf) > 0
    levels, light = given[rising] / given[-1], (highest[rising] - light[0]) / (highest[-1] - light[0])
    gamma = float(np.log(0.5) / np.log(np.interp(0.5, light, levels)))
    return Display(gamma, tuple(levels.tolist()), tuple((light ** (1 / gamma)).tolist()))
