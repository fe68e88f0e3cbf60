"""One trial of the ABX task: three whole pictures in turn. See lab_trial.py for what a task defines."""

from __future__ import annotations

from lab_screen import Corner, Screen
from lab_trial import Columns, Context, LastKey, Trial, milliseconds, read_picture, shown_size, size_columns
from psychopy import core

HAS_FIXATION = True
SHUFFLES_TRIALS = False

KEYS = ["left", "right"]
REMINDER_AFTER_SECONDS = 2  # without an answer; in practice the reminder of the keys comes at once


def centered_start(picture_length: int, fixation_share: float, screen_length: int) -> int | None:
    """Where the picture starts along one axis of the screen, or None if it does not fit.

    The fixation point may lie outside the picture, so the two are centered together.
    """
    fixation = fixation_share * picture_length
    low = min(0, fixation)
    extent = max(picture_length, fixation) - low
    if extent > screen_length:
        return None
    return round((screen_length - extent) / 2 - low)


def corner_of(screen: Screen, trial: Trial) -> Corner | None:
    size = shown_size(screen, trial)
    fixation_x, fixation_y = trial["fixation"]
    left = centered_start(size.width, fixation_x, screen.width)
    top = centered_start(size.height, fixation_y, screen.height)
    if left is None or top is None:
        return None
    return Corner(left, top)


def fits(screen: Screen, trial: Trial) -> bool:
    return corner_of(screen, trial) is not None


def show(screen: Screen, trial: Trial, context: Context) -> Columns:
    size = shown_size(screen, trial)
    corner = corner_of(screen, trial)
    assert corner, "no session begins unless all its trials fit"
    fixation_x, fixation_y = trial["fixation"]
    spot = screen.spot(corner.left + fixation_x * size.width, corner.top + fixation_y * size.height)

    blank_began = screen.show(spot)
    pictures = [screen.picture(read_picture(screen, path), size, corner) for path in trial["images"]]
    blanks_ms = [context.pause_ms, *screen.settings["blanks_ms"]]  # one comes before each picture
    shown_ms = []
    for picture, blank_ms in zip(pictures, blanks_ms, strict=True):
        screen.hold(spot, blank_began + blank_ms / 1000)
        key = LastKey(KEYS)  # it starts anew with each picture, so only the keys from the onset of X count
        onset = screen.show([picture, *spot])
        screen.hold([picture, *spot], onset + context.duration_ms / 1000, each_frame=key.poll)
        blank_began = screen.show(spot)
        shown_ms.append(milliseconds(blank_began - onset))

    remind_at = blank_began if context.is_practice else blank_began + REMINDER_AFTER_SECONDS
    key.poll()
    while key.response is None:
        if core.getTime() > remind_at:
            screen.show([*spot, screen.reminder])
        else:
            screen.show(spot)
        key.poll()

    a_ms, b_ms, x_ms = shown_ms
    durations = {"duration_ms": context.duration_ms, "shown_ms": x_ms, "shown_a_ms": a_ms, "shown_b_ms": b_ms}
    return key.columns(onset) | durations | size_columns(screen, size)
