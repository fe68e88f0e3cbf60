"""The file `stimulus-factory.json`, which says that a folder is an output, and in which format."""

import json
from typing import Any

from factory.errors import BadInput
from factory.store.records import log_files, published
from factory.store.schema import CATALOG, FORMAT, JOURNAL, MARKER
from factory.store.sql.database import Database
from factory.store.storage.base import Store, read_json_object


def write(store: Store) -> None:
    store.put(MARKER, json.dumps({"kind": "output", "format": FORMAT}).encode())


def is_whole(store: Store) -> bool:
    marker = read_json_object(store, MARKER)
    return marker.get("kind") == "output" and _format_in(marker) is not None


def is_output(store: Store) -> bool:
    return stored_format(store) is not None


def stored_format(store: Store) -> int | None:
    """Returns the output's format, or None if nothing was ever run there.

    It refuses a format that is newer than this release, and a folder that another command wrote, such as a set.
    """
    marker = read_json_object(store, MARKER)
    number = _format_in(marker)
    if number is None:  # the marker is missing or damaged
        number = _format_of_catalog(store)
    if number is None:
        number = _format_of_journal(store)

    if number is None and marker.get("kind", "output") != "output":
        raise BadInput(f"{store.location} holds a {marker['kind']}, not the output of a run; name another location")
    if number is not None and number > FORMAT:
        raise BadInput(
            f"{store.location} has format {number}, from a later release; upgrade stimulus-factory. If no later "
            f"release has written there, {MARKER} is damaged: delete it, and run `factory verify --repair`"
        )
    return number


def _format_in(marker: dict[str, Any]) -> int | None:
    number = marker.get("format")
    return number if isinstance(number, int) and number >= 1 else None


def _format_of_catalog(store: Store) -> int | None:
    if not store.exists(CATALOG):
        return None
    with Database(store) as database:
        catalog = published.find(database)
    return catalog.format if catalog else None


def _format_of_journal(store: Store) -> int | None:
    entries = log_files.list_folder(store, JOURNAL.folder)
    if not entries:
        return None
    return 1 if any(log_files.is_of_format_1(entry) for entry in entries) else FORMAT
