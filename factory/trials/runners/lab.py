"""Puts the PsychoPy runner into a trial folder."""

import json
import shutil
from pathlib import Path

from factory.store.folders import write_file
from factory.trials.experiment import Experiment
from factory.trials.procedure import Procedure
from factory.trials.runners.script import list_of, settings_of

_FILES = Path(__file__).with_name("psychopy_files")


def write_lab(folder: Path, name: str, experiment: Experiment, procedure: Procedure) -> None:
    for file in _FILES.glob("*.py"):
        shutil.copyfile(file, folder / file.name)
    write_file(folder / "experiment.json", json.dumps(settings_of(name, experiment, procedure), indent=1).encode())
    for number, trials in experiment.by_list().items():
        write_file(folder / "draws" / f"{number}.json", json.dumps(list_of(trials, procedure)).encode())
