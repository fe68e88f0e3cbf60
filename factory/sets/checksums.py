"""A set's list of its files' hashes, in the format that `sha256sum --check` reads."""

import hashlib
import re
from collections.abc import Iterator
from pathlib import Path

from factory.store.base import in_threads

NAME = "SHA256SUMS"


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write(folder: Path) -> None:
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    lines = (
        f"{sha256}  {path.relative_to(folder).as_posix()}\n"
        for path, sha256 in zip(paths, in_threads(_sha256, paths), strict=True)
    )
    (folder / NAME).write_bytes("".join(lines).encode())


def read(folder: Path) -> dict[str, str]:
    """By path. A line that cannot be read stands for a file that is not there."""
    lines = (folder / NAME).read_text("utf-8", "replace").splitlines()
    return {line[66:] or line: line[:64] for line in lines if line.strip()}


def faults(folder: Path, sums: dict[str, str]) -> Iterator[str]:
    def fault(name: str) -> str | None:
        if re.search(r"(^|[/\\])\.\.|^[/\\]|:|\0", name) or not (folder / name).is_file():
            return f"{name} is missing"
        return None if _sha256(folder / name) == sums[name] else f"{name} has changed"

    return filter(None, in_threads(fault, sums))
