"""Run this in PsychoPy, or as: python experiment.py PARTICIPANT [LIST]

Each trial is saved in data/ at once, and Escape stops the experiment. After a stop or a crash, start it again with the
same participant, and it goes on where it was. The settings are in experiment.json.
"""

from __future__ import annotations

import importlib
import json
import random
import sys
from pathlib import Path
from typing import Any

from lab_screen import Screen
from lab_session import Session, open_session
from lab_trial import Context, Trial
from psychopy import core, gui

FOLDER = Path(__file__).parent
SETTINGS = json.loads((FOLDER / "experiment.json").read_text("utf-8"))
task = importlib.import_module(f"lab_{SETTINGS['task']}")

Run = dict[str, Any]  # the trials between two screens of text, with the text that comes before them


def read_width(text: str) -> float | None:
    """Returns None unless the text is a plausible width of a screen, in cm."""
    try:
        width = float(text.replace(",", "."))
    except ValueError:
        return None
    return width if 5 <= width <= 1000 else None


def ask_experimenter() -> tuple[str, float]:
    """Returns the participant's code and the screen's width in cm. A dialog opens only if one of them is not known."""
    width_field = "screen width, cm (5 to 1000)"
    fields = {"participant": "", width_field: ""}
    if len(sys.argv) > 1:
        fields["participant"] = sys.argv[1]
    if SETTINGS["screen_cm"]:
        fields[width_field] = str(SETTINGS["screen_cm"])
    while True:
        participant = " ".join(str(fields["participant"]).split())
        width = read_width(str(fields[width_field]))
        if participant and width:
            return participant, width
        if not gui.DlgFromDict(fields, "Experiment", sortKeys=False).OK:
            core.quit()


def list_on_command_line() -> int | None:
    """A number beyond the last list starts again at list 1."""
    if len(sys.argv) < 3:
        return None
    text = sys.argv[2]
    if not text.isdecimal() or int(text) < 1:
        sys.exit(f"The list must be a number from 1 to {SETTINGS['lists']}, not {text!r}.")
    return 1 + (int(text) - 1) % SETTINGS["lists"]


def read_list(number: int) -> tuple[list[Run], list[Trial]]:
    content = json.loads((FOLDER / "draws" / f"{number}.json").read_text("utf-8"))
    return content["runs"], content["trials"]


def stop_unless_all_fit(trials: list[Trial], screen: Screen, screen_cm: float) -> None:
    if all(task.fits(screen, trial) for trial in trials):
        return
    problem = (
        f"The pictures do not fit on this screen of {screen.width} x {screen.height} px and {screen_cm:g} cm. "
        "Check its width, use a larger screen, or write the trials again with a smaller --degrees or --distance-cm."
    )
    screen.message([problem])
    sys.exit(problem)


def score_after(run: Run, trials: list[Trial], session: Session) -> str:
    positions = range(run["score_from"], run["stop"])
    n_right = sum(1 for at in positions if session.rows[at]["response"] == str(trials[at]["right"]))
    when = "In that practice" if run["is_practice"] else "So far"
    return f"{when}, {100 * n_right / len(positions):.0f} % of your answers were right."


def text_before(run: Run, previous_run: Run | None, trials: list[Trial], session: Session) -> list[str]:
    heading, *reminders = run["text"]
    n_done = len(session.rows)
    if n_done > run["start"]:  # the session was stopped in the middle of this run
        return [f"You have done {n_done} of {len(trials)} trials in all.", *reminders]
    if previous_run and SETTINGS["is_scored"]:
        return [score_after(previous_run, trials, session), heading, *reminders]
    return [heading, *reminders]


def do_run(run: Run, trials: list[Trial], session: Session, screen: Screen) -> None:
    is_after_text = True
    for position in range(len(session.rows), run["stop"]):
        trial = trials[position]
        needs_time_to_fixate = is_after_text and task.HAS_FIXATION
        context = Context(
            duration_ms=run["duration_ms"],
            pause_ms=SETTINGS["after_break_ms"] if needs_time_to_fixate else SETTINGS["pause_ms"],
            is_practice=run["is_practice"],
            progress=f"{position + 1} of {len(trials)}",
        )
        columns = task.show(screen, trial, context)

        row = {"trial": trial["trial"], "practice": int(run["is_practice"])}
        if run["block"] is not None:
            row["block"] = run["block"]
        session.add(row | columns | screen.columns())

        is_after_text = False
        if columns.get("response") == "":
            # The next trial waits for a key. So a late answer cannot count for it, nor can an absent observer miss it.
            screen.message([SETTINGS["too_slow"], SETTINGS["keys"]])
            is_after_text = True


def main() -> None:
    asked_list = list_on_command_line()
    participant, screen_cm = ask_experimenter()
    _, trials_of_first_list = read_list(1)  # all lists are equally long
    session = open_session(FOLDER / "data", SETTINGS, participant, asked_list, len(trials_of_first_list))
    runs, trials = read_list(session.list_number)
    if task.SHUFFLES_TRIALS:
        # The order follows from the session's name, so it is the same after a restart.
        random.Random(session.name).shuffle(trials)

    screen = Screen(FOLDER, SETTINGS, screen_cm)
    stop_unless_all_fit(trials, screen, screen_cm)
    if session.rows:
        screen.message(["Welcome back. Your answers were kept, and the task goes on where you stopped."])
    else:
        screen.message(["Welcome.", SETTINGS["overview"]])
    screen.message(SETTINGS["instructions"])

    previous_run = None
    for run in runs:
        if len(session.rows) < run["stop"]:
            screen.message(text_before(run, previous_run, trials, session))
            do_run(run, trials, session, screen)
        previous_run = run
    screen.message(["That was all, and your answers are saved. Thank you.", "Please tell the experimenter."])
    core.quit()


if __name__ == "__main__":
    main()
