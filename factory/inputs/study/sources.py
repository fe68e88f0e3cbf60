"""Names each source by its content, and checks it before any synthesis. A file that has not changed is not read."""

import hashlib
import json
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from factory.cache import cached, writable_folder
from factory.errors import BadInput, Problems
from factory.inputs.manifest.image_list import SourceFile
from factory.machine import allotted_cores
from factory.store.base import in_threads
from factory.store.local import write_atomically
from factory.synthesis.settings.base import Setting
from factory.synthesis.settings.parameters import Size

Record = dict[str, Any]  # a row of the `inputs` log
OnCheck = Callable[[int, int], None]  # receives how many files have been read, and how many must be


@dataclass(frozen=True)
class Source:
    file: SourceFile
    sha256: str
    size: Size | None  # unknown until it has been decoded
    checks: frozenset[str]  # the preparations that it has passed
    doubt: str | None = None  # about its cut-out, if it has been checked as an object
    problems: tuple[str, ...] = ()  # they matter only if it has stimuli left to make

    @property
    def identity(self) -> dict[str, str]:
        return {"source": self.file.name, "source_sha256": self.sha256}

    def read(self) -> bytes:
        data = self.file.read()
        if hashlib.sha256(data).hexdigest() != self.sha256:
            raise BadInput("has changed since the run began; run again to use the new version")
        return data

    def record(self) -> Record:
        height, width = self.size or (None, None)
        named = {"name": self.file.name, "stamp": self.file.entry.stamp, "sha256": self.sha256}
        checked = {"checks": json.dumps(sorted(self.checks)), "doubt": self.doubt}
        return named | {"height": height, "width": width} | checked


def inspect(
    manifest: Path,
    files: Sequence[SourceFile],
    records: Sequence[Record],
    settings: Iterable[Setting],
    problems: Problems,
    on_check: OnCheck,
) -> list[Source]:
    """`records` are what earlier runs learned. With no settings, nothing is decoded."""
    needed = {
        f"{one.prepare} {one.size} white={one.white} revision={one.revision}{' color' * one.color}": one
        for one in settings
    }
    recall = _recaller(records)

    def already_checked() -> dict[str, Source]:
        return {file.name: source for file in files if (source := recall(file)) and source.checks >= needed.keys()}

    sources = already_checked()
    if len(sources) == len(files):
        return list(sources.values())

    # `plan` writes nothing into the output, so this machine remembers the rest.
    memo = f"sources/{hashlib.sha256(bytes(manifest.absolute())).hexdigest()[:32]}.json"
    with suppress(OSError, ValueError):
        recall = _recaller([*records, *json.loads(cached(memo).read_bytes())])

    def examine(file: SourceFile) -> Source | None:
        with problems.collect(file.name):
            data = file.read()
            sha256 = hashlib.sha256(data).hexdigest()
            source = recall(file, sha256) or Source(file, sha256, None, frozenset())
            return source if source.checks >= needed.keys() else _checked(source, data, needed)
        return None

    sources = already_checked()
    unread = [file for file in files if file.name not in sources]
    for done, source in enumerate(in_threads(examine, unread, min(8, allotted_cores() + 1)), 1):
        if source:
            sources[source.file.name] = source
        on_check(done, len(unread))
    if unread:
        with suppress(OSError):  # it would only have saved time
            write_atomically(writable_folder() / memo, json.dumps([one.record() for one in sources.values()]).encode())
    return [sources[file.name] for file in files if file.name in sources]


def _recaller(records: Sequence[Record]) -> Callable[..., Source | None]:
    """Finds a file by its hash if that is given, and else by its stamp."""
    hashes = {(record["name"], record["stamp"]): record["sha256"] for record in records}
    by_content: dict[str, list[Record]] = {}
    for record in records:
        by_content.setdefault(record["sha256"], []).append(record)
    known = {sha256: _learned(some) for sha256, some in by_content.items()}

    def recall(file: SourceFile, sha256: str | None = None) -> Source | None:
        if sha256 is None and file.store.stamps_show_edits:
            sha256 = hashes.get((file.name, file.entry.stamp))
        return Source(file, sha256, *known[sha256]) if sha256 and sha256 in known else None

    return recall


def _learned(records: Sequence[Record]) -> tuple[Size | None, frozenset[str], str | None]:
    """Checks only add up, so the record with the most is the latest."""
    size = next((Size(record["height"], record["width"]) for record in records if record["height"]), None)
    checks = frozenset(check for text in {record["checks"] for record in records} for check in json.loads(text))
    return size, checks, max(records, key=lambda record: len(record["checks"])).get("doubt")


def _checked(source: Source, data: bytes, needed: dict[str, Setting]) -> Source:
    from factory.inputs.pictures.files import decode
    from factory.inputs.pictures.preparation import check, doubt

    new = [setting for name, setting in needed.items() if name not in source.checks]
    try:
        for white in {setting.white for setting in new}:
            picture = decode(data, white)
            check(picture, [setting.preparation() for setting in new if setting.white == white])
            if any(setting.prepare == "object" and setting.white == white for setting in new):
                source = replace(source, doubt=doubt(picture))
    except BadInput as error:
        return replace(source, problems=tuple(f"{source.file.name}: {problem}" for problem in error.problems))
    return replace(source, size=picture.size, checks=source.checks.union(needed))
