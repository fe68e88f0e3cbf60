"""Writes a lost original again: from its other copy, or else from its source.

Without its original, a stimulus cannot be picked or compared, and format 1 kept only one copy.
"""

import hashlib
from contextlib import suppress
from pathlib import Path

from factory.catalog.view import CatalogView
from factory.errors import BadInput, Damaged
from factory.inputs.manifest.image_list import read_file
from factory.store import originals
from factory.store.schema import original_key
from factory.store.sql.database import Database, Row
from factory.store.storage.opening import is_s3
from factory.synthesis.registry import stored_setting
from factory.synthesis.settings.parameters import Size


def restore_originals(view: CatalogView, keys: list[str]) -> list[str]:
    """Restores the originals with these keys, and returns a message for each that stays lost."""

    def one_stimulus_for_each(database: Database) -> list[Row]:
        database.create("wanted", {"original": "VARCHAR"}, ({"original": key} for key in keys))
        return database.rows("""
            SELECT DISTINCT ON (original) original, source, source_sha256, model, params
            FROM stimuli SEMI JOIN wanted USING (original)""")

    messages = []
    for row in view.read(one_stimulus_for_each):
        png = _read_or_prepare(view, row)
        if png is None:
            messages.append(
                f"{row['original']} is lost, and its source {row['source']} is missing or has changed; "
                "give the manifest as the target"
            )
        elif original_key(png) != row["original"]:
            messages.append(
                f"{row['original']} is lost, and this release prepares {row['source']} differently; restore the "
                "file from a backup or a picked set of 16 bits, or use `run --remake`"
            )
        else:
            originals.keep(view.store, png)
    return messages


def _read_or_prepare(view: CatalogView, row: Row) -> bytes | None:
    with suppress(Damaged):
        return view.png(row["original"])
    source = _find_source(view, row)
    if source is None:
        return None
    with suppress(BadInput):  # this release cannot read the picture or the setting
        return _prepare(source, row)
    return None


def _find_source(view: CatalogView, row: Row) -> bytes | None:
    """Looks in the likely folders, as an output does not know where its manifest lies. The hash confirms a find."""
    folders = [view.study.manifest.folder if view.study else Path.cwd()]
    if not is_s3(view.store.location):
        output = Path(view.store.location)
        folders += [output, *output.parents]
    for folder in folders:
        with suppress(BadInput):
            data = read_file(row["source"], folder)
            if hashlib.sha256(data).hexdigest() == row["source_sha256"]:
                return data
    return None


def _prepare(source: bytes, row: Row) -> bytes:
    from factory.inputs.pictures.files import decode, encode_png
    from factory.inputs.pictures.preparation import prepare

    setting = stored_setting(row["model"], row["params"])
    frame = prepare(decode(source, setting.white), setting.preparation())
    rows, columns = setting.crop(Size(*frame.shape[1:]))
    return encode_png(frame[:, rows, columns])
