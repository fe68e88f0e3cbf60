"""Writes a lost original again: from its other copy, or else from its source."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from factory.catalog.view import CatalogView
from factory.errors import BadInput, Damaged
from factory.inputs.manifest.image_list import read_file
from factory.store import originals
from factory.store.database import Database, Row
from factory.store.opening import is_s3
from factory.store.schema import original_key
from factory.synthesis.registry import stored_setting
from factory.synthesis.settings.parameters import Size


def restore_originals(view: CatalogView, keys: list[str]) -> list[str]:
    """Returns what is to be said of those that stay lost. Their stimuli are never touched."""

    def origins(database: Database) -> list[Row]:
        database.create("wanted", {"original": "VARCHAR"}, ({"original": key} for key in keys))
        return database.rows("""SELECT DISTINCT ON (original) original, source, source_sha256, model, params
                                FROM stimuli SEMI JOIN wanted USING (original)""")

    lost = []
    for row in view.read(origins):
        try:
            png = view.png(row["original"])
        except Damaged:
            png = _prepared_again(view, row)
        if original_key(png) == row["original"]:
            originals.keep(view.store, png)
        elif png:
            lost.append(f"{row['original']} is lost, and this release prepares {row['source']} otherwise; restore the "
                        "file from a backup or a picked set of 16 bits, or use `run --remake`")  # fmt: skip
        else:
            lost.append(f"{row['original']} is lost, and its source {row['source']} was not found as it was; "
                        "give the manifest as the target")  # fmt: skip
    return lost


def _sources(view: CatalogView, name: str) -> Iterator[bytes]:
    """An output does not know where its manifest lies. Guessing is safe, as the hash decides."""
    folders = [view.study.manifest.folder] if view.study else [Path.cwd()]
    if not is_s3(view.store.location):
        folders += [Path(view.store.location), *Path(view.store.location).parents]
    for folder in folders:
        with suppress(BadInput):
            yield read_file(name, folder)


def _prepared_again(view: CatalogView, row: Row) -> bytes:
    """Empty where it cannot be done."""
    from factory.inputs.pictures.files import decode, encode_png
    from factory.inputs.pictures.preparation import prepare

    for data in _sources(view, row["source"]):
        if hashlib.sha256(data).hexdigest() == row["source_sha256"]:
            with suppress(BadInput):
                setting = stored_setting(row["model"], row["params"])
                frame = prepare(decode(data, setting.white), setting.preparation())
                return encode_png(frame[:, *setting.crop(Size(*frame.shape[1:]))])
    return b""
