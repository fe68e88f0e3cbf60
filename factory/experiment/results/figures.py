"""The figures of `factory results`."""

import math
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from factory.store.database import Row

MOST_POINTS, _MOST_PANELS = 400, 24


def _shown(value: object) -> str:
    """Matplotlib would read a pair of dollar signs as mathematics."""
    text = str(value)
    return (text if len(text) < 42 else f"{text[:18]}…{text[-22:]}").replace("$", r"\$")


def _finish(axes: Axes, chance: float | None) -> None:
    axes.set_ylim(-0.02, 1.02)
    axes.spines[["top", "right"]].set_visible(False)
    if chance:
        axes.axhline(chance, color="0.5", linestyle="--", linewidth=1, zorder=0)


def _save(figure: Figure, path: Path) -> None:
    figure.savefig(path.with_suffix(".png"), dpi=150)
    figure.set_layout_engine("none")  # it is laid out now, which is most of the work
    figure.savefig(path.with_suffix(".pdf"))


def draw_accuracy(summary: Sequence[Row], by: Sequence[str], chance: float | None, path: Path) -> None:
    """As figure 6 of Wallis et al. (2017). The column with the most values goes across, and the others make series."""
    across = max(reversed(by), key=lambda name: len({row[name] for row in summary}), default="")
    places = {value: at for at, value in enumerate(dict.fromkeys(row.get(across, "all") for row in summary))}
    others, series = [name for name in by if name != across], defaultdict(list)
    for row in summary:
        series[", ".join(_shown(row[name]) for name in others)].append(row)
    is_crowded = any(len(str(value)) > 7 for value in places)
    width = min(40, max(5, 2 + 0.45 * len(places))) + 1.5 * bool(others)
    figure = Figure((width, 4 + is_crowded), layout="constrained")
    axes, handles = figure.subplots(), list[Any]()
    for index, rows in enumerate(series.values()):
        x = [places[row.get(across, "all")] + 0.4 * ((index + 0.5) / len(series) - 0.5) for row in rows]
        y, low, high = (np.array([row[name] for row in rows]) for name in ("proportion_correct", "low", "high"))
        handles.append(axes.errorbar(x, y, np.abs([y - low, high - y]), fmt="osD^v"[index % 5], capsize=2))
    slant: dict[str, Any] = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
    axes.set_xticks(range(len(places)), list(map(_shown, places)), **slant)
    axes.set(xlabel=_shown(across), ylabel="Proportion correct", xlim=(-0.5, len(places) - 0.5))
    axes.set_title("Mean over observers, with 95 % intervals" + "; dashed: chance" * bool(chance), fontsize=9)
    _finish(axes, chance)
    if others:
        figure.legend(handles, list(series), title=_shown(", ".join(others)), loc="outside right upper", frameon=False)
    _save(figure, path)


def draw_by_loss(trials: Sequence[Row], chance: float | None, path: Path) -> bool:
    """A panel for each variant, as their losses have different units. Returns whether any trial has a loss."""
    panels: dict[str, dict[float, list[int]]] = defaultdict(lambda: defaultdict(list))
    for row in sorted(trials, key=lambda row: row["variant"]):
        if row.get("loss_before_matching"):
            title = _shown(row["variant"]) + (f", {row['duration_ms']} ms" if row.get("duration_ms") else "")
            panels[title][float(row["loss_before_matching"].replace(",", "."))].append(row["correct"])
    if not (count := min(len(panels), _MOST_PANELS)):
        return False
    columns = min(4, count)
    figure = Figure((max(5.5, 3.2 * columns), 0.9 + 2.6 * math.ceil(count / columns)), layout="constrained")
    for index, (title, by_loss) in enumerate(list(panels.items())[:count], 1):
        axes = figure.add_subplot(math.ceil(count / columns), columns, index)
        losses, accuracy = np.array(list(by_loss)), np.array([np.mean(some) for some in by_loss.values()])
        axes.plot(losses, accuracy, "o", alpha=0.6, markersize=4)
        if losses.min() > 0 and losses.max() > 100 * losses.min():
            axes.set_xscale("log")
        else:
            axes.locator_params(axis="x", nbins=4)
        axes.set_title(title, fontsize=9)
        _finish(axes, chance)
    left_out = f" (the first {count} of {len(panels)} panels)" * (count < len(panels))
    figure.suptitle(f"Does a higher loss change the answers? A dot is a stimulus{left_out}", fontsize=10)
    figure.supxlabel("loss_before_matching", fontsize=10)
    figure.supylabel("Proportion correct", fontsize=10)
    _save(figure, path)
    return True
