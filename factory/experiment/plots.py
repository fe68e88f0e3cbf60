"""The report's plots."""

from collections.abc import Callable, Sequence
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from factory.store.database import Row

ByVariant = dict[str, list[Row]]
_CURVES = 10  # for each variant
_COLORS = matplotlib.colormaps["tab20"]([*range(0, 20, 2), *range(1, 20, 2)])


def _color(index: int) -> str:
    return matplotlib.colors.to_hex(_COLORS[index % len(_COLORS)])


def _curves(axes: Axes, variants: ByVariant) -> None:
    for index, rows in enumerate(variants.values()):
        for row in [row for row in rows if len(row["loss_curve"]) > 1][:_CURVES]:
            steps = [step + 1 for step in row["loss_curve_iterations"]]
            axes.loglog(steps, [loss / row["loss_curve"][0] for loss in row["loss_curve"]], color=_color(index), lw=0.8)
    axes.set(xlabel="iteration + 1", ylabel="loss over initial loss")


def _strips(column: str, label: str, log: bool) -> Callable[[Axes, ByVariant], None]:
    def draw(axes: Axes, variants: ByVariant) -> None:
        for index, rows in enumerate(variants.values()):
            if known := [row for row in rows if row[column] is not None]:
                jitter = [index + (int(row["id"][-2:], 16) / 255 - 0.5) / 2 for row in known]
                axes.plot([row[column] for row in known], jitter, ".", color=_color(index), alpha=0.7)
        axes.set_yticks(
            range(len(variants)), [name if len(name) < 42 else f"{name[:18]}…{name[-22:]}" for name in variants]
        )
        axes.set(xlabel=label, xscale="log" if log else "linear", ylim=(len(variants) - 0.5, -0.5))

    return draw


def _against(x: str, y: str, log: bool) -> Callable[[Axes, ByVariant], None]:
    def draw(axes: Axes, variants: ByVariant) -> None:
        for index, rows in enumerate(variants.values()):
            if pairs := [(row[x], row[y]) for row in rows if row[x] is not None and row[y] is not None]:
                axes.plot(*zip(*pairs, strict=True), ".", color=_color(index), alpha=0.7)
        if axes.lines:
            axes.set(xlabel=x, ylabel=y, xscale="log" if log else "linear", yscale="log" if log else "linear")
            ends = min(*axes.get_xlim(), *axes.get_ylim()), max(*axes.get_xlim(), *axes.get_ylim())
            axes.plot(ends, ends, color="0.7", lw=0.8, zorder=0)

    return draw


_PLOTS = {
    "Final loss (each model has its own units)": _strips("loss_after_matching", "loss of the stored pixels", log=True),
    "Loss curves": _curves,
    "Loss before and after matching": _against("loss_before_matching", "loss_after_matching", log=True),
    **{
        f"Cross-correlation against self-similarity, {side} px": _against(
            f"self_xcorr_{side}", f"xcorr_{side}", log=False
        )
        for side in (32, 64, 128)
    },
    "MS-SSIM to the original": _strips("ms_ssim", "MS-SSIM", log=False),
    "Time for each stimulus": _strips("total_seconds", "seconds", log=True),
}


def draw_all(rows: Sequence[Row], folder: Path) -> dict[str, list[tuple[str, str]]]:
    """`files` pairs each title with its file name, and `legend` each variant with its color."""
    variants: ByVariant = {name: [] for name in sorted({row["variant"] for row in rows})}
    for row in rows:
        variants[row["variant"]].append(row)
    folder.mkdir()
    files = []
    with matplotlib.rc_context({"font.size": 8, "axes.spines.top": False, "axes.spines.right": False}):
        for number, (title, draw) in enumerate(_PLOTS.items() if rows else ()):
            figure = Figure((4.8, max(3.2, 0.2 * len(variants))), layout="tight")
            axes = figure.subplots()
            draw(axes, {name.replace("$", r"\$"): some for name, some in variants.items()})
            axes.tick_params(axis="x", which="minor", labelbottom=False)  # on a log axis they run into each other
            if axes.lines:
                figure.savefig(folder / f"{number}.svg")
                files.append((title, f"{folder.name}/{number}.svg"))
    return {
        "files": files,
        "legend": [(name, _color(at)) for at, name in enumerate(variants)],
    }
