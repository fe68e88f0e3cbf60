"""What the tasks share. Each task is a file lab_NAME.py, which defines:

fits(screen, trial)           Says whether the trial fits on the screen.
show(screen, trial, context)  Shows the trial, and returns its columns of data. If `response` is among them and is
                              empty, the observer is told the setting `too_slow`.
HAS_FIXATION                  Whether there is a spot, which is then shown for longer after each screen of text.
SHUFFLES_TRIALS               Whether each observer gets the list's trials in an order of their own.

A `trial` is the dictionary that the task's Python code has written as `Trial.for_runner`.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from lab_screen import Screen, Size
from PIL import Image
from psychopy import core, event

Trial = dict[str, Any]
Columns = dict[str, Any]


class Context(NamedTuple):
    """What follows from a trial's position in the session."""

    duration_ms: int  # of the pictures
    pause_ms: int  # before the first picture
    is_practice: bool
    progress: str  # such as "3 of 40"


class LastKey:
    """Records the last of some keys to be pressed from now on. The first of `names` is response 1."""

    def __init__(self, names: list[str]) -> None:
        self.names = names
        self.response: int | None = None
        self.time = 0.0
        event.getKeys(names)  # this discards earlier presses, which belong to no trial

    def poll(self) -> None:
        for name in event.getKeys(self.names):
            self.response = 1 + self.names.index(name)
            self.time = core.getTime()

    def columns(self, onset: float) -> Columns:
        if self.response is None:
            return {"response": "", "rt": ""}
        return {"response": self.response, "rt": milliseconds(self.time - onset)}


def milliseconds(seconds: float) -> int:
    return round(1000 * seconds)


def read_picture(screen: Screen, path: str) -> Image.Image:
    with Image.open(screen.folder / path) as image:
        return image.copy()


def shown_size(screen: Screen, trial: Trial) -> Size:
    """The size on the screen of a picture that is shown whole, in front of the eyes."""
    size = Size(*trial["size"])
    degrees = screen.settings["degrees"]
    if not degrees:
        return size
    width = round(2 * screen.pixels(degrees / 2))
    return Size(width, round(width * size.height / size.width))


def size_columns(screen: Screen, size: Size) -> Columns:
    return {"shown_px": size.width, "shown_degrees": round(2 * screen.degrees(size.width / 2), 3)}
