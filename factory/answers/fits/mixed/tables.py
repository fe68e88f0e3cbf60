"""What the fitted model says. Each public function returns the rows of the file that has its name."""

import itertools
from collections.abc import Iterator

import numpy as np

from factory.answers.fits.mixed.design import Coding
from factory.answers.fits.mixed.posterior import (
    Posterior,
    Prediction,
    credible_interval,
    pool_chains,
    proportions_by_condition,
)
from factory.answers.summaries.tidy import Doubles
from factory.store.sql.database import Row


def estimates(prediction: Prediction) -> list[Row]:
    """Returns the proportion correct in each condition, of an average observer on an average source."""
    conditions = proportions_by_condition(prediction.design, prediction.average)
    return [{**levels, **credible_interval(proportions)} for levels, proportions in conditions]


def sources(prediction: Prediction, chance: float | None) -> list[Row]:
    """Returns the proportion correct in each condition, of an average observer on each source."""
    rows = []
    for index, source in enumerate(prediction.design.sources):
        for levels, proportions in proportions_by_condition(prediction.design, prediction.of_source(index)):
            row: Row = {"source": source, **levels, **credible_interval(proportions)}
            if chance is not None:
                row["p_above_chance"] = float((proportions > chance).mean())
            rows.append(row)
    return rows


def contrasts(prediction: Prediction) -> list[Row]:
    """Returns each level minus each earlier level of its column, in logits."""
    rows = []
    for column, levels in prediction.design.levels.items():
        for within, logits in _logits_of_levels(prediction, column):
            for earlier, later in itertools.combinations(range(len(levels)), 2):
                difference = logits[:, later] - logits[:, earlier]
                rows.append(
                    {
                        "within": within,
                        "level": levels[later],
                        "against": levels[earlier],
                        **credible_interval(difference),
                        "p_below_zero": float((difference < 0).mean()),
                        "column": column,
                    }
                )
    return rows


def _logits_of_levels(prediction: Prediction, column: str) -> Iterator[tuple[str, Doubles]]:
    """Yields (draws, this column's levels) within each combination of the other columns, and then their mean."""
    levels = prediction.design.levels
    other_levels = [of_column for name, of_column in levels.items() if name != column]
    combinations = list(itertools.product(*other_levels))
    n_draws = len(prediction.average)

    # Give each column an axis, move this column's to the end, and merge the others again.
    logits = prediction.average.reshape(n_draws, *(len(of_column) for of_column in levels.values()))
    logits = np.moveaxis(logits, 1 + list(levels).index(column), -1)
    logits = logits.reshape(n_draws, len(combinations), len(levels[column]))

    if len(combinations) > 1:
        for index, combination in enumerate(combinations):
            yield ", ".join(combination), logits[:, index]
    yield "all", logits.mean(axis=1)


def variance(coding: Coding, posterior: Posterior) -> list[Row]:
    """Returns how much each coefficient varies among observers and among sources, and then their mean variance."""
    among_observers = pool_chains(posterior.observer_sds) ** 2  # (draws, coefficients)
    among_sources = pool_chains(posterior.source_sds) ** 2
    rows = [
        _variance_row(name, among_observers[:, index], among_sources[:, index])
        for index, name in enumerate(coding.names)
    ]
    rows.append(_variance_row("mean of all", among_observers.mean(axis=1), among_sources.mean(axis=1)))
    return rows


def _variance_row(name: str, among_observers: Doubles, among_sources: Doubles) -> Row:
    source_share = credible_interval(among_sources / (among_observers + among_sources))
    return {
        "coefficient": name,
        "observer_sd": float(np.sqrt(np.median(among_observers))),
        "source_sd": float(np.sqrt(np.median(among_sources))),
        "source_share": source_share["median"],
        "low": source_share["low"],
        "high": source_share["high"],
    }
