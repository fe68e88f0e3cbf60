"""Writes a trial folder's tables, its methods text and its runner."""

import hashlib
import json
from dataclasses import asdict
from pathlib import Path

from factory.catalog.csv_files import write_csv
from factory.store.database import Row
from factory.store.folders import note_facts
from factory.trials.experiment import Experiment
from factory.trials.methods import methods_text
from factory.trials.procedure import Procedure
from factory.trials.runners.lab import write_lab
from factory.trials.runners.site import write_site

_BLIND_COLUMNS = ("list", "trial", "image", "id", "image_sha256")


def write_experiment(folder: Path, experiment: Experiment) -> list[Row]:
    """Returns the rows of trials.csv."""
    rows = experiment.rows
    write_csv(folder / "trials.csv", rows)
    if practice := [trial.row for trial in experiment.trials if trial.is_practice]:
        write_csv(folder / "practice.csv", practice)
    if experiment.task == "naming" or not experiment.procedure:
        _write_lists(folder, experiment)
    (folder / "methods.md").write_text(methods_text(experiment), encoding="utf-8")
    note_facts(folder, task=experiment.task)

    if procedure := experiment.procedure:
        name = _name(experiment, procedure)
        note_facts(folder, experiment=name, procedure=asdict(procedure))
        if procedure.runner == "jspsych":
            write_site(folder, name, experiment, procedure)
        else:
            write_lab(folder, name, experiment, procedure)
    return rows


def _write_lists(folder: Path, experiment: Experiment) -> None:
    """A table for each observer, for a program of the user's own. Those of a naming task hold no names."""
    for number, trials in experiment.by_list().items():
        rows = [dict(trial.row) for trial in trials]
        if experiment.task == "naming":
            rows = [{name: row[name] for name in _BLIND_COLUMNS if name in row} for row in rows]
        for row in rows:
            for name in row:
                if name.startswith("image") and name != "image_sha256":
                    row[name] = f"../{row[name]}"  # each table's paths start from its own folder
        write_csv(folder / "lists" / f"list{number:03}.csv", rows)


def _name(experiment: Experiment, procedure: Procedure) -> str:
    """By this, `factory results` finds the key that belongs to a file of data."""
    digest = hashlib.sha256(json.dumps([asdict(procedure), repr(experiment.display), experiment.background]).encode())
    for trial in experiment.trials:
        digest.update(json.dumps(trial.row).encode())
    return "x" + digest.hexdigest()[:15]
