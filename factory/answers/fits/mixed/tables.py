"""What the fitted model says, as tables."""

import itertools
from collections.abc import Iterator

import numpy as np
from scipy.special import expit

from factory.answers.fits.mixed.design import Coding
from factory.answers.fits.mixed.posterior import Posterior, Prediction, credible, pooled
from factory.answers.summaries.tidy import Doubles
from factory.store.database import Row


def estimates(prediction: Prediction) -> list[Row]:
    """The proportion correct of an average observer on an average source."""
    design = prediction.design
    return [
        dict(zip(design.levels, condition, strict=True)) | credible(expit(logits))
        for condition, logits in zip(design.conditions, prediction.average.T, strict=True)
    ]


def sources(prediction: Prediction, chance: float | None) -> list[Row]:
    """The same on each source."""
    design = prediction.design
    rows = []
    for index, source in enumerate(design.sources):
        for condition, proportions in zip(design.conditions, expit(prediction.of_source(index)).T, strict=True):
            row: Row = {"source": source, **dict(zip(design.levels, condition, strict=True)), **credible(proportions)}
            if chance is not None:
                row["p_above_chance"] = float((proportions > chance).mean())
            rows.append(row)
    return rows


def contrasts(prediction: Prediction) -> list[Row]:
    """Each level minus each earlier one of its column, in logits."""
    rows = []
    for column, levels in prediction.design.levels.items():
        for within, logits in _slices(prediction, column):
            for earlier, later in itertools.combinations(range(len(levels)), 2):
                difference = logits[:, later] - logits[:, earlier]
                rows.append(
                    {"within": within, "level": levels[later], "against": levels[earlier]}
                    | credible(difference)
                    | {"p_below_zero": float((difference < 0).mean()), "column": column}
                )
    return rows


def _slices(prediction: Prediction, column: str) -> Iterator[tuple[str, Doubles]]:
    """The logits of that column's levels within each combination of the others', and then averaged over `all`."""
    levels = prediction.design.levels
    by_column = prediction.average.reshape(-1, *map(len, levels.values()))
    column_last = np.moveaxis(by_column, 1 + list(levels).index(column), -1)
    logits = column_last.reshape(len(by_column), -1, len(levels[column]))
    others = [some for name, some in levels.items() if name != column]
    if logits.shape[1] > 1:
        for index, combination in enumerate(itertools.product(*others)):
            yield ", ".join(combination), logits[:, index]
    yield "all", logits.mean(1)


def variance(coding: Coding, posterior: Posterior) -> list[Row]:
    """How much each coefficient varies among observers and among sources, and the sources' share of the two."""
    variances = pooled(posterior.sds) ** 2
    named = dict(zip(coding.names, np.moveaxis(variances, -1, 0), strict=True))
    named["mean of all"] = variances.mean(-1)
    rows = []
    for name, both in named.items():
        of_observers, of_sources = both.T
        share = credible(of_sources / (of_observers + of_sources))
        rows.append(
            {
                "coefficient": name,
                "observer_sd": float(np.sqrt(np.median(of_observers))),
                "source_sd": float(np.sqrt(np.median(of_sources))),
                "source_share": share["median"],
                "low": share["low"],
                "high": share["high"],
            }
        )
    return rows
