"""Packs a site as a study that JATOS can import."""

import json
import uuid
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile


def write_jzip(site: Path, file: Path, name: str) -> None:
    """JATOS knows a study by its UUIDs. They follow from `name`, so importing an experiment again replaces it."""

    def uuid_of(part: str) -> str:
        return str(uuid.uuid5(uuid.NAMESPACE_OID, f"{name} {part}"))

    component = {
        "uuid": uuid_of("task"),
        "title": "Task",
        "htmlFilePath": "index.html",
        "reloadable": True,  # otherwise the study would end at the observer's first reload
        "active": True,
    }
    study = {
        "uuid": uuid_of("study"),
        "title": name,
        "dirName": name,
        "groupStudy": False,
        "linearStudy": False,
        "componentList": [component],
        "batchList": [{"uuid": uuid_of("batch"), "title": "Default", "active": True}],
    }
    with ZipFile(file, "w", ZIP_DEFLATED) as archive:
        archive.writestr(f"{name}.jas", json.dumps({"version": "3", "data": study}))
        for path in sorted(site.rglob("*")):
            if path.is_file():
                archive.write(path, f"{name}/{path.relative_to(site).as_posix()}")
