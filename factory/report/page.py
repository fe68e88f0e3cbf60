"""Writes the page and its pictures."""

import hashlib
import math
from pathlib import Path, PurePosixPath
from typing import Any

from jinja2 import Environment, PackageLoader

from factory.catalog.view import CatalogView, open_view
from factory.errors import BadInput, Damaged
from factory.inputs.images import decode_png, encode_png
from factory.report.contents import SHEET_STIMULI, gather
from factory.report.set_view import SetView
from factory.sets.reading import set_folder
from factory.store.base import in_threads
from factory.store.folders import Location, new_folder, write_file


def report(target: Location, to: Location, where: str | None = None) -> Path:
    """`target` may also be a picked set. Returns the path of index.html. An earlier report there is replaced."""
    view: CatalogView | SetView = SetView(picked) if (picked := set_folder(target)) else open_view(target)
    location = str(view.folder.absolute()) if isinstance(view, SetView) else view.store.location
    with new_folder(to, "report", replace=True) as folder:
        contents = view.read(lambda database: gather(database, where))
        hashes = {row["original"]: None for row in contents.rows} | {
            r["image"]: r["image_sha256"] for r in contents.rows
        }
        paths = {key: f"pictures/{_digest(key)}.png" for key in hashes}

        def copy(key: str) -> str | None:
            try:
                write_file(folder / paths[key], encode_png(decode_png(view.png(key, hashes[key])), 8))
            except (Damaged, BadInput) as error:
                return str(error) if isinstance(error, Damaged) else f"{key} {error}"
            return None

        damaged = list(filter(None, in_threads(copy, hashes)))
        for row in contents.rows:
            row |= {"pictures": [paths[row["image"]], paths[row["original"]]]}
        # The page may be sent to others, so it says nothing of where the output lies.
        about = {"name": PurePosixPath(location.replace("\\", "/")).name, "key": _digest(location), "where": where}
        data = _finite(vars(contents) | about | {"damaged": damaged, "most_tiles": SHEET_STIMULI})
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
