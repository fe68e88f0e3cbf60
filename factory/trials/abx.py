"""Trials for the ABX task: two different pictures at fixation, one after the other, and then one of them again."""

import json
import random
from collections.abc import Sequence
from typing import Any

from factory.errors import BadInput, Problems, unknown
from factory.sets.reading import carried, display_of, read_set
from factory.store.database import Row
from factory.store.folders import Location, new_folder
from factory.trials.drawing import OBSERVERS, Design, Draw, cells_of
from factory.trials.experiment import Experiment, Trial, background_level
from factory.trials.pictures import MEAN_GRAY, Picture, copy_pictures, describe_pictures, is_scene_metamer
from factory.trials.procedure import Procedure
from factory.trials.writing import write_experiment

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
    **presentation: Any,
) -> list[Row]:
    """Draws a list for each observer, with `repeats` trials of each source and variant in each block.

    A stimulus is shown `against` its original, or against a synthesis from another seed. Returns trials.csv's rows.
    """
    if against not in _AGAINST:
        raise BadInput(f"--against: {unknown('value', str(against), _AGAINST)}")
    procedure = Procedure.read("abx", runner, presentation)
    sources, stimuli = read_set(stimulus_set)
    display = display_of(sources)
    gray = background_level(background, sources, MEAN_GRAY)
    chance = random.Random(seed)
    stimuli_in_trial = 2 if against == "synthesis" else 1
    design = Design(cells_of(stimuli, chance), repeats, observers, procedure, stimuli_in_trial)
    design.check_size()
    pictures = describe_pictures(sources, (row[name] for row in stimuli for name in ("image", "original")))
    _check_pairs(design.cells, against, pictures)
    fixations = {row["id"]: _fixation(row) for row in stimuli}

    with new_folder(to, "trial list") as folder:
        site = procedure.site if procedure else ""
        trials = []
        copies: dict[str, str] = {}
        for draw in design.draw(chance):
            pair = _pair(draw)
            copies |= {f"{site}images/{pictures[path].name}": path for path in pair}
            trials.append(_trial(draw, [pictures[path] for path in pair], fixations[draw.stimuli[0]["id"]], site))
        copy_pictures(sources, folder, copies, for_runner=procedure is not None)
        experiment = Experiment("abx", procedure, trials, gray, display, len(stimuli), design)
        return write_experiment(folder, experiment)


def _check_pairs(cells: Sequence[Sequence[Row]], against: str, pictures: dict[str, Picture]) -> None:
    """A trial has no right answer if its two pictures are the same, and too easy a one if their sizes differ."""
    problems = Problems()
    for cell in cells:
        if against == "original":
            groups = [[row["image"], row["original"]] for row in cell]
        else:
            groups = [[row["image"] for row in cell]]
        with problems.collect(f"{cell[0]['variant']} of {cell[0]['source']}"):
            for paths in groups:
                if len(paths) < 2:
                    raise BadInput("has one stimulus, and --against synthesis needs two; pick at least two seeds")
                if len({pictures[path].name for path in paths}) < len(paths):
                    raise BadInput("has the same picture twice, so a trial would have no right answer")
                if len({(pictures[path].height, pictures[path].width) for path in paths}) > 1:
                    raise BadInput("has pictures of different sizes, which would give the answer away")
    problems.raise_any()


def _fixation(stimulus: Row) -> tuple[float, float]:
    """As shares of the width and the height. A scene metamer is one only at the point for which it was made."""
    if not is_scene_metamer(stimulus.get("model", "")):
        return 0.5, 0.5
    try:
        params = json.loads(stimulus["params"])
        return float(params["fixation_x"]), float(params["fixation_y"])
    except KeyError, TypeError, ValueError:
        raise BadInput(
            f"stimuli.csv no longer has the fixation point of {stimulus['image']} under `params`; pick the set again"
        ) from None


def _first(draw: Draw) -> str:
    """What A is. With `x_matches` it cycles through all four combinations."""
    if len(draw.stimuli) == 2:
        return "synthesis"
    return ("original", "synthesis")[draw.step // 2 % 2]


def _pair(draw: Draw) -> list[str]:
    """The paths of A and B in the set."""
    stimulus = draw.stimuli[0]
    if len(draw.stimuli) == 2:
        return [stimulus["image"], draw.stimuli[1]["image"]]
    if _first(draw) == "original":
        return [stimulus["original"], stimulus["image"]]
    return [stimulus["image"], stimulus["original"]]


def _trial(draw: Draw, pair: Sequence[Picture], fixation: tuple[float, float], site: str) -> Trial:
    x_matches = draw.step % 2 + 1
    files = [f"images/{picture.name}" for picture in (*pair, pair[x_matches - 1])]
    has_two_syntheses = len(draw.stimuli) == 2
    row = draw.place() | {f"image_{letter}": site + file for letter, file in zip("abx", files, strict=True)}
    row |= {
        "against": "synthesis" if has_two_syntheses else "original",
        "first": _first(draw),
        "x_matches": x_matches,
        "fixation_x": fixation[0],
        "fixation_y": fixation[1],
        "other_id": draw.stimuli[1]["id"] if has_two_syntheses else "",
    }
    shown = {"images": files, "size": [pair[0].width, pair[0].height], "fixation": fixation, "right": x_matches}
    return Trial(row | carried(draw.stimuli[0]), shown)
