"""Lists for a naming task, which finds the texforms that people still recognize."""

import random
from collections import Counter, defaultdict
from typing import Any

from factory.catalog.csv_files import write_csv
from factory.errors import BadInput
from factory.sets.reading import carried, display_of, read_set
from factory.store.database import Row
from factory.store.folders import Location, new_folder, safe_name, write_file
from factory.synthesis.setting import BACKGROUND
from factory.trials.procedure import Procedure
from factory.trials.runners.writing import write_runner

MAX_TRIALS = 1_000_000


def naming_trials(
    stimulus_set: Location, to: Location, seed: int = 0, runner: str | None = None, **presentation: Any
) -> list[Row]:
    """Each list shows every object once, and together they show every stimulus. Returns the rows of trials.csv."""
    procedure = Procedure.read("naming", runner, presentation)
    site = procedure.site if procedure else ""
    source_folder, stimuli = read_set(stimulus_set)
    chance = random.Random(seed)
    by_object = defaultdict(list)  # one file under two names is one object
    for row in sorted(stimuli, key=lambda row: row["id"]):
        by_object[row.get("source_sha256") or row["source"]].append(row)
    objects = [_interleaved(rows) for rows in chance.sample(list(by_object.values()), len(by_object))]
    count = max(map(len, objects))
    if count * len(objects) > MAX_TRIALS:
        raise BadInput(
            f"{count:,} lists of {len(objects):,} objects pass the limit of {MAX_TRIALS:,} trials; pick fewer"
        )

    trials = []
    with new_folder(to, "trial list") as folder:
        for row in sorted(stimuli, key=lambda row: row["id"]):  # not even the files' dates group them by object
            write_file(folder / site / _path(row), (source_folder / row["image"]).read_bytes())
        for number in range(1, count + 1):
            # A Latin square: the variants take turns over the objects, and move on from list to list.
            shown = [rows[(number + offset) % len(rows)] for offset, rows in enumerate(objects)]
            chance.shuffle(shown)
            rows = [
                {"list": number, "trial": at, "image": site + _path(row)} | carried(row)
                for at, row in enumerate(shown, 1)
            ]
            blind: list[Row] = [
                {key: row[key] for key in ("list", "trial", "image", "id", "image_sha256") if key in row}
                | {"image": f"../{row['image']}"}  # each table's paths start from its own folder
                for row in rows
            ]
            write_csv(folder / "lists" / f"list{number:03}.csv", blind)
            trials += rows
        write_csv(folder / "trials.csv", trials)
        if procedure:
            gray = round(255 * float(display_of(source_folder).levels_for(BACKGROUND / 255)))
            write_runner(folder, "naming", procedure, trials, gray)
    return trials


def _path(row: Row) -> str:
    return f"images/{safe_name(row['id'])}.png"


def _interleaved(rows: list[Row]) -> list[Row]:
    """One of each variant, then a second of each, and so on."""
    seen: Counter[str] = Counter()
    rounds = []
    for row in rows:
        seen[row["variant"]] += 1
        rounds.append((seen[row["variant"]], row["variant"]))
    return [row for _, row in sorted(zip(rounds, rows, strict=True), key=lambda pair: pair[0])]
