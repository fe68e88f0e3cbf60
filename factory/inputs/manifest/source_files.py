"""Finds the files that a path, a folder or a pattern stands for, locally or in S3."""

import os
import posixpath
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from factory.errors import BadInput
from factory.inputs.manifest.paths import (
    S3_SCHEME,
    SAMPLE_PREFIX,
    comparable,
    compile_pattern,
    composed,
    is_picture_name,
    is_relative,
    is_sample,
    resolve,
    with_slashes,
)
from factory.inputs.pictures.samples import sample_path
from factory.store.schema import MARKER, is_image_key
from factory.store.storage.base import Store, StoredFile
from factory.store.storage.opening import is_s3, open_store

MAX_FILE_BYTES = 2**30
_SYSTEM_FOLDERS = ("__MACOSX", "@eaDir")  # macOS's archives and Synology's servers add them, with look-alike files


@dataclass(frozen=True)
class SourceFile:
    name: str  # the catalog's `source`, which enters the id
    store: Store
    entry: StoredFile
    labels: dict[str, str] | None = None  # None if no table lists the file; an empty cell gives an empty text
    label_tables: dict[str, str] = field(default_factory=dict)  # for each label, the name of the table that it is from

    def read(self) -> bytes:
        if self.entry.size > MAX_FILE_BYTES:
            raise BadInput(f"is over the limit of {MAX_FILE_BYTES >> 30} GB for an image file; reduce it first")
        try:
            return self.store.get(self.entry.key)
        except FileNotFoundError:
            raise BadInput("is gone, or is a link that leads nowhere") from None


class FileFinder:
    """Finds files for a manifest that lies in `folder`.

    A *path* is what the manifest says. A *location* is absolute, or starts with s3://. A *key* is a location within a
    store, which here is a whole drive or bucket.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._open_store = cache(open_store)
        self._names_on_disk = cache(_names_on_disk)

    def find_file(self, path: str) -> SourceFile | None:
        """Returns the file or sample of exactly this name, if there is one."""
        if is_sample(path):
            return self.find_sample(path)
        return self.file_at(resolve(path, self.folder), relative_name=is_relative(path))

    def find_sample(self, path: str) -> SourceFile:
        sample = path[len(SAMPLE_PREFIX) :].strip().lower()
        store, key = self._store_and_key(str(sample_path(sample)))
        return SourceFile(SAMPLE_PREFIX + sample, store, store.entry(key))

    def file_at(self, location: str, *, relative_name: bool) -> SourceFile | None:
        """Returns the file, if there is one. With `relative_name`, it is named by its path from the manifest."""
        location = self._spelled_as_on_disk(location)
        store, key = self._store_and_key(location)
        if not _is_file(store, key):
            return None
        return self._source_file(store, store.entry(key), relative_name=relative_name)

    def scan(self, path: str, output: str) -> list[SourceFile]:
        """Returns the pictures in a folder or of a pattern, sorted by name, without any that the factory wrote."""
        store, key = self._store_and_key(self._spelled_as_on_disk(resolve(path, self.folder)))
        folder, pattern = _split_at_first_wildcard(store, key)
        depth = None if "**" in pattern.split("/") else pattern.count("/")
        entries = list(store.entries(folder, depth))

        expression = compile_pattern(pattern)
        output = with_slashes(output)
        own_folders = _own_folders_below(folder, store, entries, output)
        relative_name = is_relative(path)
        files = []
        for entry in entries:
            subpath = entry.key[len(folder) :].strip("/")
            if not is_picture_name(subpath) or _is_hidden(subpath) or not expression.match(comparable(subpath)):
                continue
            # The output may also be the scanned folder itself, or lie above it.
            is_stimulus = is_image_key(_location_of(store, entry).removeprefix(f"{output}/"))
            if not is_stimulus and not entry.key.startswith(own_folders):
                files.append(self._source_file(store, entry, relative_name=relative_name))
        return sorted(files, key=lambda file: file.name)

    def _store_and_key(self, location: str) -> tuple[Store, str]:
        if is_s3(location):
            bucket, _, key = location.removeprefix(S3_SCHEME).partition("/")
            return self._open_store(S3_SCHEME + bucket), key
        drive = Path(location).anchor
        return self._open_store(drive), with_slashes(location[len(drive) :])

    def _spelled_as_on_disk(self, location: str) -> str:
        """Finds a file whose name has its accents stored apart from their letters, as names from macOS have."""
        if location.isascii() or is_s3(location) or Path(location).exists():
            return location
        path = Path(location)
        parent = Path(self._spelled_as_on_disk(str(path.parent)))
        name = self._names_on_disk(parent).get(composed(path.name), path.name)
        return str(parent / name)

    def _source_file(self, store: Store, entry: StoredFile, *, relative_name: bool) -> SourceFile:
        name = _location_of(store, entry)
        if relative_name and not is_s3(name):
            with suppress(ValueError):  # on Windows, no relative path leads to another drive
                name = with_slashes(os.path.relpath(name, self.folder))
        if re.search(r"[\ud800-\udfff]", name):  # Python gives these for the bytes that it cannot decode
            raise BadInput(f"the file name {name!a} is not UTF-8; rename the file")
        return SourceFile(composed(name), store, entry)


def _names_on_disk(folder: Path) -> dict[str, str]:
    """Maps the composed form of each name in a folder to the form in which it is stored."""
    if not folder.is_dir():
        return {}
    return {composed(path.name): path.name for path in folder.iterdir()}


def _is_file(store: Store, key: str) -> bool:
    if is_s3(store.location):
        return key != "" and store.exists(key)
    # On a disk, `store.exists` is also true for a folder.
    return Path(store.location, key).is_file()


def _location_of(store: Store, entry: StoredFile) -> str:
    return posixpath.join(with_slashes(store.location), entry.key)


def _split_at_first_wildcard(store: Store, key: str) -> tuple[str, str]:
    """Returns the folder to list, and the pattern for what lies in it. A folder alone stands for all that is in it."""
    parts = key.split("/")
    for index, part in enumerate(parts):
        # A real folder may have brackets in its name, as in "Study [2]".
        if re.search(r"[*?[]", part) and not Path(store.location, *parts[: index + 1]).is_dir():
            return "/".join(parts[:index]), "/".join(parts[index:])
    return key, "**"


def _own_folders_below(folder: str, store: Store, entries: Sequence[StoredFile], output: str) -> tuple[str, ...]:
    """Returns the keys, with a final slash, of the outputs, sets and reports within a scanned folder."""
    own = {posixpath.dirname(entry.key) for entry in entries if posixpath.basename(entry.key) == MARKER}
    # The manifest's own output may not have its marker yet.
    root = posixpath.join(with_slashes(store.location), "")  # with a final slash
    if output.startswith(root):
        own.add(output.removeprefix(root))
    return tuple(f"{key}/" for key in own if len(key) > len(folder))


def _is_hidden(subpath: str) -> bool:
    return any(part.startswith(".") or part in _SYSTEM_FOLDERS for part in subpath.split("/"))
