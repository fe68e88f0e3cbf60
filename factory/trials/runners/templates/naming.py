"""A naming task. Run it in PsychoPy, or as: python experiment.py PARTICIPANT [LIST]

Each answer is saved in data/ at once, and Escape ends it. `factory screen TARGET --responses data` scores the files.
"""

import csv
import json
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
DEGREES = 10  # a picture's width
PAUSE_MS = 400
BREAK_EVERY = 72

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


trials = json.loads((folder / "experiment.json").read_text())
(folder / "data").mkdir(exist_ok=True)
turn = int(sys.argv[2]) - 1 if len(sys.argv) > 2 else len(list(folder.glob("data/naming_*.csv")))  # each gets the next
trials = [trial for trial in trials if trial["list"] == 1 + turn % trials[-1]["list"]]
random.shuffle(trials)
box = visual.TextBox2(
    window, "", pos=(0, -0.44), size=(0.7, 0.07), letterHeight=0.035, units="height", color="black", fillColor="white",
    alignment="center", editable=True,
)  # fmt: skip

message("Each picture was made from an object. Type what you think it is, or your best guess, and press Enter.")
with (folder / "data" / f"naming_{session}.csv").open("x", encoding="utf-8", newline="", buffering=1) as file:
    writer, who = csv.writer(file), ["naming", EXPERIMENT, as_text(info["participant"]), session]
    writer.writerow(
        ["task", "experiment", "participant", "session", "list", "trial", "id", "image_sha256", "answer", "rt"]
    )
    for done, trial in enumerate(trials):
        if done and done % BREAK_EVERY == 0:
            message(f"{done} of {len(trials)} done. Take a break.")
        window.flip()
        picture = visual.ImageStim(window, str(folder / trial["image"]), units="deg", interpolate=True)
        picture.size = picture.size * DEGREES / picture.size[0]
        core.wait(PAUSE_MS / 1000)
        event.clearEvents()
        box.text, box.hasFocus, clock = "", True, core.Clock()
        while "\n" not in box.text:
            picture.draw()
            box.draw()
            window.flip()
            if event.getKeys(["escape"]):
                core.quit()
        shown = [trial[name] for name in ("list", "trial", "id", "image_sha256")]
        writer.writerow([*who, *shown, as_text(box.text.replace("\n", "")), round(1000 * clock.getTime())])
message("That was all. Thank you.")
core.quit()
