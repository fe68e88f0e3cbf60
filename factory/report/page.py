"""Writes the page and its pictures."""

import hashlib
import math
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from jinja2 import Environment, PackageLoader

from factory.catalog.view import CatalogView, is_linear, open_view
from factory.errors import BadInput, Damaged
from factory.inputs.pictures.files import encode_png
from factory.inputs.pictures.masters import decode_for_screen
from factory.report.contents import MAX_TILES, gather
from factory.sets.folder.reading import set_folder
from factory.sets.folder.view import SetView
from factory.store.folders import Location, new_folder, write_file
from factory.store.sql.database import Row
from factory.store.storage.base import in_threads


def report(target: Location, to: Location, where: str | None = None) -> Path:
    """`target` may also be a picked set. Returns the path of index.html. An earlier report there is replaced."""
    view: CatalogView | SetView
    picked_set = set_folder(target)
    is_set = picked_set is not None
    if picked_set:
        view = SetView(picked_set)
        location = str(picked_set.absolute())
    else:
        view = open_view(target)
        location = view.store.location

    with new_folder(to, "report", replace=True) as folder:
        contents = view.read(lambda database: gather(database, where, is_set=is_set))
        damaged = _copy_pictures(view, contents.rows, folder)
        for row in contents.rows:
            row["pictures"] = [_path_of_copy(row["image"]), _path_of_copy(row["original"])]

        about_the_page = {
            # The page may be sent to others, so it has only the target's name, and a hash of where it lies.
            "name": PurePosixPath(location.replace("\\", "/")).name,
            "key": _digest(location),
            "where": where,
            "is_set": is_set,
            "damaged": damaged,
            "max_tiles": MAX_TILES,
        }
        template = Environment(loader=PackageLoader(__package__), autoescape=True).get_template("report.html")
        page = template.render(data=_fit_for_json(vars(contents) | about_the_page))
        (folder / "index.html").write_text(page, encoding="utf-8")
    return Path(to) / "index.html"


def _copy_pictures(view: CatalogView | SetView, rows: Sequence[Row], folder: Path) -> list[str]:
    """Writes the rows' stimuli and originals in 8 bits, for a screen. Returns a message for each that is damaged."""
    hashes: dict[str, str | None] = dict.fromkeys(row["original"] for row in rows)  # an original's key holds its hash
    hashes |= {row["image"]: row["image_sha256"] for row in rows}

    # Masters that hold light must be encoded for a screen. A set's files are encoded already.
    linear_keys = set()
    if isinstance(view, CatalogView):
        for row in rows:
            if is_linear(row["params"]):
                linear_keys |= {row["image"], row["original"]}

    def copy(key: str) -> str | None:
        try:
            samples = decode_for_screen(view.png(key, hashes[key]), key in linear_keys)
        except Damaged as error:
            return str(error)
        except BadInput as error:
            return f"{key} {error}"
        write_file(folder / _path_of_copy(key), encode_png(samples, 8))
        return None

    return [message for message in in_threads(copy, hashes) if message]


def _path_of_copy(key: str) -> str:
    return f"pictures/{_digest(key)}.png"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:20]


def _fit_for_json(value: object) -> object:
    """Replaces NaN and infinity, which JSON lacks, by None. Rounds other floats to six digits, for a small page."""
    if isinstance(value, float):
        return float(f"{value:.6g}") if math.isfinite(value) else None
    if isinstance(value, dict):
        return {key: _fit_for_json(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_fit_for_json(item) for item in value]
    return value
