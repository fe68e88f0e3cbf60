"""The layouts that can be read.

To read the files of another program, add a file to this folder with a subclass of `Layout`, and list it below. Give it
a `name` and `recognizes`, and override only what differs from a plain table: `layout.py` says what can. `psychopy.py`
is a short example. Then add a row to the table of layouts in docs/results.md, and a test to test_layouts.py.
"""

from collections.abc import Sequence

from factory.answers.reading.layouts.bids import Bids
from factory.answers.reading.layouts.gorilla import Gorilla
from factory.answers.reading.layouts.jspsych import JsPsych
from factory.answers.reading.layouts.layout import Layout
from factory.answers.reading.layouts.psychopy import PsychoPy
from factory.answers.reading.layouts.runner import Runner
from factory.inputs.tables import TableRow

# A file has the first of these layouts that recognizes it. If none does, it is a plain table.
LAYOUTS: list[type[Layout]] = [Runner, Gorilla, Bids, JsPsych, PsychoPy]


def layout_of(rows: Sequence[TableRow]) -> type[Layout]:
    for layout in LAYOUTS:
        if layout.recognizes(rows):
            return layout
    return Layout


def header_signs() -> list[str]:
    """Returns the headings by which the header of any layout is told from a title above it."""
    signs = list(Layout.header_signs)
    for layout in LAYOUTS:
        signs += layout.header_signs
    return signs
