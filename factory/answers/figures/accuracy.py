"""The figures of Wallis et al. (2017) that show accuracy: 6, 7, 12, and 14 to 16."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy.special import expit

from factory.answers.figures.drawing import MOST_PANELS, Curves, Panel, Plan, Point, panels_figure, save
from factory.answers.fits.mixed.fitting import Fit
from factory.answers.fits.mixed.posterior import credible
from factory.answers.summaries.intervals import estimate
from factory.answers.summaries.tidy import Doubles, Levels, Tidy
from factory.store.database import Row
from factory.store.folders import safe_name

MOST_POINTS = 400
_MOST_POINTS_IN_A_PANEL = 48
_MOST_CONDITIONS = 4  # that get a figure of their own
_SEM = "Points: the mean over observers, ± 1 SEM."


class AccuracyFigures:
    """The column with the most values goes across, and the others make series."""

    def __init__(self, trials: Tidy, by: Sequence[str], chance: float | None, fit: Fit | None) -> None:
        self._trials = trials
        self._by = by
        self._fit = fit
        self._chance = chance
        self._across = max(reversed(by), key=lambda name: len(trials.factors[name].levels), default="")
        self._others = [name for name in by if name != self._across]

    def draw_all(self, summary: Sequence[Row], folder: Path) -> list[str]:
        """Returns remarks on what the figures leave out."""
        for name, figure in self.figures(summary):
            save(figure, folder / name)
        if len(summary) > MOST_POINTS:
            return [f"The figure shows the first {MOST_POINTS} of the {len(summary):,} rows."]
        return []

    def figures(self, summary: Sequence[Row]) -> Iterator[tuple[str, Figure]]:
        yield "accuracy", self._overall(summary[:MOST_POINTS])
        if not self._by or "source" in self._by or len(summary) > _MOST_POINTS_IN_A_PANEL:
            return
        if len(self._trials.source.levels) > 1:
            yield "accuracy_by_source", self._by_source()
        if self._fit:
            yield "accuracy_by_observer", self._by_observer()
        if self._fit and self._chance is not None:
            yield "above_chance", self._above_chance(self._fit)
        oddballs = self._trials.factors.get("oddball")
        if oddballs and "oddball" not in self._by and len(oddballs.levels) == 2:
            yield from self._by_oddball()

    def _overall(self, summary: Sequence[Row]) -> Figure:
        data: Curves = defaultdict(list)
        for row in summary:
            level, series = self._place_of(row)
            data[series].append(Point(level, row["proportion_correct"], row["low"], row["high"]))
        text = "Points: the mean over observers, with 95 % intervals."
        if "n_unsettled" in summary[0]:
            text += " Answers that await review count as wrong."
        model = self._predicted(self._fit.prediction.average) if self._fit else {}
        return self._figure(
            [Panel("", data, model)], self._others, text + self._of_model("an average observer and source")
        )

    def _by_source(self) -> Figure:
        data = self._means(["source"], self._others)
        panels = []
        for index, source in enumerate(self._trials.source.levels[:MOST_PANELS]):
            model = self._predicted(self._fit.prediction.of_source(index)) if self._fit else {}
            panels.append(Panel(source, data[source,], model))
        text = _SEM + self._of_model("that source and an average observer") + self._first_of("source")
        return self._figure(panels, self._others, text)

    def _by_observer(self) -> Figure:
        assert self._fit
        trials = self._trials
        observers = trials.observer.levels[:MOST_PANELS]
        data: dict[str, Curves] = {observer: defaultdict(list) for observer in observers}
        for (observer, *values), own in trials.groups(["observer", *self._by]):
            if observer in data:
                level, series = self._place_of(dict(zip(self._by, values, strict=True)))
                found = estimate(trials.observer.codes[own], trials.source.codes[own], trials.correct[own])
                data[observer][series].append(Point(level, found.proportion_correct, found.low, found.high))
        panels = [
            Panel(observer, data[observer], self._predicted(self._fit.prediction.of_observer(index)))
            for index, observer in enumerate(observers)
        ]
        text = "Points: the observer's proportion, with 95 % intervals."
        text += self._of_model("that observer and an average source") + self._first_of("observer")
        return self._figure(panels, self._others, text)

    def _above_chance(self, fit: Fit) -> Figure:
        data: dict[str, Curves] = defaultdict(lambda: defaultdict(list))
        for row in fit.tables["sources"]:
            level, series = self._place_of(row)
            probability = row["p_above_chance"]
            data[row["source"]][series].append(Point(level, probability, probability, probability))
        panels = [Panel(source, curves, {}) for source, curves in data.items()][:MOST_PANELS]
        text = "The posterior probability that an average observer is above chance. Dashed: 0.05 and 0.95."
        plan = self._plan(panels, self._others, text + self._first_of("source") + self._warning())
        return panels_figure(panels, replace(plan, guides=[0.05, 0.95], y_label="Probability of lying above chance"))

    def _by_oddball(self) -> Iterator[tuple[str, Figure]]:
        by_condition = self._means(self._others, ["oddball"])
        panels = [Panel(self._title(condition), data, {}) for condition, data in by_condition.items()]
        yield "accuracy_by_oddball", self._figure(panels[:MOST_PANELS], ["oddball"], _SEM)
        if len(by_condition) > _MOST_CONDITIONS or len(self._trials.source.levels) == 1:
            return
        by_source = self._means([*self._others, "source"], ["oddball"])
        names = [safe_name("_".join(condition)) for condition in by_condition]
        if len({name.lower() for name in names}) < len(names):
            names = [str(number) for number in range(1, len(names) + 1)]
        for condition, name in zip(by_condition, names, strict=True):
            panels = [Panel(key[-1], data, {}) for key, data in by_source.items() if key[:-1] == condition]
            text = f"{self._title(condition)}. {_SEM}" if condition else _SEM
            figure = self._figure(panels[:MOST_PANELS], ["oddball"], text + self._first_of("source"))
            yield f"oddball_by_source_{name}" if condition else "oddball_by_source", figure

    def _title(self, condition: Levels) -> str:
        return ", ".join(f"{name} {value}" for name, value in zip(self._others, condition, strict=True))

    def _place_of(self, row: Row) -> tuple[str, Levels]:
        return row.get(self._across, "all"), tuple(row[name] for name in self._others)

    def _means(self, panel_columns: Sequence[str], series_columns: Sequence[str]) -> dict[Levels, Curves]:
        """Over observers, with the standard error of that mean."""
        found: dict[Levels, Curves] = defaultdict(lambda: defaultdict(list))
        for values, trials in self._trials.groups([*panel_columns, *series_columns, self._across]):
            means = self._trials.observer_means(trials)
            mean = float(means.mean())
            error = float(means.std(ddof=1) / np.sqrt(len(means))) if len(means) > 1 else 0
            panel, series = values[: len(panel_columns)], values[len(panel_columns) : -1]
            found[panel][series].append(Point(values[-1], mean, mean - error, mean + error))
        return found

    def _predicted(self, logits: Doubles) -> Curves:
        assert self._fit
        curves: Curves = defaultdict(list)
        for condition, proportions in zip(self._fit.prediction.design.conditions, expit(logits).T, strict=True):
            level, series = self._place_of(dict(zip(self._by, condition, strict=True)))
            interval = credible(proportions)
            curves[series].append(Point(level, float(proportions.mean()), interval["low"], interval["high"]))
        return curves

    def _of_model(self, whom: str) -> str:
        if not self._fit:
            return ""
        return f" Lines: the model's mean for {whom}, with 95 % credible intervals.{self._warning()}"

    def _warning(self) -> str:
        return " THE FIT HAS NOT CONVERGED." if self._fit and not self._fit.converged else ""

    def _first_of(self, column: str) -> str:
        count = len(self._trials.factors[column].levels)
        return f" These are the first {MOST_PANELS} of {count:,} {column}s." if count > MOST_PANELS else ""

    def _figure(self, panels: Sequence[Panel], series_columns: Sequence[str], text: str) -> Figure:
        return panels_figure(
            panels, self._plan(panels, series_columns, text + (" Dashed: chance." if self._chance else ""))
        )

    def _plan(self, panels: Sequence[Panel], series_columns: Sequence[str], text: str) -> Plan:
        curves = [curve for panel in panels for curve in (*panel.data.items(), *panel.model.items())]
        drawn_series = {series for series, _ in curves}
        drawn_levels = {point.level for _, points in curves for point in points}
        levels = self._trials.factors[self._across].levels if self._across else ["all"]
        return Plan(
            across=self._across,
            levels=[level for level in levels if level in drawn_levels],
            series=[series for series, _ in self._trials.groups(series_columns) if series in drawn_series],
            series_title=", ".join(series_columns),
            caption=text,
            guides=[self._chance] if self._chance else [],
            may_be_numeric=self._across not in ("source", "id", "seed"),
        )
