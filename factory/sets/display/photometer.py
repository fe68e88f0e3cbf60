"""Reads a photometer's table of how much light a monitor gives at each gray level."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from factory.errors import BadInput, Problems
from factory.inputs.tables import TableRow, read_table_file
from factory.synthesis.settings.parameters import read_number

# Where a table has several of these headings, the first one in this order holds the levels.
_LEVEL_NAMES = (
    *("level", "gray_level", "grey_level", "gray", "grey", "input", "value"),
    *("pixel_value", "gray_value", "grey_value", "intensity"),
)
_WHITE_LEVELS = (1, 100, 255, 1023, 65535)
# A heading may go on to give its range, as in `Level (0-255)`.
_LEVEL_HEADINGS = (*_LEVEL_NAMES, *(f"{name}_0_{white}" for name in _LEVEL_NAMES for white in _WHITE_LEVELS))
# The symbols L, Lv and Y are taken only where no heading spells luminance out.
_LUMINANCE_HEADINGS = (r"(lum|cd_).*", r"(l|lv|y)_?\d*(_cd_.*|_nits?)?( \d+)?")
_NO_READING = ("", "na", "nan")
_MIN_LEVELS = 5
_NOISE = 0.005  # the share of the whole range by which the readings may fall as the level rises
_REPEAT_TOLERANCE = 0.1  # the share of the whole range by which columns of repeated readings may differ


def read_photometer_table(path: Path) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Returns the gray levels and the light at each, both rising from 0 (black) to 1 (white).

    Repeated readings are averaged. A level that is no brighter than a lower one is left out, so that the curve can be
    inverted. The levels of a monitor that saturates therefore end at the first one that gives its full light.
    """
    readings = _readings_by_level(path)
    levels = np.array(sorted(readings))
    if len(levels) < _MIN_LEVELS or levels[0] != 0 or levels[-1] not in _WHITE_LEVELS:
        raise BadInput(f"needs at least {_MIN_LEVELS} levels, from black (0) to white (255, or 1)")

    luminance = np.array([np.mean(readings[level]) for level in levels])
    brightest_so_far = np.maximum.accumulate(luminance)
    falls = brightest_so_far - luminance > _NOISE * np.ptp(luminance)
    if falls.any() or luminance[-1] <= luminance[0]:
        raise BadInput(f"the luminance does not rise at level {levels[falls.argmax()]:g}; measure it again")

    is_brighter = np.diff(brightest_so_far, prepend=-np.inf) > 0
    black = luminance[0]
    white = brightest_so_far[-1]
    light = (brightest_so_far[is_brighter] - black) / (white - black)
    return levels[is_brighter] / levels[-1], light


def _readings_by_level(path: Path) -> dict[float, list[float]]:
    rows = read_table_file(path, _LEVEL_HEADINGS, allow_repeats=True, allow_spaces=True)
    luminance_columns = _luminance_columns(rows)
    level_column = next(name for name in _LEVEL_HEADINGS if name in rows[0].cells)
    if f"{level_column} 2" in rows[0].cells:  # the table reader numbers a heading that comes twice
        raise BadInput(f"has more than one column {level_column!r}; put the readings of one monitor under each other")

    problems = Problems()
    readings: dict[float, list[float]] = defaultdict(list)
    readings_by_line = {}
    for line, cells in rows:
        with problems.collect(f"line {line}"):
            texts = [cells[name] for name in luminance_columns if cells[name].lower() not in _NO_READING]
            if not texts:
                raise BadInput("has no luminance; fill it in, or delete the row")
            readings_by_line[line] = [_number(text) for text in texts]
            readings[_number(cells[level_column])] += readings_by_line[line]
    problems.raise_any()
    _check_repeats_agree(readings_by_line, luminance_columns)
    return readings


def _luminance_columns(rows: Sequence[TableRow]) -> list[str]:
    """Finds the columns with readings. Several are allowed only if their headings differ in nothing but a number."""
    filled = _filled_columns(rows)
    for pattern in _LUMINANCE_HEADINGS:
        columns = [name for name in filled if re.fullmatch(pattern, name)]
        without_numbers = {re.sub(r"[\d_ ]", "", name) for name in columns}
        if len(without_numbers) > 1:
            raise BadInput(
                f"has the columns {', '.join(columns)}; keep one column `luminance`, or number them if they are "
                "repeated readings, as in `luminance1` and `luminance2`"
            )
        if columns:
            return columns
    raise BadInput("needs one column `luminance` beside `level`, with a row for each reading")


def _filled_columns(rows: Sequence[TableRow]) -> list[str]:
    columns = []
    for row in rows:
        columns += [name for name, text in row.cells.items() if text and name not in columns]
    return columns


def _check_repeats_agree(readings_by_line: dict[int, list[float]], columns: Sequence[str]) -> None:
    """Refuses numbered columns that differ much, as they may be the red, green and blue channels, or two monitors."""
    whole_range = np.ptp(np.concatenate(list(readings_by_line.values())))
    for line, readings in readings_by_line.items():
        if np.ptp(readings) > _REPEAT_TOLERANCE * whole_range:
            raise BadInput(
                f"line {line}: the columns {', '.join(columns)} run from {min(readings):g} to {max(readings):g}, "
                "too far apart for repeated readings of one gray; correct the value, or keep one column"
            )


def _number(text: str) -> float:
    return read_number(text.replace(",", "."))
