"""What all figures share."""

import math
import textwrap
from collections.abc import Sequence
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

MOST_PANELS = 24
_PANELS_PER_ROW = 4
_LINE_LENGTH = 41  # characters of a label
_MOST_LINES = 5
_CAPTION_CHARACTERS_PER_INCH = 13


def grid_shape(n_panels: int) -> tuple[int, int]:
    """Returns the numbers of rows and of columns."""
    n_columns = min(_PANELS_PER_ROW, n_panels)
    return math.ceil(n_panels / n_columns), n_columns


def as_label(text: str) -> str:
    """Wraps a long text, and escapes dollar signs, between which Matplotlib would see mathematics.

    Variants' names may differ anywhere, so only a text of more lines than any real name has is cut.
    """
    if len(text) > _LINE_LENGTH:
        text = textwrap.fill(text, _LINE_LENGTH, max_lines=_MOST_LINES, placeholder="…", break_on_hyphens=False)
    return text.replace("$", r"\$")


def set_proportion_axis(axes: Axes, dashed_lines: Sequence[float]) -> None:
    """Lets the vertical axis go from 0 to 1, with a dashed line at each of those heights."""
    axes.set_ylim(-0.03, 1.03)
    axes.spines[["top", "right"]].set_visible(False)
    for height in dashed_lines:
        axes.axhline(height, color="0.5", linestyle="--", linewidth=1, zorder=0)


def add_caption(figure: Figure, text: str) -> None:
    line_length = round(_CAPTION_CHARACTERS_PER_INCH * figure.get_figwidth())
    figure.suptitle(textwrap.fill(text, line_length), fontsize=9)


def save(figure: Figure, path: Path) -> None:
    """Writes a PNG and a PDF. `path` has no ending."""
    figure.savefig(f"{path}.png", dpi=150)
    figure.set_layout_engine("none")  # it is laid out now, which is most of the work
    figure.savefig(f"{path}.pdf")
