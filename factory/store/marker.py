"""The file that says that a folder is an output, and in which format."""

import json
from typing import Any

from factory.errors import BadInput
from factory.store import files, published
from factory.store.base import Store
from factory.store.schema import FORMAT, JOURNAL, MARKER


def _read(store: Store) -> dict[str, Any]:
    """Empty where it is missing or damaged."""
    try:
        marker = json.loads(store.get(MARKER))
    except FileNotFoundError, ValueError:
        return {}
    return marker if isinstance(marker, dict) else {}


def _format(marker: dict[str, Any]) -> int | None:
    number = marker.get("format")
    return number if isinstance(number, int) and number >= 1 else None


def is_whole(store: Store) -> bool:
    marker = _read(store)
    return marker.get("kind") == "output" and _format(marker) is not None


def stored_format(store: Store) -> int | None:
    """None where nothing was ever run. Without a marker, the records tell. A later format is refused."""
    marker = _read(store)
    found = _format(marker)
    if found is None:
        catalog, journal = published.find(store), files.listed(store, JOURNAL.folder)
        found = catalog.format if catalog else None
        if found is None and journal:
            found = FORMAT if all(files.checksum_of(entry.key) for entry in journal) else 1
    if found is None and marker.get("kind", "output") != "output":
        raise BadInput(f"{store.location} holds a {marker['kind']}, not the output of a run; name another location")
    if found and found > FORMAT:
        raise BadInput(
            f"{store.location} has format {found}, from a later release; upgrade stimulus-factory. If none has written "
            f"there, {MARKER} is damaged: delete it, and run `factory verify --repair`"
        )
    return found


def is_output(store: Store) -> bool:
    return stored_format(store) is not None


def write(store: Store, number: int = FORMAT) -> None:
    store.put(MARKER, json.dumps({"kind": "output", "format": number}).encode())
