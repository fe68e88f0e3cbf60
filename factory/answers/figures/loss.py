"""Each stimulus's accuracy against its loss, which Wallis et al. (2017) wanted and could not draw."""

import math
from collections import defaultdict
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from factory.answers.figures.drawing import MOST_PANELS, caption, finish, save, shown
from factory.answers.reading.cells import read_number
from factory.answers.summaries.scored_trials import ScoredTrials

LOSSES = "loss_before_matching", "loss_after_matching"  # the second is that of the stored image
_COLUMNS = 4


def loss_figure(scored: ScoredTrials, chance: float | None) -> Figure | None:
    """A panel for each variant and loss, as the variants' losses have different units."""
    apart = scored.usual_columns()
    trials = scored.tidy([*apart, "id"])
    dots: dict[tuple[str, str], list[tuple[float, float]]] = defaultdict(list)
    for (*values, _), own in trials.groups([*apart, "id"]):
        named = dict(zip(apart, values, strict=True))
        variant = named.pop("variant", "")
        title = "\n".join([shown(variant), *(shown(f"{name} {value}") for name, value in named.items())])
        for column in LOSSES:
            loss = read_number(scored.trials[own[0]].cells.get(column, ""))
            if loss is not None:
                dots[title, column].append((float(loss), float(trials.correct[own].mean())))
    if not dots:
        return None

    count = min(len(dots), MOST_PANELS)
    n_columns = min(_COLUMNS, count)
    n_rows = math.ceil(count / n_columns)
    figure = Figure((max(5.5, 3.2 * n_columns), 0.6 + 2.9 * n_rows), layout="constrained")
    for index, ((title, column), some) in enumerate(list(dots.items())[:count], 1):
        axes = figure.add_subplot(n_rows, n_columns, index)
        losses, accuracy = np.array(some).T
        axes.plot(losses, accuracy, "o", alpha=0.6, markersize=4)
        if losses.min() > 0 and losses.max() > 100 * losses.min():
            axes.set_xscale("log")
        else:
            axes.locator_params(axis="x", nbins=4)
        axes.set_title(title, fontsize=9)
        axes.set_xlabel(column, fontsize=9)
        finish(axes, [chance] if chance else [])
    left_out = f" These are the first {count} of {len(dots)} panels." if count < len(dots) else ""
    caption(figure, f"Does a higher loss change the answers? A dot is a stimulus.{left_out}")
    figure.supylabel("Proportion correct", fontsize=10)
    return figure


def draw_by_loss(scored: ScoredTrials, chance: float | None, path: Path) -> None:
    if figure := loss_figure(scored, chance):
        save(figure, path)
