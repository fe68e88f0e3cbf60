"""Puts a runner into a trial folder. It gets no names, labels or right answers; those stay in trials.csv."""

import hashlib
import json
import re
import shutil
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader

from factory.store.database import Row
from factory.store.folders import note_facts
from factory.trials.procedure import Procedure

TEMPLATES = Path(__file__).with_name("templates")
GAP = 2  # other trials between two of one source


def write_runner(folder: Path, task: str, procedure: Procedure, trials: Sequence[Row], background: int) -> None:
    # By this, `factory results` finds the key that belongs to a file of data.
    experiment = "x" + hashlib.sha256(json.dumps([trials, asdict(procedure)]).encode()).hexdigest()[:15]
    note_facts(folder, experiment=experiment)
    sources = {source: number for number, source in enumerate(dict.fromkeys(trial["source"] for trial in trials))}

    def blind(trial: Row) -> Row:
        if task == "naming":
            shown = {name: trial.get(name, "") for name in ("list", "trial", "id", "image_sha256")}
            return shown | {"image": trial["image"].removeprefix(procedure.site)}
        images = [trial[f"image_{position}"].removeprefix(procedure.site) for position in (1, 2, 3)]
        return {"trial": trial["trial"], "group": sources[trial["source"]], "images": images}

    settings = asdict(procedure) | {"task": task, "experiment": experiment, "background": background, "spacing": GAP}
    settings |= {"response_ms": 1200, "pause_ms": 400, "break_every": 72}
    write = _write_jspsych if procedure.runner == "jspsych" else _write_psychopy
    write(folder / procedure.site, settings, list(map(blind, trials)))


def _write_jspsych(site: Path, settings: dict[str, Any], trials: list[Row]) -> None:
    for name in "experiment.js", "experiment.css", "package.json":
        shutil.copyfile(TEMPLATES / name, site / name)
    versions = json.loads((TEMPLATES / "package.json").read_bytes())["dependencies"]
    places = {
        name: f"node_modules/{name}" if settings["local_jspsych"] else f"https://unpkg.com/{name}@{version}"
        for name, version in versions.items()
    }
    page = Environment(loader=FileSystemLoader(TEMPLATES), autoescape=True).get_template("index.html")
    (site / "index.html").write_text(page.render(places=places, settings=settings, trials=trials), encoding="utf-8")


def _write_psychopy(folder: Path, settings: dict[str, Any], trials: list[Row]) -> None:
    """The script's constants get their values. None of them is a user's text."""
    script = (TEMPLATES / f"{settings['task']}.py").read_text("utf-8")

    def filled(constant: re.Match[str]) -> str:
        name = constant[1].lower()
        return f"{constant[1]} = {settings[name]!r}" if name in settings else constant[0]

    (folder / "experiment.py").write_text(re.sub(r"(?m)^([A-Z_]+) = \S+", filled, script), encoding="utf-8")
    (folder / "experiment.json").write_text(json.dumps(trials), encoding="utf-8")
