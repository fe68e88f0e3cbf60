"""Arguments that may be one thing or several."""

import os
from collections.abc import Sequence
from pathlib import Path

from factory.store.folders import Location


def listed_names(given: str | Sequence[str] | None) -> tuple[str, ...]:
    """Of columns, as a list or with commas."""
    names = given.split(",") if isinstance(given, str) else given or ()
    return tuple(dict.fromkeys(name.strip().lower() for name in names))


def listed_paths(given: Location | Sequence[Location] | None) -> list[Path]:
    return [Path(given)] if isinstance(given, str | os.PathLike) else list(map(Path, given or ()))
