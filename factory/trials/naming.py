"""Lists for a naming task, which finds the texforms that people still recognize."""

import random
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from factory.errors import BadInput
from factory.sets.reading import carried, display_of, read_set
from factory.store.database import Row
from factory.store.folders import Location, new_folder, safe_name
from factory.synthesis.settings.base import BACKGROUND
from factory.trials.drawing import MAX_TRIALS
from factory.trials.experiment import Experiment, Trial, background_level
from factory.trials.pictures import Picture, copy_pictures, describe_pictures
from factory.trials.procedure import Procedure
from factory.trials.writing import write_experiment


def naming_trials(
    stimulus_set: Location, to: Location, seed: int = 0, runner: str | None = None, **presentation: Any
) -> list[Row]:
    """Each list shows every object once, and together they show every stimulus. Returns the rows of trials.csv."""
    procedure = Procedure.read("naming", runner, presentation)
    site = procedure.site if procedure else ""
    sources, stimuli = read_set(stimulus_set)
    display = display_of(sources)
    gray = background_level(None, sources, BACKGROUND)
    lists = _lists(stimuli, random.Random(seed))
    pictures = describe_pictures(sources, (row["image"] for row in stimuli))

    trials = []
    for number, rows in enumerate(lists, 1):
        for place, row in enumerate(rows, 1):
            trials.append(_trial({"list": number, "trial": place}, row, pictures[row["image"]], site))
    with new_folder(to, "trial list") as folder:
        copies = {site + _path(row): row["image"] for row in stimuli}
        copy_pictures(sources, folder, copies, for_runner=procedure is not None)
        return write_experiment(folder, Experiment("naming", procedure, trials, gray, display, len(stimuli)))


def _lists(stimuli: Sequence[Row], chance: random.Random) -> list[list[Row]]:
    by_object = defaultdict(list)  # one file under two names is one object
    for row in sorted(stimuli, key=lambda row: row["id"]):
        by_object[row.get("source_sha256") or row["source"]].append(row)
    objects = [_interleaved(rows) for rows in chance.sample(list(by_object.values()), len(by_object))]
    count = max(map(len, objects))
    if count * len(objects) > MAX_TRIALS:
        raise BadInput(
            f"{count:,} lists of {len(objects):,} objects pass the limit of {MAX_TRIALS:,} trials; pick fewer"
        )
    lists = []
    for number in range(1, count + 1):
        # A Latin square: the variants take turns over the objects, and move on from list to list.
        shown = [rows[(number + offset) % len(rows)] for offset, rows in enumerate(objects)]
        chance.shuffle(shown)
        lists.append(shown)
    return lists


def _interleaved(rows: list[Row]) -> list[Row]:
    """One of each variant, then a second of each, and so on."""
    seen: Counter[str] = Counter()
    rounds = []
    for row in rows:
        seen[row["variant"]] += 1
        rounds.append((seen[row["variant"]], row["variant"]))
    return [row for _, row in sorted(zip(rounds, rows, strict=True), key=lambda pair: pair[0])]


def _path(row: Row) -> str:
    return f"images/{safe_name(row['id'])}.png"


def _trial(place: Row, stimulus: Row, picture: Picture, site: str) -> Trial:
    shown = {
        "images": [_path(stimulus)],
        "size": [picture.width, picture.height],
        "id": stimulus["id"],
        "image_sha256": stimulus.get("image_sha256", ""),
    }
    return Trial(place | {"image": site + _path(stimulus)} | carried(stimulus), shown)
