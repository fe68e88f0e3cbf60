"""Writes the page and its pictures."""

import hashlib
import json
import math
from pathlib import Path, PurePosixPath
from typing import Any

from jinja2 import Environment, PackageLoader

from factory.catalog.view import CatalogView, open_view
from factory.errors import BadInput, Damaged
from factory.inputs.pictures.files import encode_png
from factory.inputs.pictures.masters import decode_for_screen
from factory.report.contents import SHEET_STIMULI, gather
from factory.sets.reading import set_folder
from factory.sets.view import SetView
from factory.store.base import in_threads
from factory.store.folders import Location, new_folder, write_file


def report(target: Location, to: Location, where: str | None = None) -> Path:
    """`target` may also be a picked set. Returns the path of index.html. An earlier report there is replaced."""
    view: CatalogView | SetView = SetView(picked) if (picked := set_folder(target)) else open_view(target)
    location = str(view.folder.absolute()) if isinstance(view, SetView) else view.store.location
    with new_folder(to, "report", replace=True) as folder:
        contents = view.read(lambda database: gather(database, where, isinstance(view, SetView)))
        hashes = {row["original"]: None for row in contents.rows} | {
            r["image"]: r["image_sha256"] for r in contents.rows
        }
        paths = {key: f"pictures/{_digest(key)}.png" for key in hashes}
        # A set's files are already encoded for a screen.
        of_masters = contents.rows if isinstance(view, CatalogView) else []
        linear_rows = [row for row in of_masters if json.loads(row["params"]).get("linear") is True]
        linear = {row[column] for row in linear_rows for column in ("image", "original")}

        def copy(key: str) -> str | None:
            try:
                samples = decode_for_screen(view.png(key, hashes[key]), key in linear)
                write_file(folder / paths[key], encode_png(samples, 8))
            except (Damaged, BadInput) as error:
                return str(error) if isinstance(error, Damaged) else f"{key} {error}"
            return None

        damaged = list(filter(None, in_threads(copy, hashes)))
        for row in contents.rows:
            row |= {"pictures": [paths[row["image"]], paths[row["original"]]]}
        # The page may be sent to others, so it says nothing of where the output lies.
        about = {"name": PurePosixPath(location.replace("\\", "/")).name, "key": _digest(location), "where": where}
        data = _finite(
            vars(contents)
            | about
            | {"is_set": isinstance(view, SetView), "damaged": damaged, "most_tiles": SHEET_STIMULI}
        )
        page = Environment(loader=PackageLoader(__package__), autoescape=True).get_template("report.html")
        (folder / "index.html").write_text(page.render(data=data), encoding="utf-8")
    return Path(to) / "index.html"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:20]


def _finite(value: Any) -> Any:
    """JSON has no NaN, and the page needs no more than six digits."""
    if isinstance(value, float):
        return float(f"{value:.6g}") if math.isfinite(value) else None
    if isinstance(value, dict):
        return {key: _finite(one) for key, one in value.items()}
    return list(map(_finite, value)) if isinstance(value, list) else value
