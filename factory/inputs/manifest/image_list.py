"""Turns a manifest's `images` into a list of files, with the labels that its tables give them."""

import posixpath
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from factory.errors import BadInput, Problems
from factory.inputs.manifest.excluding import without_excluded
from factory.inputs.manifest.paths import S3_SCHEME, TABLE_ENDINGS, is_relative, is_sample, resolve
from factory.inputs.manifest.reading import Manifest
from factory.inputs.manifest.source_files import FileFinder, SourceFile
from factory.inputs.table_formats import check_table_size
from factory.inputs.tables import TableRow, read_table
from factory.store.storage.base import in_threads
from factory.store.storage.opening import is_s3

MAX_SOURCES = 1_000_000


class ImageList(NamedTuple):
    files: list[SourceFile]  # each once, in the manifest's order
    table_names: list[str]  # of the tables under `images`, named as the files are


def find_sources(manifest: Manifest, problems: Problems) -> ImageList:
    finder = FileFinder(manifest.folder)
    files_by_name: dict[str, SourceFile] = {}
    table_names = []
    for path in manifest.images:
        with problems.collect(f"images: {path}"):
            file = finder.find_file(path)
            if file is None:
                files = _scan(finder, path, manifest.output)
            elif file.name.lower().endswith((*TABLE_ENDINGS, ".txt")):
                files = _ImageTable(file, path, finder).listed_files(problems)
                table_names.append(file.name)
            else:
                files = [file]
            _add_files(files_by_name, files, problems)
    return ImageList(without_excluded(list(files_by_name.values()), manifest, problems), table_names)


def read_file(path: str, folder: Path) -> bytes:
    """Reads one picture or sample, named as in a manifest that lies in `folder`."""
    file = FileFinder(folder).find_file(path)
    if file is None:
        raise BadInput(f"there is no file {path!r}")
    return file.read()


def _scan(finder: FileFinder, path: str, output: str) -> list[SourceFile]:
    files = finder.scan(path, output)
    if files:
        return files
    if is_relative(path):
        raise BadInput(f"matches no picture (paths start from {finder.folder}); check the spelling")
    raise BadInput("matches no picture; check the spelling")


def _add_files(files_by_name: dict[str, SourceFile], files: list[SourceFile], problems: Problems) -> None:
    """A file that is listed again keeps its position, and gains any new labels."""
    for file in files:
        earlier = files_by_name.get(file.name)
        files_by_name[file.name] = file if earlier is None else _merged(earlier, file, problems)
        if len(files_by_name) > MAX_SOURCES:
            raise BadInput(f"passes the limit of {MAX_SOURCES:,} images in a manifest; split the manifest")


def _merged(earlier: SourceFile, later: SourceFile, problems: Problems) -> SourceFile:
    if earlier.entry.key != later.entry.key:
        problems.add(f"images: two files are both named {later.name!r}, in different Unicode forms; rename one")
    if later.labels is None:
        return earlier
    labels = dict(earlier.labels or {})
    for name, value in later.labels.items():
        if not labels.get(name):
            labels[name] = value
        elif value and value != labels[name]:
            problems.add(f"images: {later.name} is listed twice, with different labels; keep one row")
    return replace(earlier, labels=labels, label_tables=later.label_tables | earlier.label_tables)


class _ImageTable:
    """A table with a column `path`. Its other columns are labels."""

    def __init__(self, file: SourceFile, path: str, finder: FileFinder) -> None:
        self._file = file
        self._path = path  # as the manifest writes it
        self._finder = finder
        self._location = resolve(path, finder.folder)

    def listed_files(self, problems: Problems) -> list[SourceFile]:
        """Returns a labeled file for each row. A row whose file cannot be found goes to `problems`."""
        check_table_size(self._file.entry.size)
        rows = read_table(self._file.read(), ["path"])
        if not rows:
            raise BadInput("lists no pictures; add a row for each under its header")
        label_tables = {name: self._file.name for name in rows[0].cells if name != "path"}

        def labeled_file(row: TableRow) -> SourceFile | None:
            with problems.collect(f"{self._path}, line {row.line}"):
                labels = {name: row.cells[name] for name in label_tables}
                return replace(self._find(row.cells["path"]), labels=labels, label_tables=label_tables)
            return None

        # In S3, each row takes a request.
        files = in_threads(labeled_file, rows) if is_s3(self._location) else map(labeled_file, rows)
        return [file for file in files if file is not None]

    def _find(self, path: str) -> SourceFile:
        """A relative path may start from the manifest's folder or the table's, as long as only one has the file."""
        if not path:
            raise BadInput("has no path; fill it in or delete the row")
        if is_sample(path):
            return self._finder.find_sample(path)

        beside_manifest = resolve(path, self._finder.folder)
        candidates = {beside_manifest: self._finder.file_at(beside_manifest, relative_name=is_relative(path))}
        if is_relative(path):
            beside_table = self._beside_table(path)
            if beside_table not in candidates:
                candidates[beside_table] = self._finder.file_at(beside_table, relative_name=is_relative(self._path))

        files = [file for file in candidates.values() if file is not None]
        if not files:
            raise BadInput(f"there is no file {path!r} (looked for {' and '.join(candidates)})")
        if len(files) > 1 and files[0].entry.key != files[1].entry.key:
            raise BadInput(f"{path!r} is both beside the table and beside the manifest; move the table, or rename one")
        return files[-1]

    def _beside_table(self, path: str) -> str:
        if not is_s3(self._location):
            return resolve(path, Path(self._location).parent)
        table_folder = posixpath.dirname(self._location.removeprefix(S3_SCHEME))
        return S3_SCHEME + posixpath.normpath(posixpath.join(table_folder, path.replace("\\", "/")))
