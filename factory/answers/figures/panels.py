"""Draws a grid of panels, each with points and error bars, and with a model's lines and bands if there is one."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.transforms import ScaledTranslation

from factory.answers.figures.drawing import add_caption, as_label, grid_shape, set_proportion_axis
from factory.answers.reading.cells import read_number
from factory.answers.summaries.tidy import Doubles, Levels

_COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")  # apart for the color-blind
_MARKERS = "osD^v"
_MARKER_SIZE = 4.5
_POINTS_PER_INCH = 72
_LOGARITHMIC_FROM = 16  # the largest level over the smallest
_MOST_TICKS = 12


class Point(NamedTuple):
    level: str  # on the horizontal axis
    value: float
    low: float
    high: float


Curves = dict[Levels, list[Point]]  # by series


def no_curves() -> Curves:
    """Returns curves to whose series points can be appended."""
    return defaultdict(list)


@dataclass
class Panel:
    title: str
    data: Curves
    model: Curves = field(default_factory=dict)


@dataclass(frozen=True)
class Frame:
    """What all panels of a figure share: their axes, the legend and the caption."""

    x_label: str
    x_levels: Sequence[str]
    may_be_numeric: bool  # false if the levels are names, even where they look like numbers
    series: Sequence[Levels]
    legend_title: str  # empty for a figure without a legend
    caption: str
    dashed_lines: Sequence[float]
    y_label: str = "Proportion correct"

    @cached_property
    def x_numbers(self) -> list[float] | None:
        """The levels as numbers, or None unless they are two or more distinct numbers."""
        if not self.may_be_numeric:
            return None
        numbers = [float(number) for number in map(read_number, self.x_levels) if number is not None]
        if len(numbers) < 2 or len(set(numbers)) < len(self.x_levels):
            return None
        return numbers

    @cached_property
    def x_labels(self) -> list[str]:
        return [as_label(level) for level in self.x_levels]

    @cached_property
    def series_labels(self) -> list[str]:
        return [", ".join(as_label(level) for level in series) for series in self.series]


def panels_figure(panels: Sequence[Panel], frame: Frame) -> Figure:
    n_rows, n_columns = grid_shape(len(panels))
    figure = Figure(_figure_size(len(panels), frame), layout="constrained")
    is_slanted = _needs_slanted_labels(len(panels), frame)
    for index, panel in enumerate(panels):
        axes = figure.add_subplot(n_rows, n_columns, index + 1)
        _draw_panel(axes, panel, frame)
        if frame.x_numbers:
            _set_numeric_axis(axes, frame.x_numbers, frame.x_labels)
        else:
            _set_named_axis(axes, frame.x_labels, is_slanted=is_slanted)
        is_lowest = index + n_columns >= len(panels)
        is_leftmost = index % n_columns == 0
        axes.tick_params(labelbottom=is_lowest, labelleft=is_leftmost, labelsize=9)

    if len(panels) == 1:
        figure.axes[0].set(xlabel=as_label(frame.x_label), ylabel=frame.y_label)
    else:
        figure.supxlabel(as_label(frame.x_label), fontsize=10)
        figure.supylabel(frame.y_label, fontsize=10)
    if frame.legend_title:
        _add_legend(figure, frame)
    add_caption(figure, frame.caption)
    return figure


def _panel_width(n_panels: int, frame: Frame) -> float:
    """Returns inches. A panel widens with its levels, until a row of panels measures 40."""
    _, n_columns = grid_shape(n_panels)
    narrowest = 5 if n_panels == 1 else 2.6
    per_level = 0.45 if n_panels == 1 else 0.25
    return max(narrowest, min(40 / n_columns, per_level * len(frame.x_levels)))


def _needs_slanted_labels(n_panels: int, frame: Frame) -> bool:
    if frame.x_numbers:
        return False
    label_width = 0.085 * _longest(frame.x_labels)  # inches
    return label_width > _panel_width(n_panels, frame) / len(frame.x_levels)


def _figure_size(n_panels: int, frame: Frame) -> tuple[float, float]:
    """Returns the width and the height in inches: the panels, a margin, and what the legend and the labels need."""
    n_rows, n_columns = grid_shape(n_panels)
    width = n_columns * _panel_width(n_panels, frame) + 0.6
    if frame.legend_title:
        width += 0.7 + 0.08 * _longest([*frame.series_labels, frame.legend_title])
    panel_height = 3.4 if n_rows == 1 else 2
    height = n_rows * panel_height + 0.9
    if _needs_slanted_labels(n_panels, frame):
        height += 0.05 * _longest(frame.x_labels)
    return width, height


def _longest(labels: Sequence[str]) -> int:
    return max(len(label) for label in labels)


def _draw_panel(axes: Axes, panel: Panel, frame: Frame) -> None:
    # A line through the points would be taken for the model's, and means nothing between names.
    joins_points = frame.x_numbers is not None and not panel.model
    for index, series in enumerate(frame.series):
        color = _color(index)
        if series in panel.model:
            x, y, low, high = _coordinates(panel.model[series], frame)
            axes.plot(x, y, color=color, linewidth=1.2)
            axes.fill_between(x, low, high, color=color, alpha=0.18, linewidth=0)
        if series in panel.data:
            x, y, low, high = _coordinates(panel.data[series], frame)
            shifted = axes.transData + _sideways_shift(axes, index, len(frame.series))
            axes.vlines(x, low, high, color=color, linewidth=1, transform=shifted)
            axes.plot(
                x,
                y,
                color=color,
                marker=_marker(index),
                markersize=_MARKER_SIZE,
                linestyle="-" if joins_points else "none",
                linewidth=0.8,
                transform=shifted,
            )
    axes.set_title(as_label(panel.title), fontsize=10)
    set_proportion_axis(axes, frame.dashed_lines)


def _coordinates(points: Sequence[Point], frame: Frame) -> Doubles:
    """Returns (4, points), with the rows x, y, low and high."""
    positions = frame.x_numbers or range(len(frame.x_levels))
    x_of_level = dict(zip(frame.x_levels, positions, strict=True))
    return np.array([(x_of_level[point.level], point.value, point.low, point.high) for point in points]).T


def _sideways_shift(axes: Axes, index: int, n_series: int) -> ScaledTranslation:
    """The series stand up to 4 points apart, and within 24 in all, so that their bars do not hide each other."""
    step_inches = min(4, 24 / n_series) / _POINTS_PER_INCH
    steps_from_middle = index - (n_series - 1) / 2
    return ScaledTranslation(steps_from_middle * step_inches, 0, axes.figure.dpi_scale_trans)


def _color(series_index: int) -> str:
    return _COLORS[series_index % len(_COLORS)]


def _marker(series_index: int) -> str:
    return _MARKERS[series_index % len(_MARKERS)]


def _add_legend(figure: Figure, frame: Frame) -> None:
    handles = [
        Line2D([], [], linestyle="none", color=_color(index), marker=_marker(index), markersize=_MARKER_SIZE)
        for index in range(len(frame.series))
    ]
    title = as_label(frame.legend_title)
    figure.legend(handles, frame.series_labels, title=title, loc="outside right center", frameon=False)


def _set_named_axis(axes: Axes, labels: Sequence[str], *, is_slanted: bool) -> None:
    positions = range(len(labels))
    if is_slanted:
        axes.set_xticks(positions, labels, rotation=35, ha="right", rotation_mode="anchor")
    else:
        axes.set_xticks(positions, labels)
    axes.set_xlim(-0.5, len(labels) - 0.5)


def _set_numeric_axis(axes: Axes, numbers: Sequence[float], labels: Sequence[str]) -> None:
    is_logarithmic = len(numbers) > 2 and min(numbers) > 0 and max(numbers) >= _LOGARITHMIC_FROM * min(numbers)
    positions = np.log(numbers) if is_logarithmic else np.array(numbers)
    span = np.ptp(positions)
    margin = 0.08 * span
    limits = np.array([positions.min() - margin, positions.max() + margin])
    if is_logarithmic:
        axes.set_xscale("log")
        limits = np.exp(limits)
    axes.set_xlim(*limits)

    # Each level gets a tick, unless two of them would crowd each other. Then Matplotlib chooses.
    smallest_gap = min(later - earlier for earlier, later in itertools.pairwise(sorted(positions)))
    if smallest_gap >= span / _MOST_TICKS:
        axes.set_xticks(numbers, labels)
        axes.minorticks_off()
