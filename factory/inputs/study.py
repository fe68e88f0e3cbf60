"""A manifest with everything identified: the sources × variants × seeds that it asks of an output."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from factory.errors import BadInput, Problems
from factory.inputs.manifest import Manifest, read_manifest
from factory.inputs.scan import find_sources
from factory.inputs.sources import Source, inspect
from factory.inputs.variants import Variant, identify_all
from factory.store import catalog
from factory.store.base import Store, open_store
from factory.store.database import Database
from factory.store.schema import INPUTS, LABELS, RECIPE, SOURCE
from factory.synthesis.parameters import Size

MAX_STIMULI = 10_000_000
# A null never equals a null, and models without a network have no weights.
SAME_RECIPE = " AND ".join(f"m.{name} IS NOT DISTINCT FROM v.{name}" for name in RECIPE)


@dataclass(frozen=True)
class Study:
    manifest: Manifest
    store: Store
    sources: list[Source]
    variants: list[Variant]
    new_records: list[dict[str, Any]]  # what the output does not yet know of the input files

    @property
    def total(self) -> int:
        return len(self.sources) * len(self.variants) * len(self.manifest.seeds)

    def frame(self, variant_index: int, source_index: int) -> Size:
        frame = self.variants[variant_index].setting.size or self.sources[source_index].size
        assert frame, "a study that is to run has decoded its sources"
        return frame

    def define(self, database: Database) -> None:
        """Defines the tables `study_sources`, `study_variants` and `study_seeds`."""
        sources = (
            {"source_index": index, **source.identity, "labels": labels_json(source)}
            for index, source in enumerate(self.sources)
        )
        database.create(
            "study_sources", {"source_index": "INTEGER", **SOURCE, "labels": LABELS.columns["labels"]}, sources
        )
        variants = (
            {"variant_index": index, "variant": one.name, **one.recipe} for index, one in enumerate(self.variants)
        )
        database.create("study_variants", {"variant_index": "INTEGER", "variant": "VARCHAR", **RECIPE}, variants)
        seeds = self.manifest.seeds
        if isinstance(seeds, range):
            database.execute(f"CREATE TABLE study_seeds AS SELECT range AS seed FROM range({len(seeds)})")
        else:
            database.create("study_seeds", {"seed": "BIGINT"}, ({"seed": seed} for seed in seeds))


def within_study(view: str, columns: str = "m.*") -> str:
    """SQL for those rows of a view that the study asks for."""
    return f"""SELECT {columns} FROM {view} m JOIN study_sources s USING (source, source_sha256)
               JOIN study_variants v ON {SAME_RECIPE} SEMI JOIN study_seeds USING (seed)"""


def labels_json(source: Source) -> str | None:
    labels = source.file.labels
    return None if labels is None else json.dumps(labels, sort_keys=True, ensure_ascii=False)


def load_study(path: Path, output: str | None = None, to_run: bool = True) -> Study:
    """Reports all problems together. Unless it is `to_run`, no picture is decoded and nothing downloaded."""
    problems = Problems()
    manifest = read_manifest(path, problems, output)
    files = find_sources(manifest, problems)
    if (total := len(files) * len(manifest.entries) * len(manifest.seeds)) > MAX_STIMULI:
        problems.add(f"{path}: asks for {total:,} stimuli, over the limit of {MAX_STIMULI:,}; split the manifest")
        problems.raise_any()

    store, records = None, []
    with problems.collect("output"):
        store = open_store(manifest.output) if manifest.output else None
        if store and catalog.is_output(store):
            records = catalog.rows_of(store, INPUTS)
    hub = {record["name"]: record["sha256"] for record in records if record["stamp"] == "hub"}
    unrecorded = "" if to_run else "unused"  # the output holds nothing from a network that it has no record of
    variants = identify_all(manifest.entries, manifest.folder, problems, lambda network: hub.get(network, unrecorded))

    settings = [entry.setting for entry in manifest.entries] if to_run else []
    sources = inspect(files, records, {setting.preparation() for setting in settings}, problems)
    for setting in {(type(one), one.size_rule()): one for one in settings if one.size is None}.values():
        for source in sources:
            with problems.collect(f"{source.file.name}, with prepare: none"):
                assert source.size
                setting.check_size(source.size)
    problems.raise_any()
    if store is None:
        raise BadInput(f"{path}: output is missing")

    current = [source.record() for source in sources] + [
        dict.fromkeys(INPUTS.columns) | {"name": network, "stamp": "hub", "sha256": sha256, "checks": "[]"}
        for network, sha256 in {
            one.files.network: one.files.encoder.sha256 for one in variants if one.files and not one.files.encoder.path
        }.items()
    ]
    known = {(record["name"], record["stamp"]): record for record in records}
    return Study(manifest, store, sources, variants, [r for r in current if known.get((r["name"], r["stamp"])) != r])
