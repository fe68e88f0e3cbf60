"""The three-alternative oddity task of Wallis et al. (2017): which of three patches differs from the other two?"""

import random
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from factory.errors import BadInput
from factory.sets.folder.facts import has_aperture
from factory.sets.folder.reading import StimulusSet, read_set
from factory.store.folders import Location, new_folder
from factory.store.sql.database import Row
from factory.synthesis.papers import WALLIS
from factory.trials.design import MAX_TRIALS, OBSERVERS, Design, DrawnTrial, cells_of
from factory.trials.experiment import Experiment, Trial
from factory.trials.methods import balance_sentences, listed_numbers
from factory.trials.ordering import SPACING
from factory.trials.patches import EDGE_PX, Crop, Patch, write_patches
from factory.trials.pictures import Picture, copy_pictures, describe_pictures
from factory.trials.procedure import PAUSE_MS, Procedure
from factory.trials.runners.script import seconds
from factory.trials.stimuli import background_level, is_scene_metamer, stimulus_columns
from factory.trials.task import Task
from factory.trials.writing import write_experiment
from factory.wording import counted

FIRST_PRACTICE_MS = 2000  # the task is first practiced with a long look at the patches
_MAX_TRIALS_AS_PATCHES = 100_000  # without a runner, each trial is three files
_EYE_MOVEMENTS_FROM_MS = 1000  # shorter patches leave no time to look around


def oddity_trials(
    stimulus_set: Location,
    to: Location,
    repeats: int = 5,
    seed: int = 0,
    background: int | None = None,
    runner: str | None = None,
    *,
    observers: int = OBSERVERS,
    **presentation: object,
) -> list[Row]:
    """Draws a list for each observer, with `repeats` trials of each source and variant in each block.

    `background` is by default the set's own, or the level of mean gray. Returns the rows of trials.csv.
    """
    task = Oddity()
    procedure = task.read_procedure(runner, presentation)
    # With a smaller gap, the square of the lowest patch would reach into those of the upper two.
    if procedure and procedure.degrees and procedure.gap_degrees < procedure.degrees / 6:
        raise BadInput("patches this wide would overlap; raise --gap-degrees, or lower --degrees")
    picked = read_set(stimulus_set)
    background = background_level(picked.folder, background)

    rng = random.Random(seed)
    design = Design(
        cells=cells_of(picked.rows, rng),
        repeats=repeats,
        observers=observers,
        procedure=procedure,
        first_practice_ms=FIRST_PRACTICE_MS if procedure else None,
    )
    design.check_size(MAX_TRIALS if procedure else _MAX_TRIALS_AS_PATCHES)
    _check_suitable(picked, design)
    pictures = describe_pictures(picked.folder, picked.image_paths())

    with new_folder(to, "trial list") as folder:
        trials = []
        shown_pictures: dict[str, Picture] = {}  # a runner gets whole pictures, and cuts the patches itself
        patches = []  # a program of the user's own gets finished patches
        for drawn in design.draw(rng):
            factors = _factors(drawn.step)
            crops = _draw_crops(drawn.stimuli[0], factors, pictures, rng)
            if procedure:
                paths = [crop.picture.blind_path for crop in crops]
                shown_pictures |= {crop.picture.blind_path: crop.picture for crop in crops}
            else:
                paths = [f"images/list{drawn.list:03}/trial{drawn.trial:05}_{position}.png" for position in (1, 2, 3)]
                patches += _patches(folder, paths, crops)
            trials.append(_trial(drawn, factors, paths, crops))

        factors_were = "The kind of oddball and its position were"
        experiment = Experiment(
            task=task,
            procedure=procedure,
            stimulus_set=picked,
            background=background,
            trials=trials,
            design_sentences=balance_sentences(design, factors_were=factors_were, n_conditions=6),
        )
        write_patches(patches, experiment.display, background)
        copy_pictures(folder, shown_pictures, for_runner=True)
        return write_experiment(folder, experiment)


def _check_suitable(picked: StimulusSet, design: Design) -> None:
    if has_aperture(picked.folder):
        raise BadInput(
            "this set was picked with --aperture, and oddity's crops would show pieces of that window; "
            "pick it again without, as the patches get a window of their own"
        )
    for row in picked.rows:
        if is_scene_metamer(row):
            raise BadInput(
                f"{row['variant']} holds scene metamers, which match their original only when seen whole and at their "
                "fixation point. Oddity shows crops away from it; use `factory trials abx`"
            )
    if design.spacing < SPACING:
        source, n_trials = design.trials_by_source.most_common(1)[0]
        raise BadInput(
            f"{source} has {n_trials} of the {design.trials_by_source.total()} trials, so {SPACING} others cannot lie "
            f"between all its repeats; pick at least {SPACING + 1} sources, with similar numbers of variants"
        )


class _Factors(NamedTuple):
    """These are also columns of trials.csv."""

    oddball: str  # whether the odd patch is from the "original" or the "synthesis"
    oddball_position: int  # 1 is upper left, 2 upper right, and 3 below
    layout: str  # whether the two crops of one picture lie in different "rows" or "columns"


def _factors(step: int) -> _Factors:
    """The factors cycle with periods of 2, 3 and 4, so twelve successive steps have every combination."""
    return _Factors(
        oddball="original" if step % 2 == 0 else "synthesis",
        oddball_position=step % 3 + 1,
        layout="rows" if step % 4 < 2 else "columns",
    )


def _draw_crops(stimulus: Row, factors: _Factors, pictures: dict[str, Picture], rng: random.Random) -> list[Crop]:
    """Returns the crops for positions 1 to 3: two of one picture, and the oddball of the other."""
    synthesis = pictures[stimulus["image"]]
    original = pictures[stimulus["original"]]
    side = min(synthesis.height, synthesis.width, original.height, original.width) // 2
    if side <= 2 * EDGE_PX:
        raise BadInput(
            f"{stimulus['image']} and its original must be over {4 * EDGE_PX + 1} px a side; pick larger stimuli"
        )

    odd_picture = original if factors.oddball == "original" else synthesis
    other_picture = synthesis if factors.oddball == "original" else original
    crops = _draw_adjacent_crops(other_picture, side, factors.layout, rng)
    # The oddball is one of such a pair too, so that its place in its picture is distributed like that of the others.
    oddball, _ = _draw_adjacent_crops(odd_picture, side, factors.layout, rng)
    crops.insert(factors.oddball_position - 1, oddball)
    return crops


def _draw_adjacent_crops(picture: Picture, side: int, layout: str, rng: random.Random) -> list[Crop]:
    """Returns two crops in random order. They are adjacent along one axis, and each is jittered along the other."""
    stacked_length = picture.height if layout == "rows" else picture.width
    jittered_length = picture.width if layout == "rows" else picture.height
    start = rng.randint(0, stacked_length - 2 * side)
    crops = []
    for offset in rng.sample((start, start + side), 2):
        jitter = rng.randint(0, jittered_length - side)
        if layout == "rows":
            crops.append(Crop(picture, top=offset, left=jitter, side=side))
        else:
            crops.append(Crop(picture, top=jitter, left=offset, side=side))
    return crops


def _patches(folder: Path, paths: Sequence[str], crops: Sequence[Crop]) -> list[Patch]:
    bits = max(crop.picture.bits for crop in crops)
    return [Patch(folder / path, crop, bits) for path, crop in zip(paths, crops, strict=True)]


def _trial(drawn: DrawnTrial, factors: _Factors, paths: Sequence[str], crops: Sequence[Crop]) -> Trial:
    side = crops[0].side
    row = drawn.first_columns()
    for position, path in enumerate(paths, 1):
        row[f"image_{position}"] = path
    row |= factors._asdict()
    row |= stimulus_columns(drawn.stimuli[0])
    for position, crop in enumerate(crops, 1):
        row[f"top_{position}"] = crop.top
        row[f"left_{position}"] = crop.left
    row["patch_px"] = side
    for_runner = {
        "images": paths,
        "corners": [[crop.top, crop.left] for crop in crops],
        "size": [side, side],
        "right": factors.oddball_position,
    }
    return Trial(row, for_runner)


class Oddity(Task):
    name = "oddity"
    keys = "Left arrow: upper left.   Right arrow: upper right.   Down arrow: below."
    options = ("duration_ms", "practice", "gap_degrees", "response_ms")
    practice_trials = 30
    picture_noun = "Patches"
    needs_pixels = True

    def instructions(self, procedure: Procedure) -> list[str]:
        return [
            "Three patches appear around a spot. No two are the same, but two were made in the same way, and one was "
            "made differently. Which is the odd one out?",
            "Press the left arrow key for the upper left patch, the right arrow key for the upper right one, and the "
            "down arrow key for the one below.",
            f"Once the patches are gone, you have only {procedure.response_ms / 1000:g} seconds to answer. Guess if "
            "you are not sure. You can correct a slip within that time, as your last key counts.",
        ]

    def reminders(self, row: Row) -> list[str]:
        duration_ms = row["duration_ms"]
        eyes = "Keep your eyes on the spot." if duration_ms < _EYE_MOVEMENTS_FROM_MS else "You may move your eyes."
        return [f"The patches stay for {seconds(duration_ms)}. {eyes}", self.keys]

    def trial_ms(self, procedure: Procedure, row: Row) -> int:
        return row["duration_ms"] + procedure.response_ms

    def runner_settings(self, experiment: Experiment, procedure: Procedure) -> Row:
        levels = np.arange(256)
        return {
            "edge_px": EDGE_PX,
            "too_slow": f"Too slow. Please answer within {procedure.response_ms / 1000:g} seconds after the patches "
            "are gone. Guess if you are not sure.",
            # A runner fades its patches in light. It looks up each gray level's light in the first table. To return
            # to the nearest level, it searches the second, which has the light halfway between two levels.
            "light_of_levels": experiment.display.light_of(levels / 255).tolist(),
            "light_between_levels": experiment.display.light_of((levels[:-1] + 0.5) / 255).tolist(),
        }

    def task_sentences(self, experiment: Experiment) -> list[str]:
        sides = listed_numbers(sorted({row["patch_px"] for row in experiment.rows}), "or")
        return [
            "In a three-alternative oddity task (Wallis et al., 2017), observers reported which of three patches "
            "differed from the other two.",
            "Two were adjacent, non-overlapping crops of a stimulus and one was a crop of its original, or the "
            "reverse.",
            f"The patches were {sides} px wide, and faded into a gray of {experiment.background} (of 255) over a "
            f"circular cosine edge of {EDGE_PX} px.",
        ]

    def timing_sentences(self, procedure: Procedure) -> list[str]:
        durations = listed_numbers(procedure.duration_ms, "or")
        return [
            f"The patches appeared together for {durations} ms, in a downward-pointing triangle around a fixation "
            f"spot, with their nearest edges {procedure.gap_degrees:g} degrees from it.",
            f"Observers could answer until {procedure.response_ms:,} ms after that, and their last key counted.",
            f"Trials were {PAUSE_MS} ms apart, and had no feedback.",
        ]

    def practice_sentences(self, procedure: Procedure) -> list[str]:
        if not procedure.practice:
            return super().practice_sentences(procedure)
        trials = counted(procedure.practice, "trial")
        return [
            f"Observers first practiced for {trials} at {FIRST_PRACTICE_MS:,} ms, and then for {trials} before each "
            "block, at its duration."
        ]

    def closing_sections(self, experiment: Experiment) -> list[str]:
        sections = []
        if experiment.procedure:
            departures = _departures(experiment.procedure) + _other_values(experiment, experiment.procedure)
            sections += ["## Departures from Wallis et al. (2017)", " ".join(departures)]
        return [*sections, "## References", WALLIS]


def _departures(procedure: Procedure) -> list[str]:
    """Says how the runners differ from the experiment of Wallis et al."""
    sentences = [
        "Their crops, oddballs and seeds were drawn during each session; ours were drawn beforehand, and balanced.",
        "After a trial with no answer, we told the observer so and waited for a key.",
        "A trial that was interrupted was shown again.",
        "Their linearized monitor had a high bit depth, and a chinrest held the distance; the program ensured neither.",
    ]
    if procedure.degrees:
        sentences.append("Their patches were not resampled.")
    else:
        sentences.append("Their patches subtended 3.1 degrees; the size of ours depended on the screen.")
    if procedure.practice:
        sentences.append("Our practice showed a reminder of the keys, and ended with the proportion correct.")
    return sentences


def _other_values(experiment: Experiment, procedure: Procedure) -> list[str]:
    """Gives the values of Wallis et al., wherever this experiment has others."""
    theirs = []
    if {row["patch_px"] for row in experiment.rows} != {128}:
        theirs.append("patches of 128 px")
    if procedure.gap_degrees != 3:
        theirs.append("a gap of 3 degrees")
    if set(procedure.duration_ms) != {200, 2000}:
        theirs.append("one block at 200 ms and one at 2,000 ms")
    if procedure.response_ms != 1200:
        theirs.append("1,200 ms to answer")
    if procedure.practice != 30:
        theirs.append("30 trials in each practice")
    if not theirs:
        return []
    return [f"They had {'; '.join(theirs)}."]
