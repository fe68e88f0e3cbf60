"""Identifies each source by its content, and checks it before any synthesis. A file that is unchanged is not read."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from factory.cache import cached, writable_folder
from factory.errors import BadInput, Problems
from factory.inputs.manifest.source_files import SourceFile
from factory.machine import allotted_cores
from factory.store.sql.database import Row
from factory.store.storage.base import in_threads
from factory.store.storage.local import write_atomically
from factory.synthesis.settings.base import Setting
from factory.synthesis.settings.parameters import Size

OnCheck = Callable[[int, int], None]  # receives how many files have been read, and how many must be

_MAX_THREADS = 8


@dataclass(frozen=True)
class Source:
    file: SourceFile
    sha256: str
    size: Size | None = None  # unknown until the file has been decoded
    checks: frozenset[str] = frozenset()  # the names of the checks that it has passed
    doubt: str | None = None  # about its cut-out, if it has been checked as an object
    problems: tuple[str, ...] = ()  # they matter only if the source has stimuli left to make

    @property
    def identity(self) -> dict[str, str]:
        """The catalog's columns that define this source."""
        return {"source": self.file.name, "source_sha256": self.sha256}

    def read(self) -> bytes:
        data = self.file.read()
        if hashlib.sha256(data).hexdigest() != self.sha256:
            raise BadInput("has changed since the run began; run again to use the new version")
        return data

    def record(self) -> Row:
        """Returns this source's row in the log `inputs`."""
        return {
            "name": self.file.name,
            "stamp": self.file.entry.stamp,
            "sha256": self.sha256,
            "height": self.size.height if self.size else None,
            "width": self.size.width if self.size else None,
            "checks": json.dumps(sorted(self.checks)),
            "doubt": self.doubt,
        }


class SourceInspector:
    """Turns files into sources that have been checked for some settings. With no settings, nothing is decoded."""

    def __init__(self, manifest_path: Path, records: Sequence[Row], settings: Iterable[Setting]) -> None:
        """`records` are the output's log `inputs`, in which earlier runs noted what they had learned of each file."""
        self._records = records
        self._settings_by_check = {_name_of_check(setting): setting for setting in settings}
        manifest_hash = hashlib.sha256(bytes(manifest_path.absolute())).hexdigest()
        self._cache_name = f"sources/{manifest_hash[:32]}.json"

    def inspect(self, files: Sequence[SourceFile], problems: Problems, on_check: OnCheck) -> list[Source]:
        """Returns the sources in the order of the files. A file that cannot be read goes to `problems` instead."""
        known = _KnownSources(self._records)
        sources = self._already_checked(files, known)
        if len(sources) < len(files):
            # `plan` writes nothing into the output, so what it learns is in this machine's cache.
            with suppress(OSError, ValueError):
                known = _KnownSources([*self._records, *json.loads(cached(self._cache_name).read_bytes())])
                sources = self._already_checked(files, known)

        def read_and_check(file: SourceFile) -> Source | None:
            with problems.collect(file.name):
                return self._read_and_check(file, known)
            return None

        unread = [file for file in files if file.name not in sources]
        if unread:
            n_threads = min(_MAX_THREADS, allotted_cores() + 1)
            for n_read, source in enumerate(in_threads(read_and_check, unread, n_threads), 1):
                if source:
                    sources[source.file.name] = source
                on_check(n_read, len(unread))
            self._write_cache(sources.values())
        return [sources[file.name] for file in files if file.name in sources]

    def _already_checked(self, files: Sequence[SourceFile], known: _KnownSources) -> dict[str, Source]:
        sources = {}
        for file in files:
            source = known.if_unchanged(file)
            if source and source.checks.issuperset(self._settings_by_check):
                sources[file.name] = source
        return sources

    def _read_and_check(self, file: SourceFile, known: _KnownSources) -> Source:
        data = file.read()
        source = known.with_content(file, hashlib.sha256(data).hexdigest())
        new_settings = [setting for name, setting in self._settings_by_check.items() if name not in source.checks]
        if not new_settings:
            return source

        # These load NumPy and libvips, which a command that finds every source checked can do without.
        from factory.inputs.pictures import files, preparation

        try:
            for white in {setting.white for setting in new_settings}:
                settings = [setting for setting in new_settings if setting.white == white]
                picture = files.decode(data, white)
                preparation.check(picture, [setting.preparation() for setting in settings])
                if any(setting.prepare == "object" for setting in settings):
                    source = replace(source, doubt=preparation.doubt(picture))
        except BadInput as error:
            return replace(source, problems=tuple(f"{file.name}: {problem}" for problem in error.problems))
        return replace(source, size=picture.size, checks=source.checks.union(self._settings_by_check))

    def _write_cache(self, sources: Iterable[Source]) -> None:
        records = [source.record() for source in sources]
        with suppress(OSError):  # the cache would only have saved time
            write_atomically(writable_folder() / self._cache_name, json.dumps(records).encode())


def _name_of_check(setting: Setting) -> str:
    """Settings with the same name here accept the same pictures. Outputs store these names."""
    name = f"{setting.prepare} {setting.size} white={setting.white} revision={setting.revision}"
    return f"{name} color" if setting.color else name


class _Findings(NamedTuple):
    """What all the records of one content say together."""

    size: Size | None
    checks: frozenset[str]
    doubt: str | None

    @classmethod
    def of(cls, records: Sequence[Row]) -> _Findings:
        sizes = (Size(record["height"], record["width"]) for record in records if record["height"])
        checks = set[str]()
        for names_as_json in {record["checks"] for record in records}:
            checks.update(json.loads(names_as_json))
        # Checks only add up, so the record with the most is the latest.
        latest = max(records, key=lambda record: len(record["checks"]))
        return cls(next(sizes, None), frozenset(checks), latest.get("doubt"))


class _KnownSources:
    """Looks up what records say about a file."""

    def __init__(self, records: Sequence[Row]) -> None:
        self._hash_by_stamp = {(record["name"], record["stamp"]): record["sha256"] for record in records}
        records_by_hash = defaultdict(list)
        for record in records:
            records_by_hash[record["sha256"]].append(record)
        self._findings = {sha256: _Findings.of(its_records) for sha256, its_records in records_by_hash.items()}

    def if_unchanged(self, file: SourceFile) -> Source | None:
        """Recognizes a file by its name and its stamp, without reading it."""
        if not file.store.stamps_show_edits:
            return None
        sha256 = self._hash_by_stamp.get((file.name, file.entry.stamp))
        return self.with_content(file, sha256) if sha256 else None

    def with_content(self, file: SourceFile, sha256: str) -> Source:
        """Returns the source with all that is known of these bytes, also from files of other names."""
        findings = self._findings.get(sha256)
        if findings is None:
            return Source(file, sha256)
        return Source(file, sha256, findings.size, findings.checks, findings.doubt)
