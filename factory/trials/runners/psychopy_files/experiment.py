"""Run this in PsychoPy, or as: python experiment.py PARTICIPANT [LIST]

Each trial is saved in data/ at once, and Escape stops the experiment. After a stop or a crash, start it again with the
same participant, and it goes on where it was. The settings are in experiment.json.
"""

from __future__ import annotations

import json
import random
import sys
from pathlib import Path
from typing import Any

from lab_screen import Screen
from lab_session import Session, open_session
from lab_tasks import TASKS, Timing
from psychopy import core, gui

FOLDER = Path(__file__).parent
SETTINGS = json.loads((FOLDER / "experiment.json").read_text("utf-8"))


def read_width(text: str) -> float | None:
    try:
        width = float(text.replace(",", "."))
    except ValueError:
        return None
    return width if 5 <= width <= 1000 else None


def ask_experimenter() -> tuple[str, float]:
    """The participant's code, and the screen's width in cm."""
    width_field = "screen width, cm (5 to 1000)"
    fields = {"participant": sys.argv[1] if len(sys.argv) > 1 else "", width_field: str(SETTINGS["screen_cm"] or "")}
    while True:
        participant = " ".join(str(fields["participant"]).split())
        width = read_width(str(fields[width_field]))
        if participant and width:
            return participant, width
        if not gui.DlgFromDict(fields, "Experiment", sortKeys=False).OK:
            core.quit()


def asked_list() -> int | None:
    if len(sys.argv) < 3:
        return None
    if not sys.argv[2].isdecimal() or int(sys.argv[2]) < 1:
        sys.exit(f"The list must be a number from 1 to {SETTINGS['lists']}, not {sys.argv[2]!r}.")
    return 1 + (int(sys.argv[2]) - 1) % SETTINGS["lists"]


def read_list(number: int) -> dict[str, Any]:
    return json.loads((FOLDER / "draws" / f"{number}.json").read_text("utf-8"))


def score_after(run: dict[str, Any], trials: list[dict[str, Any]], session: Session) -> str:
    done = range(run["score_from"], run["stop"])
    right = sum(session.rows[index]["response"] == str(trials[index]["right"]) for index in done)
    when = "In that practice" if run["is_practice"] else "So far"
    return f"{when}, {100 * right / len(done):.0f} % of your answers were right."


def do_run(run: dict[str, Any], trials: list[dict[str, Any]], session: Session, screen: Screen) -> None:
    task = TASKS[SETTINGS["task"]]
    needs_fixation = SETTINGS["task"] != "naming"
    while len(session.rows) < run["stop"]:
        trial = trials[len(session.rows)]
        pause_ms = SETTINGS["after_break_ms" if needs_fixation else "pause_ms"]
        timing = Timing(run["duration_ms"], pause_ms, run["is_practice"], f"{len(session.rows) + 1} of {len(trials)}")
        columns = task.show(screen, trial, timing)

        row = {"trial": trial["trial"], "practice": int(run["is_practice"])}
        if run["block"] is not None:
            row["block"] = run["block"]
        session.add(row | columns | screen.columns())
        # The next trial waits for a key, so a late answer cannot count for it, and an absent observer misses no more.
        needs_fixation = columns.get("response") == ""
        if needs_fixation:
            screen.message([SETTINGS["too_slow"], SETTINGS["keys"]])


def main() -> None:
    number = asked_list()
    participant, screen_cm = ask_experimenter()
    session = open_session(FOLDER / "data", SETTINGS, participant, number, len(read_list(1)["trials"]))
    content = read_list(session.list_number)
    runs, trials = content["runs"], content["trials"]
    if SETTINGS["task"] == "naming":
        # Several observers name the pictures of one list, each in an order that follows from their session.
        random.Random(session.name).shuffle(trials)

    screen = Screen(FOLDER, SETTINGS, screen_cm)
    if not all(TASKS[SETTINGS["task"]].fits(screen, trial) for trial in trials):
        problem = (
            f"The pictures do not fit on this screen of {screen.width} x {screen.height} px and {screen_cm:g} cm. "
            "Check its width, use a larger screen, or write the trials again with a smaller --degrees or --distance-cm."
        )
        screen.message([problem])
        sys.exit(problem)

    if session.rows:
        screen.message(["Welcome back. Your answers were kept, and the task goes on where you stopped."])
    else:
        screen.message(["Welcome.", SETTINGS["overview"]])
    screen.message(SETTINGS["instructions"])
    for index, run in enumerate(runs):
        done = len(session.rows)
        if done >= run["stop"]:
            continue
        texts = list(run["text"])
        if done > run["start"]:
            texts[0] = f"You have done {done} of {len(trials)} trials in all."
        elif index and SETTINGS["task"] != "naming":
            texts.insert(0, score_after(runs[index - 1], trials, session))
        screen.message(texts)
        do_run(run, trials, session, screen)
    screen.message(["That was all, and your answers are saved. Thank you.", "Please tell the experimenter."])
    core.quit()


if __name__ == "__main__":
    main()
