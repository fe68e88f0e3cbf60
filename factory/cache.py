"""Where this machine keeps what can be made again: weights, hashes and compiled kernels."""

import os
import tempfile
from pathlib import Path

from platformdirs import user_cache_path

_NAME = "stimulus-factory"


def preferred_folder() -> Path:
    """Returns `FACTORY_CACHE`, or else the system's folder for a user's caches. It may be read-only."""
    chosen = os.environ.get("FACTORY_CACHE")
    if chosen:
        return Path(chosen).expanduser()
    return user_cache_path(_NAME, appauthor=False)


def can_write(folder: Path) -> bool:
    """Creates the folder if it is missing, and tries to write a file in it."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return False
    return True


def writable_folder() -> Path:
    """Returns the preferred folder, or where that is read-only, as in some containers, a temporary one."""
    if can_write(preferred_folder()):
        return preferred_folder()
    user_id = os.getuid() if hasattr(os, "getuid") else 0  # on Windows, each user has a temporary folder of their own
    folder = Path(tempfile.gettempdir()) / f"{_NAME}-{user_id}"
    folder.mkdir(mode=0o700, exist_ok=True)
    if folder.lstat().st_uid == user_id:
        return folder
    # Compiled code is loaded from the cache, so a folder that another user has made under this name is not safe.
    return Path(tempfile.mkdtemp(prefix=f"{_NAME}-"))


def cached(name: str) -> Path:
    """Returns where a file of the cache is, or else where to write it. A filled but read-only cache still serves."""
    path = preferred_folder() / name
    # Before Python 3.14, `Path.exists` raises an error in a folder that may not be read.
    if os.path.exists(path):  # noqa: PTH110
        return path
    return writable_folder() / name
