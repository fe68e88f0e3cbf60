"""Each stimulus's accuracy against its loss, which Wallis et al. (2017) wanted and could not draw."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from factory.answers.figures.drawing import MOST_PANELS, add_caption, as_label, grid_shape, set_proportion_axis
from factory.answers.reading.cells import read_number
from factory.answers.summaries.grouping import usual_columns
from factory.answers.summaries.scored_trials import ScoredTrials

_LOSS_COLUMNS = ("loss_before_matching", "loss_after_matching")  # the second is that of the stored image
_LOGARITHMIC_ABOVE = 100  # the largest loss over the smallest


class _Heading(NamedTuple):
    """What a panel shows."""

    title: str
    loss_column: str


class _Dot(NamedTuple):
    loss: float
    proportion_correct: float


def loss_figure(scored: ScoredTrials, chance: float | None) -> Figure | None:
    """Draws a panel for each variant and loss, as the variants' losses have different units.

    Returns None if the trials have no losses, which come from a runner's trials.csv.
    """
    has_losses = any(name in scored.columns for name in _LOSS_COLUMNS)
    if not (scored.are_from_runners and has_losses and "variant" in scored.columns):
        return None
    all_panels = list(_dots_by_panel(scored).items())
    if not all_panels:
        return None

    panels = all_panels[:MOST_PANELS]
    n_rows, n_columns = grid_shape(len(panels))
    figure = Figure((max(5.5, 3.2 * n_columns), 0.6 + 2.9 * n_rows), layout="constrained")
    for number, (heading, dots) in enumerate(panels, 1):
        axes = figure.add_subplot(n_rows, n_columns, number)
        _draw_panel(axes, heading, dots)
        set_proportion_axis(axes, [chance] if chance else [])
    caption = "Does a higher loss change the answers? A dot is a stimulus."
    if len(panels) < len(all_panels):
        caption += f" These are the first {len(panels)} of {len(all_panels)} panels."
    add_caption(figure, caption)
    figure.supylabel("Proportion correct", fontsize=10)
    return figure


def _dots_by_panel(scored: ScoredTrials) -> dict[_Heading, list[_Dot]]:
    panel_columns = usual_columns(scored)
    trials = scored.tidy([*panel_columns, "id"])
    dots = defaultdict(list)
    for (*levels, _), indices in trials.groups([*panel_columns, "id"]):
        title = _title(dict(zip(panel_columns, levels, strict=True)))
        proportion_correct = float(trials.correct[indices].mean())
        first_trial = scored.trials[indices[0]]  # all trials of one stimulus have the same losses
        for column in _LOSS_COLUMNS:
            loss = read_number(first_trial.cells.get(column, ""))
            if loss is not None:
                dots[_Heading(title, column)].append(_Dot(float(loss), proportion_correct))
    return dots


def _title(condition: dict[str, str]) -> str:
    lines = [condition["variant"]]
    lines += [f"{name} {level}" for name, level in condition.items() if name != "variant"]
    return "\n".join(as_label(line) for line in lines)


def _draw_panel(axes: Axes, heading: _Heading, dots: Sequence[_Dot]) -> None:
    losses = [dot.loss for dot in dots]
    axes.plot(losses, [dot.proportion_correct for dot in dots], "o", alpha=0.6, markersize=4)
    if min(losses) > 0 and max(losses) > _LOGARITHMIC_ABOVE * min(losses):
        axes.set_xscale("log")
    else:
        axes.locator_params(axis="x", nbins=4)
    axes.set_title(heading.title, fontsize=9)
    axes.set_xlabel(heading.loss_column, fontsize=9)
