"""The ABX task: two different pictures at fixation, one after the other, and then one of them again."""

import json
import random
from collections.abc import Sequence
from typing import NamedTuple

from factory.errors import BadInput, Problems, unknown
from factory.sets.folder.reading import read_set
from factory.store.folders import Location, new_folder
from factory.store.sql.database import Row
from factory.trials.design import OBSERVERS, Cell, Design, DrawnTrial, cells_of
from factory.trials.experiment import Experiment, Trial
from factory.trials.methods import balance_sentences, listed_numbers
from factory.trials.pictures import Picture, copy_pictures, describe_pictures
from factory.trials.procedure import PAUSE_MS, Procedure, runner_folder
from factory.trials.runners.script import seconds
from factory.trials.stimuli import background_level, is_scene_metamer, stimulus_columns
from factory.trials.task import Task
from factory.trials.writing import write_experiment

BLANKS_MS = (500, 1000)  # after the first picture, and after the second
_TYPICAL_ANSWER_MS = 1000
_AGAINST = ("original", "synthesis")


def abx_trials(
    stimulus_set: Location,
    to: Location,
    against: str = "original",
    repeats: int = 4,
    seed: int = 0,
    background: int | None = None,
    runner: str | None = None,
    *,
    observers: int = OBSERVERS,
    **presentation: object,
) -> list[Row]:
    """Draws a list for each observer, with `repeats` trials of each source and variant in each block.

    A stimulus is shown `against` its original, or against a synthesis from another seed. Returns trials.csv's rows.
    """
    if against not in _AGAINST:
        raise BadInput(f"--against: {unknown('value', str(against), _AGAINST)}")
    task = Abx()
    procedure = task.read_procedure(runner, presentation)
    picked = read_set(stimulus_set)
    background = background_level(picked.folder, background)

    rng = random.Random(seed)
    design = Design(
        cells=cells_of(picked.rows, rng),
        repeats=repeats,
        observers=observers,
        procedure=procedure,
        stimuli_per_trial=2 if against == "synthesis" else 1,
    )
    design.check_size()
    pictures = describe_pictures(picked.folder, picked.image_paths())
    _check_pairs(design.cells, against, pictures)
    fixations = {row["id"]: _fixation_point(row) for row in picked.rows}

    prefix = runner_folder(procedure)
    trials = []
    shown_pictures = {}
    for drawn in design.draw(rng):
        pair = _pair(drawn, against, pictures)
        trials.append(_trial(drawn, pair, fixations[drawn.stimuli[0]["id"]], prefix))
        for picture in pair.a, pair.b:
            shown_pictures[prefix + picture.blind_path] = picture

    experiment = Experiment(
        task=task,
        procedure=procedure,
        stimulus_set=picked,
        background=background,
        trials=trials,
        design_sentences=balance_sentences(design, factors_were="The right answer was", n_conditions=2),
    )
    with new_folder(to, "trial list") as folder:
        copy_pictures(folder, shown_pictures, for_runner=procedure is not None)
        return write_experiment(folder, experiment)


def _check_pairs(cells: Sequence[Cell], against: str, pictures: dict[str, Picture]) -> None:
    problems = Problems()
    for cell in cells:
        with problems.collect(f"{cell[0]['variant']} of {cell[0]['source']}"):
            if against == "synthesis":
                _check_comparable([pictures[row["image"]] for row in cell])
            else:
                for row in cell:
                    _check_comparable([pictures[row["image"]], pictures[row["original"]]])
    problems.raise_any()


def _check_comparable(pictures: Sequence[Picture]) -> None:
    """Any two of these pictures may become A and B."""
    if len(pictures) < 2:
        raise BadInput("has one stimulus, and --against synthesis needs two; pick at least two seeds")
    if len({picture.blind_path for picture in pictures}) < len(pictures):
        raise BadInput("has the same picture twice, so a trial would have no right answer; pick the set without it")
    if len({(picture.height, picture.width) for picture in pictures}) > 1:
        raise BadInput("has pictures of different sizes, which would give the answer away; pick the set without it")


def _fixation_point(stimulus: Row) -> tuple[float, float]:
    """Returns x and y as shares of the width and the height. A scene metamer is made for one such point."""
    if not is_scene_metamer(stimulus):
        return 0.5, 0.5
    try:
        params = json.loads(stimulus["params"])
        return float(params["fixation_x"]), float(params["fixation_y"])
    except KeyError, TypeError, ValueError:
        raise BadInput(
            f"stimuli.csv no longer has the fixation point of {stimulus['image']} under `params`; pick the set again"
        ) from None


class _Pair(NamedTuple):
    a: Picture
    b: Picture
    against: str
    first: str  # whether A is the "original" or a "synthesis"
    other_id: str = ""  # of B, if both are syntheses


def _pair(drawn: DrawnTrial, against: str, pictures: dict[str, Picture]) -> _Pair:
    stimulus = drawn.stimuli[0]
    synthesis = pictures[stimulus["image"]]
    if against == "synthesis":
        other = drawn.stimuli[1]
        return _Pair(synthesis, pictures[other["image"]], against, first="synthesis", other_id=other["id"])

    # The order changes every second step and the right answer at every step, so four steps have all combinations.
    original = pictures[stimulus["original"]]
    if drawn.step % 4 < 2:
        return _Pair(original, synthesis, against, first="original")
    return _Pair(synthesis, original, against, first="synthesis")


def _trial(drawn: DrawnTrial, pair: _Pair, fixation: tuple[float, float], prefix: str) -> Trial:
    """`prefix` leads from the trial folder to the runner's folder, from which the pictures' paths start."""
    x_matches = drawn.step % 2 + 1
    x = pair.a if x_matches == 1 else pair.b
    fixation_x, fixation_y = fixation
    own_columns = {
        "image_a": prefix + pair.a.blind_path,
        "image_b": prefix + pair.b.blind_path,
        "image_x": prefix + x.blind_path,
        "against": pair.against,
        "first": pair.first,
        "x_matches": x_matches,
        "fixation_x": fixation_x,
        "fixation_y": fixation_y,
        "other_id": pair.other_id,
    }
    for_runner = {
        "images": [pair.a.blind_path, pair.b.blind_path, x.blind_path],
        "size": [x.width, x.height],
        "fixation": fixation,
        "right": x_matches,
    }
    return Trial(drawn.first_columns() | own_columns | stimulus_columns(drawn.stimuli[0]), for_runner)


class Abx(Task):
    name = "abx"
    keys = "Left arrow: the same as the first.   Right arrow: the same as the second."
    options = ("duration_ms", "practice")
    practice_trials = 10

    def instructions(self, procedure: Procedure) -> list[str]:
        return [
            "Keep your eyes on the spot. Three pictures appear there, one after another. The first two differ, though "
            "often very little. The third is the same as one of them.",
            "Press the left arrow key if the third is the same as the first. Press the right arrow key if it is the "
            "same as the second.",
            "Guess if you are not sure. There is no time limit.",
        ]

    def reminders(self, row: Row) -> list[str]:
        return [f"Each picture stays for {seconds(row['duration_ms'])}. Keep your eyes on the spot.", self.keys]

    def trial_ms(self, procedure: Procedure, row: Row) -> int:
        return 3 * row["duration_ms"] + sum(BLANKS_MS) + _TYPICAL_ANSWER_MS

    def runner_settings(self, experiment: Experiment, procedure: Procedure) -> Row:
        return {"blanks_ms": BLANKS_MS}

    def task_sentences(self, experiment: Experiment) -> list[str]:
        pair = "a stimulus and its original, in either order"
        if experiment.rows[0]["against"] == "synthesis":
            pair = "two stimuli made from one source by one model, from different seeds"
        return [
            "In an ABX task, observers saw three whole pictures in turn, and reported whether the third repeated the "
            "first or the second.",
            f"The first two were {pair}.",
        ]

    def timing_sentences(self, procedure: Procedure) -> list[str]:
        durations = listed_numbers(procedure.duration_ms, "or")
        blanks = listed_numbers(BLANKS_MS, "and")
        return [
            f"Each picture appeared for {durations} ms, with blanks of {blanks} ms between them.",
            "A spot marked the fixation point throughout, and there was no time limit for the answer.",
            f"Trials were {PAUSE_MS} ms apart, and had no feedback.",
        ]
