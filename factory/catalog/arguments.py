"""Reads the arguments for which a caller may give one value or several."""

import os
from collections.abc import Sequence
from pathlib import Path

from factory.store.folders import Location


def listed_names(names: str | Sequence[str] | None) -> tuple[str, ...]:
    """Returns names of columns in lower case and without repeats. In a single text, commas separate them."""
    if names is None:
        return ()
    if isinstance(names, str):
        names = names.split(",")
    return tuple(dict.fromkeys(name.strip().lower() for name in names))


def listed_paths(paths: Location | Sequence[Location] | None) -> list[Path]:
    if paths is None:
        return []
    if isinstance(paths, str | os.PathLike):
        return [Path(paths)]
    return [Path(path) for path in paths]
