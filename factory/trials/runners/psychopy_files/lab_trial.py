"""The three tasks. `fits` says whether a trial fits on the screen. `show` does it, and returns its columns of data."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from lab_screen import Screen
from PIL import Image
from psychopy import core, event, visual

FORM_HEIGHT = 0.1  # of the box for a name with the line under it, as a share of the screen's height


class Timing(NamedTuple):
    duration_ms: int
    pause_ms: int
    is_practice: bool
    progress: str  # such as "3 of 40"


class Keys:
    """Keeps the last key that is pressed from now on."""

    def __init__(self, names: list[str]) -> None:
        self.names = names
        self.response: int | None = None
        self.time = 0.0
        event.getKeys(names)  # earlier presses belong to no trial

    def read(self) -> None:
        for name in event.getKeys(self.names):
            self.response = 1 + self.names.index(name)
            self.time = core.getTime()

    def columns(self, onset: float) -> dict[str, Any]:
        if self.response is None:
            return {"response": "", "rt": ""}
        return {"response": self.response, "rt": milliseconds(self.time - onset)}


def milliseconds(seconds: float) -> int:
    return round(1000 * seconds)


def whole_size(screen: Screen, trial: dict[str, Any]) -> tuple[int, int]:
    width, height = trial["size"]
    if not screen.settings["degrees"]:
        return width, height
    shown = round(2 * screen.pixels(screen.settings["degrees"] / 2))
    return shown, round(shown * height / width)


def whole_columns(screen: Screen, width: int) -> dict[str, Any]:
    return {"shown_px": width, "shown_degrees": round(2 * screen.degrees(width / 2), 3)}


def read_picture(screen: Screen, path: str) -> Image.Image:
    with Image.open(screen.folder / path) as image:
        return image.copy()


def cut_patch(screen: Screen, path: str, corner: list[int], side: int) -> Image.Image:
    """A square crop whose contrast falls to zero over a circular cosine edge."""
    settings = screen.settings
    top, left = corner
    levels = np.asarray(read_picture(screen, path).convert("RGB"))[top : top + side, left : left + side]
    offsets = np.arange(side) - (side - 1) / 2
    depth = side / 2 - np.hypot(offsets[:, None], offsets)
    contrast = (0.5 - 0.5 * np.cos(np.pi * np.clip(depth / settings["edge_px"], 0, 1)))[..., None]
    light_of_levels = np.array(settings["light_of_levels"])
    surround = light_of_levels[settings["background"]]
    light = surround + contrast * (light_of_levels[levels] - surround)
    faded = np.searchsorted(settings["light_between_levels"], light)
    return Image.fromarray(np.where(contrast == 1, levels, faded).astype(np.uint8))


class Oddity:
    def __init__(self) -> None:
        self.spot: list[Any] = []

    def layout(self, screen: Screen, trial: dict[str, Any]) -> tuple[int, float, list[tuple[int, int]]]:
        """The patches' side, their centers' distance from the spot, and the left and top of each."""
        settings = screen.settings
        near = screen.pixels(settings["gap_degrees"])
        side = trial["size"][0]
        if settings["degrees"]:
            side = round(screen.pixels(settings["gap_degrees"] + settings["degrees"]) - near)
        # Very large patches move outward, or their squares would overlap. The data have the gap that results.
        radius = max(near + side / 2, 2 * side / 3)
        corners = []
        for angle in map(math.radians, (150, 30, 270)):
            left = screen.width / 2 + radius * math.cos(angle) - side / 2
            top = screen.height / 2 - radius * math.sin(angle) - side / 2
            corners.append((round(left), round(top)))
        return side, radius, corners

    def fits(self, screen: Screen, trial: dict[str, Any]) -> bool:
        side, _, corners = self.layout(screen, trial)
        return all(0 <= left <= screen.width - side and 0 <= top <= screen.height - side for left, top in corners)

    def show(self, screen: Screen, trial: dict[str, Any], timing: Timing) -> dict[str, Any]:
        side, radius, corners = self.layout(screen, trial)
        self.spot = self.spot or screen.spot(screen.width / 2, screen.height / 2)
        blank = [*self.spot, screen.reminder] if timing.is_practice else self.spot
        began = screen.show(blank)
        patches = []
        for path, corner, (left, top) in zip(trial["images"], trial["corners"], corners, strict=True):
            patches.append(screen.picture(cut_patch(screen, path, corner, trial["size"][0]), (side, side), left, top))
        screen.hold(blank, began + timing.pause_ms / 1000)

        keys = Keys(["left", "right", "down"])
        onset = screen.show(patches + blank)
        screen.hold(patches + blank, onset + timing.duration_ms / 1000, keys.read)
        offset = screen.show(blank)
        screen.hold(blank, offset + screen.settings["response_ms"] / 1000, keys.read)
        keys.read()

        near = screen.degrees(radius - side / 2)
        return keys.columns(onset) | {
            "duration_ms": timing.duration_ms,
            "shown_ms": milliseconds(offset - onset),
            "shown_px": side,
            "shown_degrees": round(screen.degrees(radius + side / 2) - near, 3),
            "shown_gap_degrees": round(near, 3),
        }


class Abx:
    def place(self, length: int, share: float, room: int) -> int | None:
        """Where the picture starts along one axis, if it fits. It is centered together with its fixation point."""
        first = min(0, share * length)
        extent = max(length, share * length) - first
        return round((room - extent) / 2 - first) if extent <= room else None

    def corner(self, screen: Screen, trial: dict[str, Any]) -> tuple[Any, Any]:
        width, height = whole_size(screen, trial)
        x, y = trial["fixation"]
        return self.place(width, x, screen.width), self.place(height, y, screen.height)

    def fits(self, screen: Screen, trial: dict[str, Any]) -> bool:
        return None not in self.corner(screen, trial)

    def show(self, screen: Screen, trial: dict[str, Any], timing: Timing) -> dict[str, Any]:
        width, height = whole_size(screen, trial)
        left, top = self.corner(screen, trial)
        spot = screen.spot(left + trial["fixation"][0] * width, top + trial["fixation"][1] * height)
        offset = screen.show(spot)
        pictures = [screen.picture(read_picture(screen, path), (width, height), left, top) for path in trial["images"]]

        shown_ms = []
        for picture, blank_ms in zip(pictures, [timing.pause_ms, *screen.settings["blanks_ms"]], strict=True):
            screen.hold(spot, offset + blank_ms / 1000)
            keys = Keys(["left", "right"])  # only those of the last picture are kept
            onset = screen.show([picture, *spot])
            screen.hold([picture, *spot], onset + timing.duration_ms / 1000, keys.read)
            offset = screen.show(spot)
            shown_ms.append(milliseconds(offset - onset))

        remind_at = offset if timing.is_practice else offset + 2
        keys.read()
        while keys.response is None:
            screen.show([*spot, screen.reminder] if core.getTime() > remind_at else spot)
            keys.read()
        durations = {"duration_ms": timing.duration_ms, "shown_ms": shown_ms[2]}
        durations |= {"shown_a_ms": shown_ms[0], "shown_b_ms": shown_ms[1]}
        return keys.columns(onset) | durations | whole_columns(screen, width)


class Naming:
    def __init__(self) -> None:
        self.box: Any = None

    def corner(self, screen: Screen, trial: dict[str, Any]) -> tuple[int, int]:
        width, height = whole_size(screen, trial)
        return round((screen.width - width) / 2), round((screen.height * (1 - FORM_HEIGHT) - height) / 2)

    def fits(self, screen: Screen, trial: dict[str, Any]) -> bool:
        return min(self.corner(screen, trial)) >= 0

    def show(self, screen: Screen, trial: dict[str, Any], timing: Timing) -> dict[str, Any]:
        began = screen.show([])
        width, height = whole_size(screen, trial)
        left, top = self.corner(screen, trial)
        picture = screen.picture(read_picture(screen, trial["images"][0]), (width, height), left, top)
        _, bottom = screen.position(0, top + height)
        hint = screen.text(f"Picture {timing.progress}. {screen.settings['keys']}", height=0.022, y=bottom - 0.083)
        if self.box is None:
            self.box = visual.TextBox2(
                screen.window,
                "",
                size=(0.7, 0.055),
                letterHeight=0.032,
                color="black",
                fillColor="white",
                alignment="center",
                editable=True,
            )
        box = self.box
        box.pos = 0, bottom - 0.037
        screen.hold([], began + timing.pause_ms / 1000)

        box.text = ""
        onset = now = screen.show([picture, box, hint])
        while True:
            # Enter before any word is a slip, or a key that is held down.
            if box.text != box.text.lstrip():
                box.text = box.text.lstrip()
            typed, enter, _ = box.text.partition("\n")
            if enter:
                break
            box.hasFocus = True
            now = screen.show([picture, box, hint])
        event.clearEvents()
        answer = {"id": trial["id"], "image_sha256": trial["image_sha256"], "answer": typed}
        return answer | {"rt": milliseconds(now - onset)} | whole_columns(screen, width)


TASKS: dict[str, Any] = {"oddity": Oddity(), "abx": Abx(), "naming": Naming()}
