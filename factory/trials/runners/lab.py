"""Puts the PsychoPy runner into a trial folder."""

import json
import shutil
from pathlib import Path

from factory.store.folders import write_file
from factory.trials.runners.script import Script

_FILES = Path(__file__).with_name("psychopy_files")
_FOR_EVERY_TASK = ("experiment.py", "lab_screen.py", "lab_session.py", "lab_trial.py")


def write_lab(folder: Path, script: Script) -> None:
    for name in (*_FOR_EVERY_TASK, f"lab_{script.procedure.task}.py"):
        shutil.copyfile(_FILES / name, folder / name)
    write_file(folder / "experiment.json", json.dumps(script.settings(), indent=1).encode())
    for number, trial_list in script.lists():
        write_file(folder / "draws" / f"{number}.json", json.dumps(trial_list).encode())
