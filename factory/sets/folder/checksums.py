"""A set's list of its files' hashes, in the format that `sha256sum --check` reads."""

import hashlib
import re
from pathlib import Path

from factory.store.storage.base import in_threads

NAME = "SHA256SUMS"

_HASH_LENGTH = 64
_SEPARATOR = "  "
# The list may come from someone else. It must not make us read a file outside the set.
_PATH_OUTSIDE_FOLDER = re.compile(r"(^|[/\\])\.\.|^[/\\]|:|\0")


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write(folder: Path) -> None:
    """Lists every file that the folder holds by now."""
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    lines = []
    for path, sha256 in zip(paths, in_threads(_sha256, paths), strict=True):
        lines.append(f"{sha256}{_SEPARATOR}{path.relative_to(folder).as_posix()}\n")
    (folder / NAME).write_bytes("".join(lines).encode())


def exists(folder: Path) -> bool:
    return (folder / NAME).is_file()


def read(folder: Path) -> dict[str, str]:
    """Returns each file's hash by its path. A line that is cut short is taken as a path, and so shows up as a fault."""
    hashes = {}
    for line in (folder / NAME).read_text("utf-8", "replace").splitlines():
        if line.strip():
            path = line[_HASH_LENGTH + len(_SEPARATOR) :] or line
            hashes[path] = line[:_HASH_LENGTH]
    return hashes


def faults(folder: Path, hashes: dict[str, str]) -> list[str]:
    """Names each of these files that is missing or has changed."""

    def fault(path: str) -> str | None:
        if _PATH_OUTSIDE_FOLDER.search(path) or not (folder / path).is_file():
            return f"{path} is missing"
        if _sha256(folder / path) != hashes[path]:
            return f"{path} has changed"
        return None

    return [text for text in in_threads(fault, hashes) if text]
