"""The full screen on which trials are drawn. Lengths are in its own pixels, from its upper left corner."""

from __future__ import annotations

import math
import statistics
from collections import deque
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from PIL import Image
from psychopy import core, event, visual

SPOT_DEGREES = 0.6
SMALL_TEXT_HEIGHT = 0.022  # as a share of the screen's height
LONGEST_FRAME_SECONDS = 1 / 30  # a longer frame means a busy computer, and not a slow screen

Stimulus = Any  # anything of PsychoPy's that has a method `draw`


class Size(NamedTuple):
    width: int
    height: int


class Corner(NamedTuple):
    left: int
    top: int


class Screen:
    def __init__(self, folder: Path, settings: dict[str, Any], width_cm: float) -> None:
        self.folder = folder
        self.settings = settings
        self.gray = [settings["background"]] * 3
        # On a Retina screen, PsychoPy's unit `pix` is two pixels. Its unit `height` is always `window.size[1]`.
        self.window = visual.Window(
            fullscr=True, units="height", color=self.gray, colorSpace="rgb255", allowGUI=False, checkTiming=False
        )
        self.window.mouseVisible = False
        self.width = int(self.window.size[0])
        self.height = int(self.window.size[1])
        self.viewing_distance = settings["distance_cm"] * self.width / width_cm
        self.last_flip = core.getTime()
        self.frame_seconds = deque([1 / 60], maxlen=31)  # of the latest frames
        self.reminder = self.text(settings["keys"], height=SMALL_TEXT_HEIGHT, y=-0.48)

    def pixels(self, degrees: float) -> float:
        """Converts an eccentricity into a distance from the point in front of the eyes."""
        return self.viewing_distance * math.tan(math.radians(degrees))

    def degrees(self, pixels: float) -> float:
        """Converts a distance from the point in front of the eyes into an eccentricity."""
        return math.degrees(math.atan(pixels / self.viewing_distance))

    def columns(self) -> dict[str, Any]:
        """What each row of data says of the screen."""
        return {
            "pixels_per_degree": round(self.pixels(1), 2),
            "zoom": round(self.width / float(self.window.clientSize[0]), 4),
            "frame_hz": round(1 / statistics.median(self.frame_seconds), 2),
        }

    def in_height_units(self, x: float, y: float) -> tuple[float, float]:
        """Converts a position into PsychoPy's units: screen heights from the center, with y upward."""
        return (x - self.width / 2) / self.height, (self.height / 2 - y) / self.height

    def picture(self, image: Image.Image, size: Size, corner: Corner) -> Stimulus:
        """Any resampling is done here, so that the graphics card only ever copies pixels."""
        if image.size != size:
            image = image.resize(size, Image.Resampling.LANCZOS)
        center = self.in_height_units(corner.left + size.width / 2, corner.top + size.height / 2)
        extent = (size.width / self.height, size.height / self.height)
        return visual.ImageStim(self.window, image, pos=center, size=extent, interpolate=False)

    def spot(self, x: float, y: float) -> list[Stimulus]:
        """The parts of a fixation spot: the bull's eye and cross hair of Thaler et al. (2013)."""
        radius = self.pixels(SPOT_DEGREES / 2) / self.height
        ink = {"pos": self.in_height_units(x, y), "fillColor": self.settings["ink"], "lineColor": None}
        gray = ink | {"fillColor": self.gray, "colorSpace": "rgb255"}
        return [
            visual.Circle(self.window, 1.15 * radius, **gray),  # this rim makes it stand out on any picture
            visual.Circle(self.window, radius, **ink),
            visual.Rect(self.window, 2 * radius, 2 * radius / 3, **gray),
            visual.Rect(self.window, 2 * radius / 3, 2 * radius, **gray),
            visual.Circle(self.window, radius / 3, **ink),
        ]

    def text(self, words: str, height: float = 0.03, y: float = 0) -> Stimulus:
        """The letters' `height` and the position `y` are in PsychoPy's units."""
        return visual.TextStim(self.window, words, pos=(0, y), color=self.settings["ink"], height=height, wrapWidth=1.2)

    def show(self, stimuli: Sequence[Stimulus]) -> float:
        """Shows one frame, and returns the time in seconds at which it appeared."""
        for stimulus in stimuli:
            stimulus.draw()
        self.window.flip()
        now = core.getTime()
        self.frame_seconds.append(now - self.last_flip)
        self.last_flip = now
        if event.getKeys(["escape"]):
            core.quit()
        return now

    def hold(self, stimuli: Sequence[Stimulus], until: float, each_frame: Callable[[], None] = lambda: None) -> None:
        """Goes on showing the stimuli, so that the frame after them is the one nearest to the time `until`."""
        frame = min(statistics.median(self.frame_seconds), LONGEST_FRAME_SECONDS)
        # The next frame appears one frame from now. It is the nearest once it is less than half a frame early.
        while core.getTime() < until - 1.5 * frame:
            self.show(stimuli)
            each_frame()

    def message(self, paragraphs: Sequence[str]) -> None:
        """Shows a text, and waits for the space bar or Enter."""
        words = self.text("\n\n".join([*paragraphs, "Press the space bar."]))
        self.show([words])
        event.clearEvents()
        while not event.getKeys(["space", "return"]):
            self.show([words])
