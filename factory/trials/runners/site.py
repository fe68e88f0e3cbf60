"""Puts the jsPsych runner into a trial folder, as a site for any static host."""

import base64
import json
import shutil
import zlib
from pathlib import Path

import numpy as np
from jinja2 import Environment, FileSystemLoader

from factory.store.base import in_threads
from factory.store.folders import write_file
from factory.trials.experiment import Experiment
from factory.trials.pictures import read_pixels
from factory.trials.procedure import Procedure
from factory.trials.runners.jatos import write_jzip
from factory.trials.runners.script import list_of, settings_of

_FILES = Path(__file__).with_name("web")
_SCRIPTS = ("common.js", "session.js", "hosts.js", "saving.js", "stage.js", "pictures.js", "tasks.js", "experiment.js")
_DATAPIPE = "@jspsych-contrib/plugin-pipe"
# The SHA-384 of each package's dist/index.browser.min.js, at the version in package.json.
_HASHES = {
    "jspsych": "PPMNzYQfqrWFhrOxhpwxXmKK+LDH//fBCLsvA/JIRHOfiuOcZ2j8wJhqo87V4R4B",
    "@jspsych/plugin-browser-check": "Gl0MJHqvNsA2o6d5nmuYB+ZkBYb4rJxX2mchuwVS9FkG2umKfV0eVflpWbKMdy/f",
    "@jspsych/plugin-fullscreen": "JQEV9wMXFDbTpp1eYJSU9G7uQeyZcLGabno5ZHQJGytUBG19mTZ+ZBV5dsm7m6Mf",
    "@jspsych/plugin-html-button-response": "tPGtXEC8xEbInWvarnxvJ3fyzeXwRDS0QjGUts+TGQ9I8OCxiqsv9lxTS3mEN6um",
    "@jspsych/plugin-preload": "BiUYHx4tdTYToceth936qf4Wkf+Ho2VZti/5bB5/nDiPRuTaZ37hrxkLsANkHGdp",
    "@jspsych/plugin-virtual-chinrest": "5ydHDiinI8s/5e4XsUa9BFojC1jXRzPLCU8R5eBZ49kHLCLv4+d3cwZiV0npNnSZ",
    _DATAPIPE: "dhGFqyCL/+WoWFRvSjYLTKSUMgOAfg1oesSavEXL3eZmwwq3W/NDP5wpV1imBcUw",
}
_STYLE_HASH = "+gGUkbtw2BJWSroKW2jzIEXGe7KxdycJ0Bo+CqzpIOSBHOYEHHRWETaV+v2mpdWX"


def write_site(folder: Path, name: str, experiment: Experiment, procedure: Procedure) -> None:
    site = folder / procedure.site
    write_file(site / "index.html", _page(name, experiment, procedure).encode())
    for file in (*_SCRIPTS, "experiment.css", "package.json"):
        shutil.copyfile(_FILES / file, site / file)
    for number, trials in experiment.by_list().items():
        _write_script(site, f"draws/{number}", list_of(trials, procedure))
    if experiment.task == "oddity":
        _write_pixels(folder, site)

    if procedure.host == "php":
        script = (_FILES / "save.php").read_text("utf-8").replace("EXPERIMENT_NAME", name)
        write_file(site / "save.php", script.encode())
    if procedure.host == "jatos":
        write_jzip(site, folder / "study.jzip", f"{experiment.task}_{name}")


def _page(name: str, experiment: Experiment, procedure: Procedure) -> str:
    versions = json.loads((_FILES / "package.json").read_bytes())["dependencies"]

    def address(package: str, path: str) -> str:
        if procedure.local_jspsych:
            return f"node_modules/{package}/{path}"
        return f"https://unpkg.com/{package}@{versions[package]}/{path}"

    packages = [package for package in _HASHES if package != _DATAPIPE or procedure.host == "datapipe"]
    template = Environment(loader=FileSystemLoader(_FILES), autoescape=True).get_template("index.html")
    return template.render(
        settings=settings_of(name, experiment, procedure),
        libraries=[(address(package, "dist/index.browser.min.js"), _HASHES[package]) for package in packages],
        style=(address("jspsych", "css/jspsych.css"), _STYLE_HASH),
        scripts=_SCRIPTS,
    )


def _write_script(site: Path, path: str, content: object) -> None:
    """Data go into scripts, because a page that is opened from disk may read no other kind of file."""
    write_file(site / f"{path}.js", f"deliver({json.dumps(content, separators=(',', ':'))});\n".encode())


def _write_pixels(folder: Path, site: Path) -> None:
    """The page cuts and fades its own patches, as the patches of all observers would be many times as large.

    It needs the pixels for that. Browsers withhold those of an image on disk, and some add noise to them for privacy.
    """

    def write(image: Path) -> None:
        levels = (read_pixels(folder, f"images/{image.name}") // 257).astype(np.uint8)
        differences = np.diff(levels.ravel(), prepend=np.uint8(0))  # these compress better; they wrap around at 256
        packed = base64.b64encode(zlib.compress(differences.tobytes())).decode()
        _write_script(site, f"images/{image.name}", {"shape": levels.shape, "differences": packed})

    list(in_threads(write, sorted((folder / "images").iterdir())))
