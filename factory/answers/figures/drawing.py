"""Draws panels of points with error bars, and of a model's lines with their bands."""

import itertools
import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.transforms import ScaledTranslation

from factory.answers.reading.cells import read_number
from factory.answers.summaries.tidy import Levels

MOST_PANELS = 24
_COLUMNS = 4
_COLORS = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"  # apart for color-blind readers
_MARKERS = "osD^v"
_LOGARITHMIC_FROM = 16  # the largest value over the smallest
_MOST_TICKS = 12


class Point(NamedTuple):
    level: str
    value: float
    low: float
    high: float


Curves = dict[Levels, list[Point]]  # by series


class Panel(NamedTuple):
    title: str
    data: Curves
    model: Curves


@dataclass(frozen=True)
class Plan:
    """What all panels of a figure share."""

    across: str  # the column along the horizontal axis
    levels: Sequence[str]
    series_title: str
    caption: str
    guides: Sequence[float]  # dashed horizontal lines
    y_label: str = "Proportion correct"
    may_be_numeric: bool = True
    series: Sequence[Levels] = field(default_factory=list)

    @property
    def numbers(self) -> list[float] | None:
        """The levels, if they are all numbers."""
        numbers = [float(number) for number in map(read_number, self.levels) if number is not None]
        return numbers if self.may_be_numeric and len(set(numbers)) == len(self.levels) > 1 else None


def shown(value: object) -> str:
    """Matplotlib would read a pair of dollar signs as mathematics."""
    text = str(value)
    return (text if len(text) < 42 else f"{text[:18]}…{text[-22:]}").replace("$", r"\$")


def finish(axes: Axes, guides: Sequence[float]) -> None:
    axes.set_ylim(-0.03, 1.03)
    axes.spines[["top", "right"]].set_visible(False)
    for guide in guides:
        axes.axhline(guide, color="0.5", linestyle="--", linewidth=1, zorder=0)


def caption(figure: Figure, text: str) -> None:
    figure.suptitle(textwrap.fill(text, round(13 * figure.get_figwidth())), fontsize=9)


def save(figure: Figure, path: Path) -> None:
    figure.savefig(f"{path}.png", dpi=150)
    figure.set_layout_engine("none")  # it is laid out now, which is most of the work
    figure.savefig(f"{path}.pdf")


def panels_figure(panels: Sequence[Panel], plan: Plan) -> Figure:
    n_columns = min(_COLUMNS, len(panels))
    n_rows = math.ceil(len(panels) / n_columns)
    is_single = len(panels) == 1
    width = max(5 if is_single else 2.6, min(40 / n_columns, (0.45 if is_single else 0.25) * len(plan.levels)))
    longest = max(len(shown(level)) for level in plan.levels)
    is_slanted = longest * 0.085 > width / len(plan.levels) and not plan.numbers
    names = [", ".join(map(shown, series)) for series in plan.series]
    legend_width = 0.7 + 0.08 * max(map(len, [*names, plan.series_title])) if plan.series_title else 0
    height = n_rows * (3.4 if n_rows == 1 else 2) + 0.9 + (0.05 * longest if is_slanted else 0)
    figure = Figure((n_columns * width + 0.6 + legend_width, height), layout="constrained")

    for index, panel in enumerate(panels):
        axes = figure.add_subplot(n_rows, n_columns, index + 1)
        _draw_panel(axes, panel, plan)
        _set_levels(axes, plan, is_slanted)
        is_lowest = index + n_columns >= len(panels)
        axes.tick_params(labelbottom=is_lowest, labelleft=index % n_columns == 0, labelsize=9)
    if is_single:
        axes.set(xlabel=shown(plan.across), ylabel=plan.y_label)
    else:
        figure.supxlabel(shown(plan.across), fontsize=10)
        figure.supylabel(plan.y_label, fontsize=10)
    if plan.series_title:
        handles = [Line2D([], [], linestyle="none", **_style(index)) for index in range(len(names))]
        figure.legend(handles, names, title=shown(plan.series_title), loc="outside right center", frameon=False)
    caption(figure, plan.caption)
    return figure


def _style(index: int) -> dict[str, Any]:
    return {"color": _COLORS[index % len(_COLORS)], "marker": _MARKERS[index % len(_MARKERS)], "markersize": 4.5}


def _draw_panel(axes: Axes, panel: Panel, plan: Plan) -> None:
    positions = dict(zip(plan.levels, plan.numbers or range(len(plan.levels)), strict=True))

    def coordinates(points: list[Point]) -> Any:
        return np.array([(positions[level], *values) for level, *values in points]).T

    for index, series in enumerate(plan.series):
        style = _style(index)
        if series in panel.model:
            x, y, low, high = coordinates(panel.model[series])
            axes.plot(x, y, color=style["color"], linewidth=1.2)
            axes.fill_between(x, low, high, color=style["color"], alpha=0.18, linewidth=0)
        if series in panel.data:
            # The series stand a few points apart, so that their bars do not hide each other.
            step = min(4, 24 / len(plan.series)) / 72
            shift = ScaledTranslation((index - (len(plan.series) - 1) / 2) * step, 0, axes.figure.dpi_scale_trans)
            x, y, low, high = coordinates(panel.data[series])
            axes.vlines(x, low, high, color=style["color"], linewidth=1, transform=axes.transData + shift)
            is_joined = plan.numbers and not panel.model
            axes.plot(
                x, y, linestyle="-" if is_joined else "none", linewidth=0.8, transform=axes.transData + shift, **style
            )
    axes.set_title(shown(panel.title), fontsize=10)
    finish(axes, plan.guides)


def _set_levels(axes: Axes, plan: Plan, is_slanted: bool) -> None:
    labels = list(map(shown, plan.levels))
    numbers = plan.numbers
    if numbers is None:
        slant: dict[str, Any] = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"} if is_slanted else {}
        axes.set_xticks(range(len(labels)), labels, **slant)
        axes.set_xlim(-0.5, len(labels) - 0.5)
        return
    is_logarithmic = len(numbers) > 2 and min(numbers) > 0 and max(numbers) >= _LOGARITHMIC_FROM * min(numbers)
    places = np.log(numbers) if is_logarithmic else np.array(numbers)
    limits = np.array([places.min(), places.max()]) + np.ptp(places) * np.array([-0.08, 0.08])
    if is_logarithmic:
        axes.set_xscale("log")
    axes.set_xlim(*(np.exp(limits) if is_logarithmic else limits))
    smallest_gap = min(later - earlier for earlier, later in itertools.pairwise(sorted(places)))
    if smallest_gap >= np.ptp(places) / _MOST_TICKS:
        axes.set_xticks(numbers, labels)
        axes.minorticks_off()
