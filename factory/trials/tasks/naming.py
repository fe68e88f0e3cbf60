"""The naming task, which finds the texforms that people still recognize."""

import random
from collections import defaultdict
from collections.abc import Sequence
from itertools import zip_longest

from factory.errors import BadInput
from factory.sets.folder.reading import read_set
from factory.store.folders import Location, new_folder, safe_name
from factory.store.sql.database import Row
from factory.synthesis.settings.base import BACKGROUND
from factory.trials.design import MAX_TRIALS
from factory.trials.experiment import Experiment, Trial
from factory.trials.pictures import Picture, copy_pictures, describe_pictures
from factory.trials.procedure import Procedure, runner_folder
from factory.trials.stimuli import background_level, stimulus_columns
from factory.trials.task import Task
from factory.trials.writing import write_experiment

_TYPICAL_ANSWER_MS = 6000


def naming_trials(
    stimulus_set: Location, to: Location, seed: int = 0, runner: str | None = None, **presentation: object
) -> list[Row]:
    """Each list shows every object once, and together they show every stimulus. Returns the rows of trials.csv."""
    task = Naming()
    procedure = task.read_procedure(runner, presentation)
    picked = read_set(stimulus_set)
    lists = _draw_lists(picked.rows, random.Random(seed))
    pictures = describe_pictures(picked.folder, [row["image"] for row in picked.rows])

    prefix = runner_folder(procedure)
    trials = []
    for list_number, stimuli in enumerate(lists, 1):
        for trial_number, stimulus in enumerate(stimuli, 1):
            first_columns = {"list": list_number, "trial": trial_number}
            trials.append(_trial(first_columns, stimulus, pictures[stimulus["image"]], prefix))

    experiment = Experiment(
        task=task,
        procedure=procedure,
        stimulus_set=picked,
        background=background_level(picked.folder, requested=None, default=BACKGROUND),
        trials=trials,
        design_sentences=["A list showed each object once, in random order."],
    )
    shown_pictures = {prefix + _path_of(row): pictures[row["image"]] for row in picked.rows}
    with new_folder(to, "trial list") as folder:
        copy_pictures(folder, shown_pictures, for_runner=procedure is not None)
        return write_experiment(folder, experiment)


def _draw_lists(stimuli: Sequence[Row], rng: random.Random) -> list[list[Row]]:
    stimuli_by_object = defaultdict(list)
    for row in sorted(stimuli, key=lambda row: row["id"]):
        # One file under two names is one object.
        stimuli_by_object[row.get("source_sha256") or row["source"]].append(row)
    objects = [_variants_in_turn(rows) for rows in stimuli_by_object.values()]
    objects = rng.sample(objects, len(objects))

    n_lists = max(len(rows) for rows in objects)
    if n_lists * len(objects) > MAX_TRIALS:
        raise BadInput(
            f"{n_lists:,} lists of {len(objects):,} objects pass the limit of {MAX_TRIALS:,} trials; pick fewer stimuli"
        )
    lists = []
    for list_number in range(1, n_lists + 1):
        # This is a Latin square: the variants take turns over the objects, and move on by one from list to list.
        shown = [rows[(list_number + position) % len(rows)] for position, rows in enumerate(objects)]
        rng.shuffle(shown)
        lists.append(shown)
    return lists


def _variants_in_turn(stimuli: Sequence[Row]) -> list[Row]:
    """Orders one object's stimuli: one of each variant, then a second of each, and so on."""
    stimuli_by_variant = defaultdict(list)
    for row in sorted(stimuli, key=lambda row: row["variant"]):
        stimuli_by_variant[row["variant"]].append(row)
    in_turn = []
    for one_of_each in zip_longest(*stimuli_by_variant.values()):
        in_turn += [row for row in one_of_each if row is not None]
    return in_turn


def _path_of(stimulus: Row) -> str:
    """The copy is named by the stimulus's id, by which `factory screen` can match answers from any program."""
    return f"images/{safe_name(stimulus['id'])}.png"


def _trial(first_columns: Row, stimulus: Row, picture: Picture, prefix: str) -> Trial:
    """`prefix` leads from the trial folder to the runner's folder, from which the picture's path starts."""
    path = _path_of(stimulus)
    for_runner = {
        "images": [path],
        "size": [picture.width, picture.height],
        "id": stimulus["id"],
        "image_sha256": stimulus.get("image_sha256", ""),
    }
    return Trial(first_columns | {"image": prefix + path} | stimulus_columns(stimulus), for_runner)


class Naming(Task):
    name = "naming"
    keys = "Type your best guess, or ? if you have none. Then press Enter."
    options = ("language",)
    is_scored = False
    blind_columns = ("list", "trial", "image", "id", "image_sha256")

    def instructions(self, procedure: Procedure) -> list[str]:
        return [
            "Each picture was made from an object, and may be hard to make out. Type what you think the object is, "
            f"in {procedure.language}, and press Enter.",
            "Please guess whenever you can. If you have no idea at all, type a question mark. There is no time limit.",
        ]

    def block_heading(self, procedure: Procedure, block: int | None, n_trials: int) -> str:
        return f"There are {n_trials:,} pictures."

    def trial_ms(self, procedure: Procedure, row: Row) -> int:
        return _TYPICAL_ANSWER_MS

    def task_sentences(self, experiment: Experiment) -> list[str]:
        return ["Observers saw one stimulus at a time, and were asked to name the object from which it was made."]

    def timing_sentences(self, procedure: Procedure) -> list[str]:
        return ["A picture stayed until the observer had typed a name or a guess, or a question mark for no idea."]

    def practice_sentences(self, procedure: Procedure) -> list[str]:
        return []
