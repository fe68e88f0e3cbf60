"""Writes a trial folder's tables, its methods text and its runner."""

import hashlib
import json
from dataclasses import asdict
from pathlib import Path

from factory.catalog.csv_files import write_csv
from factory.store.folders import update_marker
from factory.store.sql.database import Row
from factory.trials.experiment import Experiment
from factory.trials.methods import methods_text
from factory.trials.procedure import TASK_OPTIONS, Procedure
from factory.trials.runners.lab import write_lab
from factory.trials.runners.script import Script
from factory.trials.runners.site import write_site


def write_experiment(folder: Path, experiment: Experiment) -> list[Row]:
    """Writes all but the pictures, which must be in the folder already. Returns the rows of trials.csv."""
    write_csv(folder / "trials.csv", experiment.rows)
    practice_rows = [trial.row for trial in experiment.trials if trial.is_practice]
    if practice_rows:
        write_csv(folder / "practice.csv", practice_rows)
    if experiment.task.blind_columns or not experiment.procedure:
        _write_lists(folder, experiment)
    (folder / "methods.md").write_text(methods_text(experiment), encoding="utf-8")
    update_marker(folder, task=experiment.task.name)
    if experiment.procedure:
        _write_runner(folder, experiment, experiment.procedure)
    return experiment.rows


def _write_lists(folder: Path, experiment: Experiment) -> None:
    """Writes a table for each observer, for a program of the user's own."""
    for number, trials in experiment.trials_by_list().items():
        rows = [_row_in_list(trial.row, experiment.task.blind_columns) for trial in trials]
        write_csv(folder / "lists" / f"list{number:03}.csv", rows)


def _row_in_list(row: Row, only_columns: tuple[str, ...] | None) -> Row:
    """A table's paths start from its own folder, so those in `lists/` lead one folder up."""
    if only_columns:
        row = {column: row[column] for column in only_columns if column in row}
    in_list = {}
    for column, value in row.items():
        is_path = column.startswith("image") and column != "image_sha256"
        in_list[column] = f"../{value}" if is_path else value
    return in_list


def _write_runner(folder: Path, experiment: Experiment, procedure: Procedure) -> None:
    name = _experiment_name(experiment, procedure)
    # `factory results` reports these settings, so one that this task ignores must not be among them.
    ignored = set(TASK_OPTIONS) - set(experiment.task.options)
    settings = {option: value for option, value in asdict(procedure).items() if option not in ignored}
    update_marker(folder, experiment=name, procedure=settings)
    script = Script(name, experiment, procedure)
    if procedure.runner == "jspsych":
        write_site(folder, script)
    else:
        write_lab(folder, script)


def _experiment_name(experiment: Experiment, procedure: Procedure) -> str:
    """A hash of all that is shown. Each file of data carries it, so that `factory results` can find its trials.csv.

    The letter in front keeps a spreadsheet from reading it as a number.
    """
    presentation = [asdict(procedure), repr(experiment.display), experiment.background]
    digest = hashlib.sha256(json.dumps(presentation).encode())
    for trial in experiment.trials:
        digest.update(json.dumps(trial.row).encode())
    return "x" + digest.hexdigest()[:15]
