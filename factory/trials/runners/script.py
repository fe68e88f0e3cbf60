"""All that either runner is told: the settings, each observer's trials, and the words between them.

A list is divided into runs. A run is the stretch of trials between two screens of text.
"""

import math
from collections.abc import Sequence
from dataclasses import asdict
from itertools import groupby

import numpy as np

from factory.store.database import Row
from factory.trials.experiment import Experiment, Trial
from factory.trials.patches import EDGE_PX
from factory.trials.procedure import ABX_BLANKS_MS, AFTER_BREAK_MS, PAUSE_MS, TRIALS_BETWEEN_BREAKS, Procedure

_DARKEST_UNDER_BLACK_TEXT = 118  # from this gray level on, black has more contrast than white
_FIXATION_UNDER_MS = 1000  # shorter patches leave no time to look around
_GUESSED_ANSWER_MS = {"abx": 1000, "naming": 6000}
_KEYS = {
    "oddity": "Left arrow: upper left.   Right arrow: upper right.   Down arrow: below.",
    "abx": "Left arrow: the same as the first.   Right arrow: the same as the second.",
    "naming": "Type your best guess, or ? if you have none. Then press Enter.",
}


def settings_of(name: str, experiment: Experiment, procedure: Procedure) -> Row:
    lists = experiment.by_list()
    settings = asdict(procedure) | {
        "experiment": name,
        "lists": len(lists),
        "background": experiment.background,
        "ink": "black" if experiment.background >= _DARKEST_UNDER_BLACK_TEXT else "white",
        "pause_ms": PAUSE_MS,
        "after_break_ms": AFTER_BREAK_MS,
        "blanks_ms": ABX_BLANKS_MS,
        "overview": _overview(lists[1], procedure),
        "instructions": _instructions(procedure),
        "keys": _KEYS[procedure.task],
    }
    if procedure.task == "oddity":
        settings |= {
            "edge_px": EDGE_PX,
            "too_slow": f"Too slow. Please answer within {procedure.response_ms / 1000:g} seconds after the patches "
            "are gone. Guess if you are not sure.",
            # A runner fades its patches in light: from each gray level's light, to the level that is nearest again.
            "light_of_levels": experiment.display.light_of(np.arange(256) / 255).tolist(),
            "light_between_levels": experiment.display.light_of(np.arange(0.5, 255) / 255).tolist(),
        }
    return settings


def list_of(trials: Sequence[Trial], procedure: Procedure) -> Row:
    """One observer's trials, and the runs that divide them. A run's `score_from` is where its round or block began."""
    total = sum(not trial.is_practice for trial in trials)
    runs = []
    start = 0
    tested = 0
    for (block, is_practice), grouped in groupby(trials, lambda trial: (trial.row.get("block"), trial.is_practice)):
        stretch = list(grouped)
        duration = stretch[0].row.get("duration_ms")
        for offset in range(0, len(stretch), TRIALS_BETWEEN_BREAKS):
            count = min(TRIALS_BETWEEN_BREAKS, len(stretch) - offset)
            if is_practice:
                heading = f"Next is practice, which does not count. It has {_trials(len(stretch) - offset)}."
            elif offset:
                heading = f"You have done {tested:,} of {total:,} trials. Take a break if you like."
            else:
                heading = _block_heading(block, len(stretch), procedure)
            runs.append(
                {
                    "start": start + offset,
                    "stop": start + offset + count,
                    "score_from": start,
                    "block": block,
                    "is_practice": is_practice,
                    "duration_ms": duration,
                    "text": [heading, *_viewing(duration, procedure)],
                }
            )
            if not is_practice:
                tested += count
        start += len(stretch)
    return {"runs": runs, "trials": [{"trial": trial.row["trial"]} | trial.shown for trial in trials]}


def _trials(count: int) -> str:
    return "1 trial" if count == 1 else f"{count:,} trials"


def _block_heading(block: int | None, count: int, procedure: Procedure) -> str:
    if procedure.task == "naming":
        return f"There are {count:,} pictures."
    if len(procedure.duration_ms) > 1:
        return f"Next is part {block} of {len(procedure.duration_ms)} of the real task, with {_trials(count)}."
    return f"Next is the real task, with {_trials(count)}."


def _viewing(duration_ms: int | None, procedure: Procedure) -> list[str]:
    if duration_ms is None:
        return []
    seconds = f"{duration_ms / 1000:g} second{'' if duration_ms == 1000 else 's'}"
    if procedure.task == "abx":
        return [f"Each picture stays for {seconds}. Keep your eyes on the spot.", _KEYS["abx"]]
    eyes = "Keep your eyes on the spot." if duration_ms < _FIXATION_UNDER_MS else "You may move your eyes."
    return [f"The patches stay for {seconds}. {eyes}", _KEYS["oddity"]]


def _overview(trials: Sequence[Trial], procedure: Procedure) -> str:
    total_ms = 0
    for trial in trials:
        total_ms += PAUSE_MS + _GUESSED_ANSWER_MS.get(procedure.task, procedure.response_ms)
        if procedure.task == "abx":
            total_ms += 3 * trial.row["duration_ms"] + sum(ABX_BLANKS_MS)
        elif procedure.task == "oddity":
            total_ms += trial.row["duration_ms"]
    minutes = 1 + math.ceil(total_ms / 60_000)  # one more for reading
    return f"This task has {len(trials):,} short trials in all, and takes about {minutes:,} minutes without breaks."


def _instructions(procedure: Procedure) -> list[str]:
    sitting = f"Please sit {procedure.distance_cm:g} cm ({procedure.distance_cm / 2.54:.0f} inches) from the screen."
    if procedure.task == "naming":
        return [
            sitting,
            "Each picture was made from an object, and may be hard to make out. Type what you think the object is, "
            f"in {procedure.language}, and press Enter.",
            "Please guess whenever you can. If you have no idea at all, type a question mark. There is no time limit.",
        ]
    if procedure.task == "abx":
        return [
            sitting,
            "Keep your eyes on the spot. Three pictures appear there, one after another. The first two differ, though "
            "often very little. The third is the same as one of them.",
            "Press the left arrow key if the third is the same as the first. Press the right arrow key if it is the "
            "same as the second.",
            "Guess if you are not sure. There is no time limit.",
        ]
    return [
        sitting,
        "Three patches appear around a spot. No two are the same, but two were made in the same way, and one was "
        "made differently. Which is the odd one out?",
        "Press the left arrow key for the upper left patch, the right arrow key for the upper right one, and the down "
        "arrow key for the one below.",
        f"Once the patches are gone, you have only {procedure.response_ms / 1000:g} seconds to answer. Guess if you "
        "are not sure. You can correct a slip within that time, as your last key counts.",
    ]
