"""One trial of the oddity task: three patches in a triangle around a spot. See lab_trial.py for what a task defines."""

from __future__ import annotations

import math
from functools import cache
from typing import NamedTuple

import numpy as np
from lab_screen import Corner, Screen, Size, Stimulus
from lab_trial import Columns, Context, LastKey, Trial, milliseconds, read_picture
from PIL import Image

HAS_FIXATION = True
SHUFFLES_TRIALS = False

# Positions 1 to 3 are upper left, upper right and below. Angles run counterclockwise from the right.
ANGLES = (150, 30, 270)
KEYS = ["left", "right", "down"]


class Layout(NamedTuple):
    side: int  # of a patch on the screen
    radius: float  # from the spot to a patch's center
    corners: list[Corner]


def layout_of(screen: Screen, trial: Trial) -> Layout:
    settings = screen.settings
    gap = screen.pixels(settings["gap_degrees"])
    side = trial["size"][0]
    if settings["degrees"]:
        side = round(screen.pixels(settings["gap_degrees"] + settings["degrees"]) - gap)
    # Very large patches move outward, or their squares would overlap. The data record the gap that results.
    radius = max(gap + side / 2, 2 * side / 3)

    corners = []
    for angle in ANGLES:
        x = screen.width / 2 + radius * math.cos(math.radians(angle))
        y = screen.height / 2 - radius * math.sin(math.radians(angle))
        corners.append(Corner(left=round(x - side / 2), top=round(y - side / 2)))
    return Layout(side, radius, corners)


def fits(screen: Screen, trial: Trial) -> bool:
    side, _, corners = layout_of(screen, trial)
    return all(0 <= left <= screen.width - side and 0 <= top <= screen.height - side for left, top in corners)


def cut_patch(screen: Screen, path: str, top: int, left: int, side: int) -> Image.Image:
    """Returns a square crop whose contrast falls to zero over a circular cosine edge. The fade is done in light."""
    settings = screen.settings
    picture = np.asarray(read_picture(screen, path).convert("RGB"))
    levels = picture[top : top + side, left : left + side]

    offsets = np.arange(side) - (side - 1) / 2
    distance_from_edge = side / 2 - np.hypot(offsets[:, None], offsets)
    window = 0.5 - 0.5 * np.cos(np.pi * np.clip(distance_from_edge / settings["edge_px"], 0, 1))
    window = window[..., None]

    light_of_levels = np.array(settings["light_of_levels"])
    background_light = light_of_levels[settings["background"]]
    light = background_light + window * (light_of_levels[levels] - background_light)
    faded_levels = np.searchsorted(settings["light_between_levels"], light)
    return Image.fromarray(np.where(window == 1, levels, faded_levels).astype(np.uint8))


@cache
def central_spot(screen: Screen) -> list[Stimulus]:
    return screen.spot(screen.width / 2, screen.height / 2)


def show(screen: Screen, trial: Trial, context: Context) -> Columns:
    side, radius, corners = layout_of(screen, trial)
    fixation = list(central_spot(screen))
    if context.is_practice:
        fixation.append(screen.reminder)

    # The patches are prepared during the pause, so that this takes no time of its own.
    pause_began = screen.show(fixation)
    patches = []
    for path, (top, left), corner in zip(trial["images"], trial["corners"], corners, strict=True):
        patch = cut_patch(screen, path, top, left, side=trial["size"][0])
        patches.append(screen.picture(patch, Size(side, side), corner))
    screen.hold(fixation, pause_began + context.pause_ms / 1000)

    key = LastKey(KEYS)
    onset = screen.show(patches + fixation)
    screen.hold(patches + fixation, onset + context.duration_ms / 1000, each_frame=key.poll)
    offset = screen.show(fixation)
    screen.hold(fixation, offset + screen.settings["response_ms"] / 1000, each_frame=key.poll)
    key.poll()

    near_edge = screen.degrees(radius - side / 2)
    far_edge = screen.degrees(radius + side / 2)
    return key.columns(onset) | {
        "duration_ms": context.duration_ms,
        "shown_ms": milliseconds(offset - onset),
        "shown_px": side,
        "shown_degrees": round(far_edge - near_edge, 3),
        "shown_gap_degrees": round(near_edge, 3),
    }
