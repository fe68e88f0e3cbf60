"""The figures of Wallis et al. (2017) that show accuracy: 6, 7, 12, and 14 to 16."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from matplotlib.figure import Figure

from factory.answers.figures.drawing import MOST_PANELS
from factory.answers.figures.panels import Curves, Frame, Panel, Point, no_curves, panels_figure
from factory.answers.fits.mixed.posterior import MixedFit, credible_interval, proportions_by_condition
from factory.answers.summaries.intervals import estimate_group
from factory.answers.summaries.tidy import Doubles, Levels, TidyTrials
from factory.store.folders import safe_name
from factory.store.sql.database import Row

MOST_POINTS = 400  # in the figure `accuracy`
_MOST_POINTS_IN_A_PANEL = 48  # in the figures that have several
_MOST_FIGURES_BY_CONDITION = 4
_NEVER_NUMERIC = ("source", "id", "seed")
_SEM_CAPTION = "Points: the mean over observers, ± 1 SEM."


class AccuracyFigures:
    """Of the columns `by`, the one with the most levels goes along the horizontal axis. The others make the series."""

    def __init__(self, trials: TidyTrials, by: Sequence[str], chance: float | None, fit: MixedFit | None) -> None:
        self._trials = trials
        self._by = by
        self._chance = chance
        self._fit = fit
        # Of two columns with equally many levels, the later one is taken.
        self._x_column = max(reversed(by), key=lambda name: len(trials.factors[name].levels), default="")
        self._series_columns = [name for name in by if name != self._x_column]

    def figures(self, summary: Sequence[Row]) -> Iterator[tuple[str, Figure]]:
        """Yields each figure that these trials allow, with the name of its file."""
        yield "accuracy", self._overall(summary[:MOST_POINTS])
        if not self._by or "source" in self._by or len(summary) > _MOST_POINTS_IN_A_PANEL:
            return
        has_several_sources = len(self._trials.source.levels) > 1
        if has_several_sources:
            yield "accuracy_by_source", self._by_source()
        if self._fit:
            yield "accuracy_by_observer", self._by_observer(self._fit)
        if self._fit and self._chance is not None:
            yield "above_chance", self._above_chance(self._fit)
        oddball = self._trials.factors.get("oddball")
        if oddball and len(oddball.levels) == 2 and "oddball" not in self._by:
            yield "accuracy_by_oddball", self._by_oddball()
            if has_several_sources:
                yield from self._by_oddball_and_source()

    def _overall(self, summary: Sequence[Row]) -> Figure:
        """Draws figure 6, which is the summary itself."""
        panel = Panel("", no_curves())
        for row in summary:
            self._add_point(panel.data, row, row["proportion_correct"], row["low"], row["high"])
        caption = "Points: the mean over observers, with 95 % intervals."
        if "n_unsettled" in summary[0]:
            caption += " Answers that await review count as wrong."
        if self._fit:
            panel.model = self._model_curves(self._fit, self._fit.prediction.average)
            caption += _model_caption(self._fit, "an average observer and source")
        return self._figure([panel], self._series_columns, caption)

    def _by_source(self) -> Figure:
        """Draws figure 7."""
        means = self._means_and_errors(["source"], self._series_columns)
        panels = [Panel(source, curves) for (source,), curves in means.items()][:MOST_PANELS]
        caption = _SEM_CAPTION
        if self._fit:
            for index, panel in enumerate(panels):
                panel.model = self._model_curves(self._fit, self._fit.prediction.of_source(index))
            caption += _model_caption(self._fit, "that source and an average observer")
        return self._figure(panels, self._series_columns, caption + self._left_out_caption("source"))

    def _by_observer(self, fit: MixedFit) -> Figure:
        """Draws the observers' panels of figure 6."""
        panels = {}
        for index, observer in enumerate(self._trials.observer.levels[:MOST_PANELS]):
            panels[observer] = Panel(observer, no_curves(), self._model_curves(fit, fit.prediction.of_observer(index)))
        for (observer, *levels), indices in self._trials.groups(["observer", *self._by]):
            if observer in panels:
                condition = dict(zip(self._by, levels, strict=True))
                own = estimate_group(self._trials, indices)
                self._add_point(panels[observer].data, condition, own.proportion_correct, own.low, own.high)
        caption = "Points: the observer's proportion, with 95 % intervals."
        caption += _model_caption(fit, "that observer and an average source")
        caption += self._left_out_caption("observer")
        return self._figure(list(panels.values()), self._series_columns, caption)

    def _above_chance(self, fit: MixedFit) -> Figure:
        """Draws figure 12."""
        curves_of_source: dict[str, Curves] = defaultdict(no_curves)
        for row in fit.tables["sources"]:
            probability = row["p_above_chance"]
            self._add_point(curves_of_source[row["source"]], row, probability, low=probability, high=probability)
        panels = [Panel(source, curves) for source, curves in curves_of_source.items()][:MOST_PANELS]
        caption = "The posterior probability that an average observer is above chance. Dashed: 0.05 and 0.95."
        caption += self._left_out_caption("source")
        caption += _convergence_warning(fit)
        frame = self._frame(panels, self._series_columns, caption)
        frame = replace(frame, dashed_lines=[0.05, 0.95], y_label="Probability of lying above chance")
        return panels_figure(panels, frame)

    def _by_oddball(self) -> Figure:
        """Draws figure 14. The series are the two kinds of oddball, so the usual series become the panels."""
        means = self._means_and_errors(self._series_columns, ["oddball"])
        panels = [Panel(self._title_of(condition), curves) for condition, curves in means.items()]
        return self._figure(panels[:MOST_PANELS], ["oddball"], _SEM_CAPTION)

    def _by_oddball_and_source(self) -> Iterator[tuple[str, Figure]]:
        """Draws figures 15 and 16, which split each panel of figure 14 by source."""
        conditions = [condition for condition, _ in self._trials.groups(self._series_columns)]
        if len(conditions) > _MOST_FIGURES_BY_CONDITION:
            return
        panels_of_condition = defaultdict(list)
        means = self._means_and_errors([*self._series_columns, "source"], ["oddball"])
        for (*levels, source), curves in means.items():
            panels_of_condition[tuple(levels)].append(Panel(source, curves))

        for condition, suffix in zip(conditions, _file_suffixes(conditions), strict=True):
            caption = f"{self._title_of(condition)}. {_SEM_CAPTION}" if condition else _SEM_CAPTION
            caption += self._left_out_caption("source")
            panels = panels_of_condition[condition][:MOST_PANELS]
            yield f"oddball_by_source{suffix}", self._figure(panels, ["oddball"], caption)

    def _add_point(self, curves: Curves, condition: Row, value: float, low: float, high: float) -> None:
        """`condition` has a level for each of the columns `by`, and so decides the series and the position."""
        series = tuple(condition[name] for name in self._series_columns)
        level = condition[self._x_column] if self._x_column else "all"
        curves[series].append(Point(level, value, low, high))

    def _means_and_errors(self, panel_columns: Sequence[str], series_columns: Sequence[str]) -> dict[Levels, Curves]:
        """Returns each panel's curves: the mean over observers, plus and minus its standard error."""
        curves_of_panel: dict[Levels, Curves] = defaultdict(no_curves)
        for levels, indices in self._trials.groups([*panel_columns, *series_columns, self._x_column]):
            panel = levels[: len(panel_columns)]
            series = levels[len(panel_columns) : -1]
            x_level = levels[-1]
            means = self._trials.observer_means(indices)
            mean = float(means.mean())
            error = float(means.std(ddof=1) / np.sqrt(len(means))) if len(means) > 1 else 0
            curves_of_panel[panel][series].append(Point(x_level, mean, mean - error, mean + error))
        return curves_of_panel

    def _model_curves(self, fit: MixedFit, logits: Doubles) -> Curves:
        """Maps (draws, conditions) to the posterior mean of each proportion, with its credible interval."""
        curves = no_curves()
        for condition, proportions in proportions_by_condition(fit.prediction.design, logits):
            interval = credible_interval(proportions)
            self._add_point(curves, condition, float(proportions.mean()), interval["low"], interval["high"])
        return curves

    def _title_of(self, condition: Levels) -> str:
        return ", ".join(f"{name} {level}" for name, level in zip(self._series_columns, condition, strict=True))

    def _left_out_caption(self, column: str) -> str:
        n_levels = len(self._trials.factors[column].levels)
        if n_levels <= MOST_PANELS:
            return ""
        return f" These are the first {MOST_PANELS} of {n_levels:,} {column}s."

    def _figure(self, panels: Sequence[Panel], series_columns: Sequence[str], caption: str) -> Figure:
        if self._chance:
            caption += " Dashed: chance."
        return panels_figure(panels, self._frame(panels, series_columns, caption))

    def _frame(self, panels: Sequence[Panel], series_columns: Sequence[str], caption: str) -> Frame:
        """The frame has only the levels and series that these panels show, in the order of the summary."""
        drawn_series = set()
        drawn_levels: set[str] = set()
        for panel in panels:
            for series, points in *panel.data.items(), *panel.model.items():
                drawn_series.add(series)
                drawn_levels.update(point.level for point in points)
        all_levels = self._trials.factors[self._x_column].levels if self._x_column else ["all"]
        return Frame(
            x_label=self._x_column,
            x_levels=[level for level in all_levels if level in drawn_levels],
            may_be_numeric=self._x_column not in _NEVER_NUMERIC,
            series=[series for series, _ in self._trials.groups(series_columns) if series in drawn_series],
            legend_title=", ".join(series_columns),
            caption=caption,
            dashed_lines=[self._chance] if self._chance else [],
        )


def _model_caption(fit: MixedFit, for_whom: str) -> str:
    return f" Lines: the model's mean for {for_whom}, with 95 % credible intervals.{_convergence_warning(fit)}"


def _convergence_warning(fit: MixedFit) -> str:
    return "" if fit.converged else " THE FIT HAS NOT CONVERGED."


def _file_suffixes(conditions: Sequence[Levels]) -> list[str]:
    """Names each condition's file by its levels, or by a number if two of those names would be the same file."""
    if conditions == [()]:
        return [""]
    names = [safe_name("_".join(condition)) for condition in conditions]
    if len({name.lower() for name in names}) < len(names):
        return [f"_{number}" for number in range(1, len(names) + 1)]
    return [f"_{name}" for name in names]
