"""The prepared originals, each named by its hash.

Each is stored twice, because a later release may prepare its source differently and so could not make it again.
"""

from factory.store.schema import SPARE, is_image_key, original_key
from factory.store.storage.base import Store, in_threads


def keep(store: Store, png: bytes) -> str:
    """Writes whichever of an original's copies is missing or damaged, and returns the original's key."""
    key = original_key(png)
    for copy_key in keys_of_copies(key):
        if read_if_whole(store, copy_key) is None:
            store.put(copy_key, png)
    return key


def keys_of_copies(key: str) -> list[str]:
    return [key, SPARE + key]


def read_if_whole(store: Store, copy_key: str) -> bytes | None:
    """Reads one copy of an original, or returns None if that copy is missing or damaged."""
    try:
        png = store.get(copy_key)
    except FileNotFoundError:
        return None
    return png if original_key(png) == copy_key.removeprefix(SPARE) else None


def write_spares(store: Store) -> None:
    """Gives every whole original its second copy, which format 1 did not have."""

    def write_spare(key: str) -> None:
        if png := read_if_whole(store, key):
            store.put(SPARE + key, png)

    keys = (entry.key for entry in store.entries("originals") if is_image_key(entry.key))
    list(in_threads(write_spare, keys))
