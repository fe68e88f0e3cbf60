"""Where this machine keeps what can be made again: weights, hashes and compiled kernels."""

import os
import tempfile
from pathlib import Path

from platformdirs import user_cache_path

_NAME = "stimulus-factory"


def preferred_folder() -> Path:
    return Path(os.environ.get("FACTORY_CACHE") or user_cache_path(_NAME, appauthor=False)).expanduser()


def can_write(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return False
    return True


def writable_folder() -> Path:
    """In a read-only container, one among the temporary files."""
    if can_write(preferred_folder()):
        return preferred_folder()
    user = os.getuid() if hasattr(os, "getuid") else 0  # on Windows the temporary folder is the user's own
    folder = Path(tempfile.gettempdir()) / f"{_NAME}-{user}"
    folder.mkdir(mode=0o700, exist_ok=True)
    # Compiled code is loaded from it, so it must not be another user's.
    return folder if folder.lstat().st_uid == user else Path(tempfile.mkdtemp(prefix=f"{_NAME}-"))


def cached(name: str) -> Path:
    """Where a file is, or else where to write it. A read-only cache that was filled beforehand still serves."""
    ready = preferred_folder() / name
    return ready if os.path.exists(ready) else writable_folder() / name  # noqa: PTH110 (false where it is forbidden)
