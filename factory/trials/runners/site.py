"""Puts the jsPsych runner into a trial folder, as a site for any static host."""

import base64
import json
import shutil
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jinja2 import Environment, FileSystemLoader

from factory.store.folders import write_file
from factory.store.storage.base import in_threads
from factory.trials.pictures import read_pixels
from factory.trials.procedure import runner_folder
from factory.trials.runners.jatos import write_jzip
from factory.trials.runners.script import Script

_FILES = Path(__file__).with_name("web")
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
# The SHA-384 of css/jspsych.css, in the package jspsych.
_STYLE_HASH = "+gGUkbtw2BJWSroKW2jzIEXGe7KxdycJ0Bo+CqzpIOSBHOYEHHRWETaV+v2mpdWX"


class _PackageFile(NamedTuple):
    url: str
    sha384: str


def write_site(folder: Path, script: Script) -> None:
    procedure = script.procedure
    site = folder / runner_folder(procedure)
    write_file(site / "index.html", _page(script).encode())
    for name in (*_own_scripts(procedure.task), "experiment.css", "package.json"):
        shutil.copyfile(_FILES / name, site / name)
    for number, trial_list in script.lists():
        _write_data(site / f"draws/{number}.js", trial_list)
    if script.experiment.task.needs_pixels:
        images = sorted((folder / "images").iterdir())
        list(in_threads(lambda image: _write_pixels(image, site), images))

    if procedure.host == "php":
        php = (_FILES / "save.php").read_text("utf-8").replace("EXPERIMENT_NAME", script.name)
        write_file(site / "save.php", php.encode())
    if procedure.host == "jatos":
        write_jzip(site, folder / "study.jzip", f"{procedure.task}_{script.name}")


def _own_scripts(task: str) -> list[str]:
    """The files in web/ that the page loads, in that order. They share one scope."""
    shared = ["common.js", "session.js", "hosts.js", "saving.js", "stage.js", "trial.js"]
    return [*shared, f"{task}.js", "experiment.js"]


def _page(script: Script) -> str:
    procedure = script.procedure
    versions = json.loads((_FILES / "package.json").read_bytes())["dependencies"]

    def url(package: str, path: str) -> str:
        if procedure.local_jspsych:
            return f"node_modules/{package}/{path}"
        return f"https://unpkg.com/{package}@{versions[package]}/{path}"

    libraries = []
    for package, sha384 in _HASHES.items():
        if package != _DATAPIPE or procedure.host == "datapipe":
            libraries.append(_PackageFile(url(package, "dist/index.browser.min.js"), sha384))

    template = Environment(loader=FileSystemLoader(_FILES), autoescape=True).get_template("index.html")
    return template.render(
        settings=script.settings(),
        libraries=libraries,
        style=_PackageFile(url("jspsych", "css/jspsych.css"), _STYLE_HASH),
        scripts=_own_scripts(procedure.task),
    )


def _write_data(file: Path, content: object) -> None:
    """Wraps JSON in a script, because a page that is opened from disk may read no other kind of file."""
    write_file(file, f"deliver({json.dumps(content, separators=(',', ':'))});\n".encode())


def _write_pixels(image: Path, site: Path) -> None:
    """Writes an image's 8-bit levels as data, from which the page cuts and fades its own patches.

    Browsers withhold the pixels of an image file on disk, and some add noise to them for privacy. Finished patches for
    all observers would be many times as large.
    """
    levels = (read_pixels(image) // 257).astype(np.uint8)
    # The differences between neighbors compress better than the levels do. They wrap around at 256.
    differences = np.diff(levels.ravel(), prepend=np.uint8(0))
    packed = base64.b64encode(zlib.compress(differences.tobytes())).decode()
    _write_data(site / f"images/{image.name}.js", {"shape": levels.shape, "differences": packed})
