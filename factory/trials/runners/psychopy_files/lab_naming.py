"""One trial of the naming task: a picture with a box to type into. See lab_trial.py for what a task defines."""

from __future__ import annotations

from functools import cache

from lab_screen import SMALL_TEXT_HEIGHT, Corner, Screen
from lab_trial import Columns, Context, Trial, milliseconds, read_picture, shown_size, size_columns
from psychopy import event, visual

HAS_FIXATION = False
SHUFFLES_TRIALS = True  # several observers name the pictures of one list

# These are shares of the screen's height.
FORM_HEIGHT = 0.1  # of the box together with the hint under it
BOX_BELOW_PICTURE = 0.037
HINT_BELOW_PICTURE = 0.083


def corner_of(screen: Screen, trial: Trial) -> Corner:
    """The picture and the form under it are centered together."""
    size = shown_size(screen, trial)
    left = round((screen.width - size.width) / 2)
    top = round((screen.height * (1 - FORM_HEIGHT) - size.height) / 2)
    return Corner(left, top)


def fits(screen: Screen, trial: Trial) -> bool:
    corner = corner_of(screen, trial)
    return corner.left >= 0 and corner.top >= 0


@cache
def text_box(screen: Screen) -> visual.TextBox2:
    return visual.TextBox2(
        screen.window,
        "",
        size=(0.7, 0.055),
        letterHeight=0.032,
        color="black",
        fillColor="white",
        alignment="center",
        editable=True,
    )


def show(screen: Screen, trial: Trial, context: Context) -> Columns:
    pause_began = screen.show([])
    size = shown_size(screen, trial)
    corner = corner_of(screen, trial)
    picture = screen.picture(read_picture(screen, trial["images"][0]), size, corner)
    _, bottom = screen.in_height_units(0, corner.top + size.height)
    words = f"Picture {context.progress}. {screen.settings['keys']}"
    hint = screen.text(words, height=SMALL_TEXT_HEIGHT, y=bottom - HINT_BELOW_PICTURE)
    box = text_box(screen)
    box.pos = (0, bottom - BOX_BELOW_PICTURE)
    screen.hold([], pause_began + context.pause_ms / 1000)

    box.text = ""
    onset = screen.show([picture, box, hint])
    now = onset
    while True:
        # Enter before any word is a slip, or a key that is still held down.
        if box.text != box.text.lstrip():
            box.text = box.text.lstrip()
        answer, enter, _ = box.text.partition("\n")
        if enter:
            break
        box.hasFocus = True
        now = screen.show([picture, box, hint])
    event.clearEvents()

    columns = {"id": trial["id"], "image_sha256": trial["image_sha256"], "answer": answer}
    return columns | {"rt": milliseconds(now - onset)} | size_columns(screen, size)
