"""Applies the `exclude` of a manifest."""

import glob
import posixpath
import re
from collections import defaultdict
from pathlib import Path

from factory.errors import BadInput, Problems
from factory.inputs.manifest.paths import comparable, compile_pattern, is_sample, resolve
from factory.inputs.manifest.reading import Manifest
from factory.inputs.manifest.source_files import SourceFile


def without_excluded(files: list[SourceFile], manifest: Manifest, problems: Problems) -> list[SourceFile]:
    if not manifest.exclude:
        return files
    index = _FileIndex(files, manifest.folder)
    excluded = set[str]()
    for path in manifest.exclude:
        with problems.collect(f"exclude: {path}"):
            names = index.names_matching(path)
            # After another problem, the file that it means may be one that could not be listed.
            if not names and not problems.found:
                raise BadInput("matches none of the images; check the spelling, or delete it")
            excluded.update(names)
    if files and len(excluded) == len(files):
        problems.add("exclude: leaves no image")
    return [file for file in files if file.name not in excluded]


class _FileIndex:
    """Looks up the names of a manifest's files. An exact name is found without going through all of them."""

    def __init__(self, files: list[SourceFile], folder: Path) -> None:
        self._folder = folder
        self._locations = {file.name: _comparable_location(file.name, folder) for file in files}
        self._names_by_basename = defaultdict(list)
        for name, location in self._locations.items():
            self._names_by_basename[posixpath.basename(location)].append(name)

    def names_matching(self, path: str) -> list[str]:
        """A path is a pattern only if no file has that very name, so `b[1].png` can mean itself."""
        location = _comparable_location(path, self._folder)
        applies_in_every_folder = path != ".." and not re.search(r"[/\\:]", path)
        same_basename = self._names_by_basename.get(posixpath.basename(location), [])
        if applies_in_every_folder:
            exact = same_basename
        else:
            exact = [name for name in same_basename if self._locations[name] == location]
        if exact:
            return exact

        # The manifest's own folder is no pattern, even if it has brackets in its name.
        literal_folder = Path(glob.escape(str(self._folder)))
        if applies_in_every_folder:
            for_files = compile_pattern(f"**/{path}")
            for_folders = compile_pattern(resolve(f"**/{path}/**", literal_folder))
        else:
            pattern = _comparable_location(path, literal_folder)
            for_files = compile_pattern(pattern)
            for_folders = compile_pattern(f"{pattern}/**")
        return [
            name
            for name, location in self._locations.items()
            if for_files.match(location) or for_folders.match(location)
        ]


def _comparable_location(path: str, folder: Path) -> str:
    return comparable(path if is_sample(path) else resolve(path, folder))
