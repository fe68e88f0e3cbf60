"""Trials for the three-alternative oddity task of Wallis et al. (2017)."""

import random
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from factory.catalog.csv_files import write_csv
from factory.errors import BadInput, Problems
from factory.inputs.images import WHITE, Samples, decode_png, encode_png, quantize
from factory.sets.display import Display
from factory.sets.reading import carried, display_of, read_set
from factory.store.base import in_threads
from factory.store.database import Row
from factory.store.folders import Location, new_folder, write_file
from factory.trials.procedure import Procedure
from factory.trials.runners.writing import GAP, write_runner

MAX_TRIALS = 100_000
EDGE = 6  # px over which contrast falls to zero
_MEAN_GRAY = 128 / 255
_BIT_DEPTH_AT = 24  # in a PNG file


class _Look(NamedTuple):
    display: Display  # the fade is one of light, not of corrected levels
    background: int
    site: str


def oddity_trials(
    stimulus_set: Location,
    to: Location,
    repeats: int = 5,
    seed: int = 0,
    background: int | None = None,
    runner: str | None = None,
    **presentation: Any,
) -> list[Row]:
    """Writes `repeats` trials for each source and variant, going through their seeds. Returns trials.csv's rows.

    `background` is by default the level that the monitor shows as mean gray.
    """
    procedure = Procedure.read("oddity", runner, presentation)
    if background is not None and not 0 <= background <= 255:
        raise BadInput(f"--background must be a gray level from 0 to 255, not {background}")
    source_folder, stimuli = read_set(stimulus_set)
    display, chance = display_of(source_folder), random.Random(seed)
    gray = round(255 * float(display.levels_for(_MEAN_GRAY))) if background is None else background
    look = _Look(display, gray, procedure.site if procedure else "")
    trials = spaced(_design(stimuli, repeats, chance), chance)

    @lru_cache(32)
    def read(name: str) -> tuple[Samples, int]:
        data, problems = (source_folder / name).read_bytes(), Problems()
        with problems.collect(name):
            pixels = decode_png(data)
        problems.raise_any()
        return pixels, 16 if data[_BIT_DEPTH_AT] == 16 else 8

    with new_folder(to, "trial list") as folder:

        def write(number: int) -> Row:
            trial = trials[number - 1]
            return _write_trial(folder, number, trial, read(trial["image"]), read(trial["original"])[0], look, seed)

        rows = list(in_threads(write, range(1, len(trials) + 1)))
        write_csv(folder / "trials.csv", rows)
        if procedure:
            write_runner(folder, "oddity", procedure, rows, gray)
    return rows


def _design(stimuli: Sequence[Row], repeats: int, chance: random.Random) -> list[Row]:
    """Oddball, position and layout cycle with periods of 2, 3 and 4, which balances any run of trials."""
    groups = defaultdict(list)
    for row in sorted(stimuli, key=lambda row: row["id"]):
        groups[row["variant"], row["source"]].append(row)
    if not 1 <= repeats * len(groups) <= MAX_TRIALS:
        raise BadInput(f"--repeats {repeats} gives {repeats * len(groups):,} trials; the limit is 1 to {MAX_TRIALS:,}")
    trials, step = [], chance.randrange(12)
    for key in sorted(groups, key=lambda key: (key[0], chance.random())):
        order: list[Row] = []
        while len(order) < repeats:
            order += chance.sample(groups[key], len(groups[key]))
        for row in order[:repeats]:
            step += 1
            oddball, layout = ("original", "synthesis")[step % 2], ("rows", "columns")[step // 2 % 2]
            trials.append(row | {"oddball": oddball, "oddball_position": step % 3 + 1, "layout": layout})
    return trials


def spaced(trials: Sequence[Row], chance: random.Random) -> list[Row]:
    """A random order with `GAP` trials between repeats of a source."""
    left = Counter(trial["source"] for trial in trials)
    ((commonest, most),) = left.most_common(1)
    # The commonest sources need `most - 1` rounds of `GAP + 1` trials, and then one last trial each.
    if (most - 1) * (GAP + 1) + list(left.values()).count(most) > len(trials):
        raise BadInput(
            f"{commonest} has {most} of the {len(trials)} trials, so {GAP} others cannot lie between all its repeats; "
            f"pick at least {GAP + 1} sources, with similar numbers of variants"
        )
    waiting, order = list(trials), list[Row]()

    def only_just_fits(repeats: int) -> bool:
        return (repeats + 2) * (GAP + 1) > len(waiting)

    while waiting:
        recent = {trial["source"] for trial in order[-GAP:]}
        allowed: Collection[str] = left
        # Then the commonest sources must go whenever they may. `most`, an upper bound, mostly spares the counting.
        if only_just_fits(most) and only_just_fits(max(left.values())):
            urgent = max(count for source, count in left.items() if source not in recent)
            allowed = {source for source, count in left.items() if count == urgent}
        while True:
            index = chance.randrange(len(waiting))
            source = waiting[index]["source"]
            if source in allowed and source not in recent:
                break
        waiting[index], waiting[-1] = waiting[-1], waiting[index]  # taking the last is quick
        order.append(waiting.pop())
        left[source] -= 1
        if not left[source]:
            del left[source]
    return order


@lru_cache(4)
def _aperture(side: int) -> NDArray[np.float64]:
    offsets = np.arange(side) - (side - 1) / 2
    depth = side / 2 - np.hypot(offsets[:, None], offsets)
    return 0.5 - 0.5 * np.cos(np.pi * (depth / EDGE).clip(0, 1))


def _corners(shape: tuple[int, ...], side: int, layout: str, chance: random.Random) -> list[tuple[int, int]]:
    """Two adjacent crops that do not overlap, each jittered along the other axis, in random order."""
    across, along = shape if layout == "rows" else shape[::-1]
    first = chance.randint(0, across - 2 * side)
    pairs = [(first + half * side, chance.randint(0, along - side)) for half in chance.sample((0, 1), 2)]
    return pairs if layout == "rows" else [(top, left) for left, top in pairs]


def _write_trial(
    folder: Path, number: int, trial: Row, synthesis: tuple[Samples, int], original: Samples, look: _Look, seed: int
) -> Row:
    (pixels, bits), chance = synthesis, random.Random(f"{seed} {number}")
    side = min(*pixels.shape[1:], *original.shape[1:]) // 2
    if side <= 2 * EDGE:
        raise BadInput(f"{trial['image']} and its original must be over {4 * EDGE} px a side")
    odd, usual = (original, pixels) if trial["oddball"] == "original" else (pixels, original)
    crops = [(usual, corner) for corner in _corners(usual.shape[1:], side, trial["layout"], chance)]
    crops.insert(trial["oddball_position"] - 1, (odd, _corners(odd.shape[1:], side, trial["layout"], chance)[0]))
    files, places, background = Row(), Row(), look.display.light_of(look.background / 255)
    for position, (image, (top, left)) in enumerate(crops, 1):
        patch = look.display.light_of(image[:, top : top + side, left : left + side] / WHITE) - background
        faded = quantize(look.display.levels_for(background + _aperture(side) * patch))
        name = files[f"image_{position}"] = f"{look.site}images/trial{number:05}_{position}.png"
        write_file(folder / name, encode_png(faded, bits))
        places |= {f"top_{position}": top, f"left_{position}": left}
    design = {name: trial[name] for name in ("oddball", "oddball_position", "layout")}
    return {"trial": number} | files | design | carried(trial) | places
