"""Turns a manifest's `images` into files: names, folders, patterns, tables and samples, locally or in S3."""

import fnmatch
import glob
import os
import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from factory.errors import BadInput, Problems
from factory.inputs.manifest.reading import TABLE_ENDINGS, Manifest, is_picture_name, resolve
from factory.inputs.pictures.samples import sample_path
from factory.inputs.tables import MAX_TABLE_BYTES, TableRow, read_table
from factory.store.base import Store, StoredFile, in_threads
from factory.store.opening import is_s3, open_store
from factory.store.schema import MARKER, is_image_key

MAX_SOURCES = 1_000_000
MAX_FILE_BYTES = 2**30
_TABLES = (*TABLE_ENDINGS, ".txt")


@dataclass(frozen=True)
class SourceFile:
    name: str
    store: Store
    entry: StoredFile
    labels: dict[str, str] | None = field(default=None)  # None where no table lists it; empty for an empty cell
    label_tables: dict[str, str] = field(default_factory=dict)  # the name of the table that each label is from

    def read(self) -> bytes:
        if self.entry.size > MAX_FILE_BYTES:
            raise BadInput(f"is over the limit of {MAX_FILE_BYTES >> 30} GB for an image file; reduce it first")
        try:
            return self.store.get(self.entry.key)
        except FileNotFoundError:
            raise BadInput("is gone, or is a link that leads nowhere") from None


def _nfc(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def _matches(parts: Sequence[str], pattern: Sequence[str]) -> bool:
    """Letter case is ignored everywhere, so that one manifest means the same files on every system."""
    if not pattern or not parts:
        return not pattern and not parts
    if pattern[0] == "**":
        return len(pattern) == 1 or any(_matches(parts[skip:], pattern[1:]) for skip in range(len(parts)))
    return fnmatch.fnmatchcase(_nfc(parts[0]).lower(), pattern[0].lower()) and _matches(parts[1:], pattern[1:])


class _Scanner:
    def __init__(self, folder: Path, output: str, problems: Problems) -> None:
        self.folder, self.output, self.problems = folder, output.replace(os.sep, "/"), problems
        self._store, self._listed = cache(open_store), cache(self._names_in)
        self.tables: list[str] = []  # the names of those that have been read

    def named_file(self, written: str) -> SourceFile | None:
        if written.lower().startswith("sample:"):
            name = written[7:].strip().lower()
            return replace(self._file(str(sample_path(name)), False), name=f"sample:{name}")
        location = self._as_on_disk(resolve(written, self.folder))
        return self._one(location, written) if self._is_file(location) else None

    def files(self, written: str) -> Iterator[SourceFile]:
        file, location = self.named_file(written), self._as_on_disk(resolve(written, self.folder))
        if file:
            yield from self._table(file.name, location, written) if location.lower().endswith(_TABLES) else [file]
            return
        found = [self._named(*pair, _is_relative(written)) for pair in self._scan(location, written)]
        if not found:
            start = "" if is_s3(location) or not _is_relative(written) else f" (paths start from {self.folder})"
            raise BadInput(f"matches no picture{start}; check the spelling")
        yield from sorted(found, key=lambda file: file.name)

    def _split(self, location: str) -> tuple[Store, str]:
        if is_s3(location):
            bucket, _, key = location[5:].partition("/")
            return self._store(f"s3://{bucket}"), key
        anchor = Path(location).anchor
        return self._store(anchor), location[len(anchor) :].replace(os.sep, "/")

    def _is_file(self, location: str) -> bool:
        store, key = self._split(location)
        return bool(key) and store.exists(key) if is_s3(location) else os.path.isfile(location)  # noqa: PTH113

    def _names_in(self, folder: Path) -> dict[str, str]:
        return {_nfc(path.name): path.name for path in folder.iterdir()} if folder.is_dir() else {}

    def _as_on_disk(self, location: str) -> str:
        """macOS stores accents decomposed, and a copy on Linux keeps them so."""
        if location.isascii() or is_s3(location) or os.path.exists(location):  # noqa: PTH110
            return location
        parent, name = Path(self._as_on_disk(str(Path(location).parent))), Path(location).name
        return str(parent / self._listed(parent).get(_nfc(name), name))

    def _one(self, location: str, written: str) -> SourceFile:
        return self._file(location, _is_relative(written))

    def _file(self, location: str, relative: bool) -> SourceFile:
        store, key = self._split(location)
        return self._named(store, store.entry(key), relative)

    def _named(self, store: Store, entry: StoredFile, relative: bool) -> SourceFile:
        name = posixpath.join(store.location.replace(os.sep, "/"), entry.key)
        if relative and not is_s3(name):
            with suppress(ValueError):  # on Windows, no relative path leads to another drive
                name = os.path.relpath(name, self.folder).replace(os.sep, "/")
        if re.search(r"[\ud800-\udfff]", name):
            raise BadInput(f"the file name {name!a} is not UTF-8; rename the file")
        return SourceFile(_nfc(name), store, entry)

    def _scan(self, location: str, written: str) -> Iterator[tuple[Store, StoredFile]]:
        store, key = self._split(location)
        parts = key.split("/")
        # Only what the user wrote can be a pattern; the manifest's own folder may have brackets in its name.
        own = len(posixpath.normpath(written.replace("\\", "/")).replace("../", "").split("/"))
        wild = [
            index
            for index in range(max(0, len(parts) - own), len(parts))
            if re.search(r"[*?[]", parts[index]) and not Path(store.location, *parts[: index + 1]).is_dir()
        ]
        base, pattern = ("/".join(parts[: wild[0]]), parts[wild[0] :]) if wild else (key, ["**"])
        entries = list(store.entries(base, None if "**" in pattern else len(pattern) - 1))
        ours = {posixpath.dirname(entry.key) + "/" for entry in entries if posixpath.basename(entry.key) == MARKER}
        ours.add(
            self._split(self.output)[1] + "/" if self.output.startswith(store.location.replace(os.sep, "/")) else "/"
        )
        inside = tuple(folder for folder in ours if len(folder) > len(base) + 1)
        for entry in entries:
            below = entry.key[len(base) :].strip("/").split("/")
            clutter = any(part.startswith(".") or part in ("__MACOSX", "@eaDir") for part in below)
            wanted = is_picture_name(entry.key) and _matches(below, pattern)
            if wanted and not clutter and not entry.key.startswith(inside) and not self._is_result(store, entry):
                yield store, entry

    def _is_result(self, store: Store, entry: StoredFile) -> bool:
        """For an output that is the scanned folder itself, or lies above it."""
        location = posixpath.join(store.location.replace(os.sep, "/"), entry.key)
        return is_image_key(location.removeprefix(f"{self.output}/"))

    def _table(self, table_name: str, location: str, written: str) -> Iterator[SourceFile]:
        store, key = self._split(location)
        size = min(store.entry(key).size, MAX_TABLE_BYTES + 1)
        rows = read_table(store.get_range(key, 0, size) if size else b"", ["path"])
        if not rows:
            raise BadInput("lists no pictures")
        self.tables.append(table_name)
        label_tables = {name: table_name for name in rows[0].cells if name != "path"}

        def find(row: TableRow) -> SourceFile | None:
            with self.problems.collect(f"{written}, line {row.line}"):
                labels = {name: value for name, value in row.cells.items() if name != "path"}
                file = self._listed_file(row.cells["path"], location, written)
                return replace(file, labels=labels, label_tables=label_tables)
            return None

        yield from filter(None, in_threads(find, rows) if is_s3(location) else map(find, rows))

    def _listed_file(self, path: str, table: str, table_written: str) -> SourceFile:
        """A relative path may start from the table's folder or from the manifest's, as long as only one fits."""
        if not path:
            raise BadInput("has no path; fill it in or delete the row")
        if path.lower().startswith("sample:"):
            return next(self.files(path))
        candidates = {resolve(path, self.folder): path}
        if _is_relative(path):
            beside = posixpath.normpath(posixpath.join(table[5:], "..", path.replace("\\", "/")))
            candidates.setdefault(
                f"s3://{beside}" if is_s3(table) else resolve(path, Path(table).parent), table_written
            )
        found = {actual: how for place, how in candidates.items() if self._is_file(actual := self._as_on_disk(place))}
        if len(found) > 1:
            raise BadInput(f"{path!r} is both beside the table and beside the manifest; move the table, or rename one")
        if not found:
            raise BadInput(f"there is no file {path!r} (looked for {' and '.join(candidates)})")
        return self._one(*found.popitem())


def _is_relative(written: str) -> bool:
    return not (is_s3(written) or written.startswith("~") or Path(written.replace("\\", "/")).is_absolute())


def read_file(written: str, folder: Path) -> bytes:
    """One picture, named as in a manifest that lies in `folder`."""
    file = _Scanner(folder, "", Problems()).named_file(written)
    if file is None:
        raise BadInput(f"there is no file {written!r}")
    return file.read()


class Scan(NamedTuple):
    files: list[SourceFile]  # each once, in the manifest's order
    tables: list[str]  # named as the files are


def find_sources(manifest: Manifest, problems: Problems) -> Scan:
    scanner = _Scanner(manifest.folder, manifest.output, problems)
    found: dict[str, SourceFile] = {}
    for written in manifest.images:
        with problems.collect(f"images: {written}"):
            for file in scanner.files(written):
                known = found.setdefault(file.name, file)
                if known.entry.key != file.entry.key:
                    problems.add(
                        f"images: two files are both named {file.name!r}, in different Unicode forms; rename one"
                    )
                if file.labels is not None and known is not file:
                    first, second = ({k: v for k, v in (one.labels or {}).items() if v} for one in (known, file))
                    labels = (known.labels or {}) | file.labels | first
                    if first | second != second | first:
                        problems.add(f"images: {file.name} is listed twice, with different labels; keep one row")
                    found[file.name] = replace(
                        known, labels=labels, label_tables=file.label_tables | known.label_tables
                    )
                if len(found) > MAX_SOURCES:
                    raise BadInput(f"passes the limit of {MAX_SOURCES:,} images in a manifest")
    return Scan(_without(manifest, list(found.values()), problems), scanner.tables)


def _without(manifest: Manifest, files: list[SourceFile], problems: Problems) -> list[SourceFile]:
    """Those that `exclude` does not name. A bare name or pattern applies in every folder."""
    if not manifest.exclude:
        return files

    def parts(name: str) -> list[str]:
        whole = name if name.lower().startswith("sample:") else resolve(name, manifest.folder)
        return _nfc(whole).replace(os.sep, "/").lower().split("/")

    names, excluded = {file.name: parts(file.name) for file in files}, set[str]()
    by_last = defaultdict(list)
    for name, path in names.items():
        by_last[path[-1]].append(name)
    for written in manifest.exclude:
        with problems.collect(f"exclude: {written}"):
            is_bare, whole = not re.search(r"[/\\:]", written), parts(written)
            exact = [name for name in by_last.get(whole[-1], ()) if is_bare or names[name] == whole]
            # Only what the user wrote can be a pattern; the manifest's own folder may have brackets in its name.
            own = len(posixpath.normpath(written.replace("\\", "/")).replace("../", "").split("/"))
            pattern = ["**", whole[-1]] if is_bare else [*map(glob.escape, whole[:-own]), *whole[-own:]]
            inside = [*pattern, "**", "*"] if not is_bare else [*map(glob.escape, whole[:-1]), *pattern, "**", "*"]
            named = exact or [name for name, one in names.items() if _matches(one, pattern) or _matches(one, inside)]
            if not named and not problems.found:
                raise BadInput("matches none of the images; check the spelling, or delete it")
            excluded.update(named)
    if files and len(excluded) == len(files):
        problems.add("exclude: leaves no image")
    return [file for file in files if file.name not in excluded]
