"""Proportions correct, a tidy table and the figures, from files of trials."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from factory.catalog.arguments import listed_names, listed_paths
from factory.catalog.csv_files import write_table
from factory.errors import BadInput, unknown
from factory.experiment.answer_files import answer_files
from factory.experiment.marking import doubts_file
from factory.experiment.results import figures
from factory.experiment.results.intervals import estimate
from factory.experiment.results.trial_tables import Reading, Trials, read_trials
from factory.inputs.tables import column_name
from factory.store.database import Row
from factory.store.folders import Location, new_folder

MAX_GROUPS = 20_000
_CONDITIONS = ("variant", "model", "image_model", "condition")


@dataclass
class Results:
    folder: Path
    summary: list[Row]  # as in summary.csv
    remarks: list[str]


def results(
    files: Location | Sequence[Location],
    to: Location,
    by: str | Sequence[str] | None = None,
    participant: str | None = None,
    item: str | None = None,
    *,
    score: str | None = None,
    chance: float | None = None,
    trials: Location | Sequence[Location] | None = None,
    names: str | None = None,
    doubts: Location | None = None,
) -> Results:
    """`files` are a runner's, or any tables of scored trials, or folders of them. Earlier results in `to` are replaced.

    `participant`, `item` and `score` name columns. `trials` names the trial folders, if they are not near the files.
    """
    if chance is not None and not 0 <= chance < 1:
        raise BadInput(f"--chance must be a proportion, such as 0.5, not {chance}")
    paths, remarks = answer_files(files), list[str]()
    with new_folder(to, "results", replace=True) as folder:
        how = Reading(participant, item, score, listed_paths(trials), names, doubts_file(doubts, paths))
        read = read_trials(paths, how, remarks.append)
        columns = list(dict.fromkeys(name for row in read.rows for name in row))
        by = [_known(name, columns) for name in listed_names(by)] or _usual(read, columns)
        summary = _summarize(read.rows, by)
        # Of someone else's table, only what was asked for is passed on. Any other column may name the observers.
        tidy = list(dict.fromkeys(["observer", "source", *by, "correct", *columns * read.are_runners]))
        for name, header, rows in ("summary.csv", list(summary[0]), summary), ("responses.csv", tidy, read.rows):
            with (folder / name).open("w", encoding="utf-8", newline="") as file:
                write_table(file, header, ([row.get(column) for column in header] for row in rows))
        if chance is None and all(row.get("oddball") for row in read.rows):
            chance = 1 / 3
        figures.draw_accuracy(summary[: figures.MOST_POINTS], by, chance, folder / "accuracy")
        if len(summary) > figures.MOST_POINTS:
            remarks.append(f"The figure shows the first {figures.MOST_POINTS} of the {len(summary):,} rows.")
        if not (read.are_runners and figures.draw_by_loss(read.rows, chance, folder / "accuracy_by_loss")):
            for ending in "png", "pdf":  # earlier results may have left them
                Path(to, f"accuracy_by_loss.{ending}").expanduser().unlink(missing_ok=True)
    return Results(Path(to), summary, remarks)


def _known(name: str, columns: Sequence[str]) -> str:
    wanted = column_name(name)
    for candidate in wanted, f"label_{wanted}", "observer" * (wanted == "participant"):
        if candidate in columns:
            return candidate
    raise BadInput(f"--by: {unknown('column', name, columns)}")


def _usual(read: Trials, columns: Sequence[str]) -> list[str]:
    """Two tasks or two durations are never pooled unasked."""
    apart = [name for name in ("task", "duration_ms") if len({row.get(name) for row in read.rows}) > 1]
    return apart + [name for name in _CONDITIONS if name in columns][:1]


def _in_order(values: tuple[str, ...]) -> list[object]:
    """conv2 comes before conv10."""
    pieces = [re.split(r"(\d{1,15}(?:\.\d{1,15})?)", value.casefold()) for value in values]
    return [[float(part) if index % 2 else part for index, part in enumerate(some)] for some in pieces]


def _summarize(rows: Sequence[Row], by: Sequence[str]) -> list[Row]:
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(str(row.get(name, "")) for name in by)].append((row["observer"], row["source"], row["correct"]))
    if len(groups) > MAX_GROUPS:
        raise BadInput(f"--by gives {len(groups):,} groups, over the limit of {MAX_GROUPS:,}; name fewer columns")
    return [
        dict(zip(by, values, strict=True)) | estimate(*zip(*groups[values], strict=True))._asdict()
        for values in sorted(groups, key=_in_order)
    ]
