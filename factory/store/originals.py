"""The prepared originals. Each is named by its hash, and is kept twice, as a later release may prepare differently."""

from factory.store.base import Store, in_threads
from factory.store.schema import SPARE, is_image_key, original_key


def copies(key: str) -> tuple[str, str]:
    return key, SPARE + key


def whole_copy(store: Store, key: str) -> bytes | None:
    """Of that very key, which may be a spare's."""
    try:
        png = store.get(key)
    except FileNotFoundError:
        return None
    return png if original_key(png) == key.removeprefix(SPARE) else None


def keep(store: Store, png: bytes) -> str:
    """Writes whichever copy is not whole, and returns the key."""
    for key in copies(original_key(png)):
        if whole_copy(store, key) is None:
            store.put(key, png)
    return original_key(png)


def copy_to_spare(store: Store) -> None:
    def copy(key: str) -> None:
        if png := whole_copy(store, key):
            store.put(SPARE + key, png)

    list(in_threads(copy, (entry.key for entry in store.entries("originals") if is_image_key(entry.key))))
