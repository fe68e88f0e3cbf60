"""The full screen on which trials are drawn. All lengths here are its own pixels, from its upper left corner."""

from __future__ import annotations

import math
import statistics
from collections import deque
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from PIL import Image
from psychopy import core, event, visual

SPOT_DEGREES = 0.6
LONGEST_FRAME = 1 / 30  # in seconds; a longer one is a busy computer's, and not the screen's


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
        self.width, self.height = (int(side) for side in self.window.size)
        self.distance = settings["distance_cm"] * self.width / width_cm
        self.last_frame = core.getTime()
        self.frame_times = deque([1 / 60], maxlen=31)
        self.reminder = self.text(settings["keys"], height=0.022, y=-0.48)

    def pixels(self, degrees: float) -> float:
        """From the point in front of the eyes, as is `degrees`."""
        return self.distance * math.tan(math.radians(degrees))

    def degrees(self, pixels: float) -> float:
        return math.degrees(math.atan(pixels / self.distance))

    def columns(self) -> dict[str, Any]:
        """What each row of data says of the screen."""
        return {
            "pixels_per_degree": round(self.pixels(1), 2),
            "zoom": round(self.width / float(self.window.clientSize[0]), 4),
            "frame_hz": round(1 / statistics.median(self.frame_times), 2),
        }

    def position(self, x: float, y: float) -> tuple[float, float]:
        return (x - self.width / 2) / self.height, (self.height / 2 - y) / self.height

    def picture(self, image: Image.Image, size: tuple[int, int], left: int, top: int) -> Any:
        """Any resampling is done here, so that the graphics card only ever copies pixels."""
        width, height = size
        if image.size != size:
            image = image.resize(size, Image.Resampling.LANCZOS)
        center = self.position(left + width / 2, top + height / 2)
        extent = width / self.height, height / self.height
        return visual.ImageStim(self.window, image, pos=center, size=extent, interpolate=False)

    def spot(self, x: float, y: float) -> list[Any]:
        """The bull's eye and cross hair of Thaler et al. (2013)."""
        radius = self.pixels(SPOT_DEGREES / 2) / self.height
        ink = {"pos": self.position(x, y), "fillColor": self.settings["ink"], "lineColor": None}
        gap = ink | {"fillColor": self.gray, "colorSpace": "rgb255"}
        return [
            visual.Circle(self.window, 1.15 * radius, **gap),  # so that it stands out on any picture
            visual.Circle(self.window, radius, **ink),
            visual.Rect(self.window, 2 * radius, 2 * radius / 3, **gap),
            visual.Rect(self.window, 2 * radius / 3, 2 * radius, **gap),
            visual.Circle(self.window, radius / 3, **ink),
        ]

    def text(self, words: str, height: float = 0.03, y: float = 0) -> Any:
        return visual.TextStim(self.window, words, pos=(0, y), color=self.settings["ink"], height=height, wrapWidth=1.2)

    def show(self, parts: Sequence[Any]) -> float:
        """Shows one frame, and returns the time at which it appeared."""
        for part in parts:
            part.draw()
        self.window.flip()
        now = core.getTime()
        self.frame_times.append(now - self.last_frame)
        self.last_frame = now
        if event.getKeys(["escape"]):
            core.quit()
        return now

    def hold(self, parts: Sequence[Any], until: float, each_frame: Callable[[], None] = lambda: None) -> None:
        """Goes on showing them, so that the next frame is the one nearest to the time `until`."""
        frame = min(statistics.median(self.frame_times), LONGEST_FRAME)
        while core.getTime() < until - 1.5 * frame:
            self.show(parts)
            each_frame()

    def message(self, texts: Sequence[str]) -> None:
        words = self.text("\n\n".join([*texts, "Press the space bar."]))
        self.show([words])
        event.clearEvents()
        while not event.getKeys(["space", "return"]):
            self.show([words])
