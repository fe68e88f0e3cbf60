"""Trials for the three-alternative oddity task of Wallis et al. (2017)."""

import random
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from factory.errors import BadInput
from factory.sets.reading import carried, display_of, read_set
from factory.store.database import Row
from factory.store.folders import Location, facts_of, new_folder
from factory.trials.drawing import MAX_TRIALS, OBSERVERS, Design, Draw, cells_of
from factory.trials.experiment import Experiment, Trial, background_level
from factory.trials.ordering import SPACING
from factory.trials.patches import EDGE_PX, Patch, write_patches
from factory.trials.pictures import MEAN_GRAY, Picture, copy_pictures, describe_pictures, is_scene_metamer
from factory.trials.procedure import Procedure
from factory.trials.writing import write_experiment

MAX_TRIALS_AS_PATCHES = 100_000  # without a runner, each trial is three files


class _Crop(NamedTuple):
    picture: str  # its path in the set
    top: int
    left: int


def oddity_trials(
    stimulus_set: Location,
    to: Location,
    repeats: int = 5,
    seed: int = 0,
    background: int | None = None,
    runner: str | None = None,
    *,
    observers: int = OBSERVERS,
    **presentation: Any,
) -> list[Row]:
    """Draws a list for each observer, with `repeats` trials of each source and variant in each block.

    `background` is by default the set's own, or the level of mean gray. Returns the rows of trials.csv.
    """
    procedure = Procedure.read("oddity", runner, presentation)
    sources, stimuli = read_set(stimulus_set)
    display = display_of(sources)
    gray = background_level(background, sources, MEAN_GRAY)
    chance = random.Random(seed)
    design = Design(cells_of(stimuli, chance), repeats, observers, procedure, stimuli_in_trial=1)
    design.check_size(MAX_TRIALS if procedure else MAX_TRIALS_AS_PATCHES)
    _check_suitable(sources, stimuli, design)
    pictures = describe_pictures(sources, (row[name] for row in stimuli for name in ("image", "original")))

    with new_folder(to, "trial list") as folder:
        trials = []
        patches: list[Patch] = []
        copies: dict[str, str] = {}
        for draw in design.draw(chance):
            side = _patch_side(draw.stimuli[0], pictures)
            crops = _crops(draw, side, pictures, chance)
            if procedure:
                files = [f"images/{pictures[crop.picture].name}" for crop in crops]
                copies |= {file: crop.picture for file, crop in zip(files, crops, strict=True)}
            else:
                files = [f"images/list{draw.list:03}/trial{draw.trial:05}_{position}.png" for position in (1, 2, 3)]
                patches += _patches([folder / file for file in files], crops, side, pictures)
            trials.append(_trial(draw, files, crops, side))
        write_patches(sources, patches, display, gray)
        copy_pictures(sources, folder, copies, for_runner=True)
        experiment = Experiment("oddity", procedure, trials, gray, display, len(stimuli), design)
        return write_experiment(folder, experiment)


def _check_suitable(sources: Path, stimuli: Sequence[Row], design: Design) -> None:
    if facts_of(sources).get("has_aperture"):
        raise BadInput(
            "this set was picked with --aperture, and oddity's crops would show pieces of that window; "
            "pick it again without, as the patches get a window of their own"
        )
    for row in stimuli:
        if is_scene_metamer(row.get("model", "")):
            raise BadInput(
                f"{row['variant']} holds scene metamers, which match their original only when seen whole and at their "
                "fixation point. Oddity shows crops away from it; use `factory trials abx`"
            )
    if design.spacing < SPACING:
        ((commonest, most),) = design.trials_by_source.most_common(1)
        raise BadInput(
            f"{commonest} has {most} of the {design.trials_by_source.total()} trials, so {SPACING} others cannot lie "
            f"between all its repeats; pick at least {SPACING + 1} sources, with similar numbers of variants"
        )


def _factors(step: int) -> Row:
    """They cycle with periods of 2, 3 and 4, so twelve successive steps have every combination."""
    return {
        "oddball": ("original", "synthesis")[step % 2],
        "oddball_position": step % 3 + 1,
        "layout": ("rows", "columns")[step // 2 % 2],
    }


def _patch_side(stimulus: Row, pictures: dict[str, Picture]) -> int:
    both = pictures[stimulus["image"]], pictures[stimulus["original"]]
    side = min(min(picture.height, picture.width) for picture in both) // 2
    if side <= 2 * EDGE_PX:
        raise BadInput(f"{stimulus['image']} and its original must be over {4 * EDGE_PX + 1} px a side")
    return side


def _crops(draw: Draw, side: int, pictures: dict[str, Picture], chance: random.Random) -> list[_Crop]:
    """For positions 1 to 3."""
    factors = _factors(draw.step)
    odd, usual = draw.stimuli[0]["original"], draw.stimuli[0]["image"]
    if factors["oddball"] == "synthesis":
        odd, usual = usual, odd
    crops = [_Crop(usual, *corner) for corner in _corners(pictures[usual], side, factors["layout"], chance)]
    odd_corner = _corners(pictures[odd], side, factors["layout"], chance)[0]
    crops.insert(factors["oddball_position"] - 1, _Crop(odd, *odd_corner))
    return crops


def _corners(picture: Picture, side: int, layout: str, chance: random.Random) -> list[tuple[int, int]]:
    """The top and left of two adjacent crops, each jittered along the other axis, in random order."""
    across, along = picture.height, picture.width
    if layout == "columns":
        across, along = along, across
    first = chance.randint(0, across - 2 * side)
    corners = [(first + half * side, chance.randint(0, along - side)) for half in chance.sample((0, 1), 2)]
    if layout == "columns":
        return [(top, left) for left, top in corners]
    return corners


def _patches(files: Sequence[Path], crops: Sequence[_Crop], side: int, pictures: dict[str, Picture]) -> list[Patch]:
    bits = max(pictures[crop.picture].bits for crop in crops)
    return [Patch(file, *crop, side, bits) for file, crop in zip(files, crops, strict=True)]


def _trial(draw: Draw, files: Sequence[str], crops: Sequence[_Crop], side: int) -> Trial:
    factors = _factors(draw.step)
    row = draw.place() | {f"image_{position}": file for position, file in enumerate(files, 1)}
    row |= factors | carried(draw.stimuli[0])
    for position, crop in enumerate(crops, 1):
        row[f"top_{position}"] = crop.top
        row[f"left_{position}"] = crop.left
    row["patch_px"] = side
    shown = {
        "images": files,
        "corners": [[crop.top, crop.left] for crop in crops],
        "size": [side, side],
        "right": factors["oddball_position"],
    }
    return Trial(row, shown)
