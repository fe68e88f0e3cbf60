"""Names each source by its content, and checks it before any synthesis. A file that has not changed is not read."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from factory.errors import BadInput, Problems
from factory.inputs.scan import SourceFile
from factory.machine import allotted_cores
from factory.store.base import in_threads
from factory.synthesis.parameters import Preparation, Size


@dataclass(frozen=True)
class Source:
    file: SourceFile
    sha256: str
    size: Size | None  # unknown until it has been decoded
    checks: frozenset[str]  # the preparations that it has passed

    @property
    def identity(self) -> dict[str, str]:
        return {"source": self.file.name, "source_sha256": self.sha256}

    def read(self) -> bytes:
        data = self.file.read()
        if hashlib.sha256(data).hexdigest() != self.sha256:
            raise BadInput("has changed since the run began; run again to use the new version")
        return data

    def record(self) -> dict[str, Any]:
        """A row of the `inputs` log."""
        height, width = self.size or (None, None)
        named = {"name": self.file.name, "stamp": self.file.entry.stamp, "sha256": self.sha256}
        return named | {"height": height, "width": width, "checks": json.dumps(sorted(self.checks))}


def inspect(
    files: Sequence[SourceFile],
    records: Sequence[dict[str, Any]],
    preparations: Iterable[Preparation],
    problems: Problems,
) -> list[Source]:
    """`records` are what earlier runs learned. With no preparations, nothing is decoded."""
    hashes = {(record["name"], record["stamp"]): record["sha256"] for record in records}
    by_content = {record["sha256"]: record for record in sorted(records, key=lambda record: len(record["checks"]))}
    needed = {f"{how.method} {how.size}": how for how in preparations}

    def recall(file: SourceFile, sha256: str) -> Source:
        record = by_content.get(sha256)
        if not record or not record["height"]:
            return Source(file, sha256, None, frozenset())
        return Source(file, sha256, Size(record["height"], record["width"]), frozenset(json.loads(record["checks"])))

    def examine(file: SourceFile) -> Source | None:
        with problems.collect(file.name):
            data = file.read()
            source = recall(file, hashlib.sha256(data).hexdigest())
            return source if source.checks >= needed.keys() else _checked(source, data, needed)
        return None

    recalled = (recall(file, hashes.get((file.name, file.entry.stamp), "")) for file in files)
    sources = {one.file.name: one for one in recalled if one.sha256 and one.checks >= needed.keys()}
    fresh = in_threads(examine, [file for file in files if file.name not in sources], min(8, allotted_cores() + 1))
    sources |= {source.file.name: source for source in fresh if source}
    return [sources[file.name] for file in files if file.name in sources]


def _checked(source: Source, data: bytes, needed: dict[str, Preparation]) -> Source:
    from factory.inputs.images import decode
    from factory.inputs.preparation import check

    picture = decode(data)
    check(picture, [how for name, how in needed.items() if name not in source.checks])
    return replace(source, size=picture.size, checks=source.checks.union(needed))
