"""The oddity task of Wallis et al. (2017). Run it in PsychoPy, or as: python experiment.py PARTICIPANT

Each trial is saved in data/ at once, and Escape ends it. `factory results data --to results` scores the files.
"""

import csv
import json
import math
import random
import re
import sys
import uuid
from pathlib import Path

from psychopy import core, event, gui, monitors, visual

EXPERIMENT = ""  # by which `factory results` finds trials.csv
SCREEN_CM = None  # its width; without it, the script asks
DISTANCE_CM = 60
BACKGROUND = 128
DEGREES = 3.1  # a patch's width
GAP_DEGREES = 3  # from fixation to a patch's nearest edge
DURATION_MS = 200
RESPONSE_MS = 1200  # after the patches are gone
PAUSE_MS = 400
BREAK_EVERY = 72
SPACING = 2  # other trials between two of one picture
KEYS = ["left", "right", "down"]  # positions 1 to 3

folder, session = Path(__file__).parent, f"s{uuid.uuid4().hex[:12]}"
info = {"participant": sys.argv[1] if len(sys.argv) > 1 else "", "screen width, cm": SCREEN_CM or ""}
while not all(info.values()):
    if not gui.DlgFromDict(info, "Experiment", sortKeys=False).OK:
        core.quit()
monitor = monitors.Monitor("factory", float(str(info["screen width, cm"]).replace(",", ".")), DISTANCE_CM)
gray = [BACKGROUND] * 3
window = visual.Window(fullscr=True, monitor=monitor, color=gray, colorSpace="rgb255", checkTiming=False)
monitor.setSizePix(window.size)


def as_text(text: object) -> str:
    """Or a spreadsheet would run it as a formula."""
    return re.sub(r"^(?=\s*[=+\-@])", "'", str(text))


def message(text: str) -> None:
    ink = "white" if BACKGROUND < 100 else "black"
    visual.TextStim(window, f"{text}\n\nPress the space bar.", color=ink, units="height", height=0.03).draw()
    window.flip()
    if event.waitKeys(keyList=["space", "escape"]) == ["escape"]:
        core.quit()


def is_spaced(at: int) -> bool:
    return [trial["group"] for trial in trials[max(0, at - SPACING) : at + SPACING + 1]].count(trials[at]["group"]) == 1


trials = json.loads((folder / "experiment.json").read_text())
for _ in range(30 * len(trials)):  # random exchanges give each observer an order of their own
    a, b = random.randrange(len(trials)), random.randrange(len(trials))
    trials[a], trials[b] = trials[b], trials[a]
    if not (is_spaced(a) and is_spaced(b)):
        trials[a], trials[b] = trials[b], trials[a]

near, far = (DISTANCE_CM * math.tan(math.radians(one)) for one in (GAP_DEGREES, GAP_DEGREES + DEGREES))
places = [[(near + far) / 2 * wave(math.radians(angle)) for wave in (math.cos, math.sin)] for angle in (150, 30, 270)]
patches = [visual.ImageStim(window, pos=place, size=far - near, units="cm", interpolate=True) for place in places]
spot = [  # of Thaler et al. (2013)
    visual.Circle(window, 0.3, units="deg", color="black"),
    *(visual.Rect(window, *sides, units="deg", color=gray, colorSpace="rgb255") for sides in ((0.6, 0.2), (0.2, 0.6))),
    visual.Circle(window, 0.1, units="deg", color="black"),
]
frame = 1 / (window.getActualFrameRate() or 60)


def show(parts: list) -> float:
    for part in parts:
        part.draw()
    return window.flip()


message(
    "Three patches appear around a spot. Two were made in the same way, and one differently. Press the arrow key that "
    "points to the different one: left for upper left, right for upper right, down for below. Guess if you are not "
    f"sure. {'Keep your eyes on the spot.' if DURATION_MS < 1000 else 'You may move your eyes.'}"
)
(folder / "data").mkdir(exist_ok=True)
with (folder / "data" / f"oddity_{session}.csv").open("x", encoding="utf-8", newline="", buffering=1) as file:
    writer, who = csv.writer(file), ["oddity", EXPERIMENT, as_text(info["participant"]), session]
    writer.writerow(
        ["task", "experiment", "participant", "session", "trial", "response", "rt", "duration_ms", "shown_ms"]
    )
    for done, trial in enumerate(trials):
        if done and done % BREAK_EVERY == 0:
            message(f"{done} of {len(trials)} done. Take a break.")
        began = show(spot)
        for patch, path in zip(patches, trial["images"], strict=True):
            patch.image = str(folder / path)
        while show(spot) - began < PAUSE_MS / 1000 - 1.5 * frame:
            pass
        event.clearEvents()
        start = now = show(spot + patches)
        clock, hidden = core.Clock(), None
        while now - start < (DURATION_MS + RESPONSE_MS) / 1000:
            is_on = now - start < DURATION_MS / 1000 - 1.5 * frame
            now = show(spot + patches * int(is_on))
            hidden = hidden or (None if is_on else now)
            if pressed := event.getKeys([*KEYS, "escape"], timeStamped=clock):
                break
        if pressed and pressed[0][0] == "escape":
            core.quit()
        answer = [KEYS.index(pressed[0][0]) + 1, round(1000 * pressed[0][1])] if pressed else ["", ""]
        writer.writerow([*who, trial["trial"], *answer, DURATION_MS, round(1000 * ((hidden or now) - start))])
message("That was all. Thank you.")
core.quit()
