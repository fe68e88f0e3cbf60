"""Reads files of trials into one tidy table: `observer`, `source`, `correct`, and whatever else they say."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from factory.catalog.csv_files import unguarded
from factory.errors import BadInput, Problems
from factory.experiment.answer_columns import NOTHING, PARTICIPANT, SCORE, find_column, read_name, read_score
from factory.experiment.marking import Marker, names_label
from factory.experiment.results.keys import Key, find_key, place_of
from factory.inputs.tables import TableRow, column_name, read_table_file
from factory.store.database import Row

_ITEM = ("source", "item", "(image|stimulus)_name", "image", "stimulus", "id")
_OF_RUNNERS = {"task", "experiment", "participant", "session", "trial"}
_FROM_DATA = ("task", "trial", "list", "response", "rt", "duration_ms", "shown_ms")
_FROM_KEY = ("id", "source", "variant", "model", "seed", "oddball", "oddball_position", "loss_before_matching")
_HEADINGS = ("correct", "participant", "recognized", "is_correct", "task", "subject", "subj", "observer")


@dataclass
class Reading:
    """The user's options."""

    participant: str | None
    item: str | None
    score: str | None
    trials: Sequence[Path]
    names: str | None
    doubts: Path


@dataclass
class Trials:
    rows: list[Row]
    are_runners: bool  # whether all come from our own runners, whose other columns name nobody
    participant_columns: set[str]


def read_trials(files: Sequence[Path], how: Reading, on_remark: Callable[[str], None]) -> Trials:
    problems, result, keys, seen = Problems(), Trials([], True, {"participant"}), dict[str, Key](), set[object]()
    named = [column_name(name) for name in (how.score, how.participant) if name]
    repeats = 0
    for path in files:
        with problems.collect(str(path)):
            if not (table := read_table_file(path, [*named, *_HEADINGS], twins=True)):
                on_remark(f"{path} has no trials.")
                continue
            if table[0].cells.keys() >= _OF_RUNNERS and not table[0].cells.keys() & {"correct", "recognized"}:
                marks = [tuple(read_name(cells[name]) for name in sorted(_OF_RUNNERS)) for _, cells in table]
                rows = _of_runner(table, path, how, keys)
            else:
                whole = hash(tuple(tuple(cells.values()) for _, cells in table))
                marks, result.are_runners = [(str(whole), str(at)) for at in range(len(table))], False
                rows = _of_any(table, how, result.participant_columns)
            fresh = [row for row, mark in zip(rows, marks, strict=True) if mark not in seen]
            repeats += len(rows) - len(fresh)
            result.rows += filter(None, fresh)
            seen.update(marks)
    problems.raise_any()
    if repeats:
        on_remark(f"{repeats:,} trials are in two files, and count once.")
    if missed := sum(row["correct"] is None and "answer" not in row for row in result.rows):
        on_remark(f"{missed:,} trials have no answer, and are left out.")
    _mark_typed([row for row in result.rows if "answer" in row], keys, how, on_remark)
    result.rows = [row for row in result.rows if row["correct"] is not None]
    if not result.rows:
        raise BadInput("there are no scored trials")
    numbers = {name: f"o{n}" for n, name in enumerate(dict.fromkeys(row["observer"] for row in result.rows), 1)}
    for row in result.rows:
        row |= dict.fromkeys(result.participant_columns & row.keys() | {"observer"}, numbers[row["observer"]])
        row["correct"] = int(row["correct"])
    return result


def _of_runner(table: Sequence[TableRow], path: Path, how: Reading, keys: dict[str, Key]) -> list[Row]:
    rows = []
    for line, cells in table:
        if read_name(cells["task"]) not in ("oddity", "naming") or not cells["experiment"]:
            raise BadInput(f"line {line}: is no trial of an oddity or naming experiment; delete it")
        if (experiment := cells["experiment"]) not in keys:
            keys[experiment] = find_key(experiment, path, how.trials)
        if not (key := keys[experiment].get(place_of(cells))):
            place = f"trial {cells['trial']!r}" + (f" in list {cells['list']!r}" if "list" in cells else "")
            raise BadInput(f"line {line}: trials.csv has no {place}; was one of them edited?")
        row: Row = {"observer": read_name(unguarded(cells["participant"])), "correct": None}
        row |= {name: value for name, value in key.items() if name in _FROM_KEY or name.startswith("label_")}
        row |= {name: read_name(cells[name]) for name in _FROM_DATA if name in cells}
        if row["task"] == "naming":
            row["answer"] = cells.get("answer", "")
        elif row.get("response") in ("1", "2", "3"):
            row["correct"] = row["response"] == read_name(key["oddball_position"])
        elif row.get("response") not in NOTHING:
            raise BadInput(f"line {line}: response is {row.get('response')!r}, and not a position from 1 to 3")
        rows.append(row)
    return rows


def _mark_typed(rows: Sequence[Row], keys: dict[str, Key], how: Reading, on_remark: Callable[[str], None]) -> None:
    if not rows:
        return
    label = names_label(rows[0], how.names)
    if nameless := sorted({row["source"] for row in rows if not row.get(label)}):
        raise BadInput(*(f"{source} has no accepted names; add them to trials.csv, as {label}" for source in nameless))
    marker = Marker(how.doubts, {trial.get(label, "") for key in keys.values() for trial in key.values()})
    for row in rows:
        row["correct"] = marker(row.pop("answer"), row[label])  # what people type may name them
    if remark := marker.save():
        on_remark(remark)


def _of_any(table: Sequence[TableRow], how: Reading, participant_columns: set[str]) -> list[Row]:
    """A row that is no trial, such as an instruction screen's, comes back empty."""
    score = find_column(table, SCORE, how.score, "--score", read_score)
    person = find_column(table, PARTICIPANT, how.participant, "--participant", read_name)
    item = find_column(table, _ITEM, how.item, "--item", str)
    if not (score and person and item):
        wanted = (score, "correct", "--score"), (person, "participant", "--participant"), (item, "source", "--item")
        raise BadInput(
            *(f"has no column `{name}`; name another with {option}" for has, name, option in wanted if not has)
        )
    participant_columns.add(person)
    problems, rows = Problems(), []
    for line, cells in table:
        is_scored = cells[score].lower() not in NOTHING
        if is_scored and read_score(cells[score]) is None:
            problems.add(f"line {line}: {score} is {cells[score]!r}; it must be 1 or 0")
        for name in (person, item) * is_scored:
            if not cells[name]:
                problems.add(f"line {line}: {name} is empty")
        own = {
            "observer": read_name(cells[person]),
            "source": unguarded(cells[item]),
            "correct": read_score(cells[score]),
        }
        others = {name: unguarded(cell) for name, cell in cells.items() if name != "answer"}
        rows.append(others | own if cells[item] else {})
    problems.raise_any()
    return rows
