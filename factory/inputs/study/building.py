"""A manifest with everything identified: the sources × variants × seeds that it asks of an output."""

import json
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from factory.errors import BadInput, Damaged, Problems
from factory.inputs.manifest.image_list import find_sources
from factory.inputs.manifest.reading import Manifest, read_manifest
from factory.inputs.study.sources import OnCheck, Source, inspect
from factory.inputs.study.variants import Variant, identify_all
from factory.store import logs, marker, tables
from factory.store.base import Store
from factory.store.database import Database, Row
from factory.store.opening import open_store
from factory.store.schema import INPUTS, RECIPE, SOURCE
from factory.synthesis.registry import stored_setting
from factory.synthesis.settings.parameters import Size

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
    table_names: list[str]  # of the manifest's tables of images

    @property
    def total(self) -> int:
        return len(self.sources) * len(self.variants) * len(self.manifest.seeds)

    def frame(self, variant_index: int, source_index: int) -> Size:
        frame = self.variants[variant_index].setting.size or self.sources[source_index].size
        assert frame, "a study that is to run has decoded its sources"
        return frame

    def define(self, database: Database) -> None:
        """Defines the tables `study_sources`, `study_tables`, `study_variants` and `study_seeds`."""
        sources = (
            {"source_index": index, **source.identity, **_label_patch(source)}
            for index, source in enumerate(self.sources)
        )
        columns = {"source_index": "INTEGER", **SOURCE, "labels": "VARCHAR", "tables": "VARCHAR"}
        database.create("study_sources", columns, sources)
        database.create("study_tables", {"name": "VARCHAR"}, ({"name": name} for name in self.table_names))
        self.define_variants(database)
        seeds = self.manifest.seeds
        if isinstance(seeds, range):
            database.execute(f"CREATE TABLE study_seeds AS SELECT range AS seed FROM range({len(seeds)})")
        else:
            database.create("study_seeds", {"seed": "BIGINT"}, ({"seed": seed} for seed in seeds))

    def define_variants(self, database: Database) -> None:
        variants = (
            {"variant_index": index, "variant": one.name, **one.recipe} for index, one in enumerate(self.variants)
        )
        database.create("study_variants", {"variant_index": "INTEGER", "variant": "VARCHAR", **RECIPE}, variants)


def within_study(view: str, columns: str = "m.*") -> str:
    """SQL for those rows of a view that the study asks for."""
    return f"""SELECT {columns} FROM {view} m JOIN study_sources s USING (source, source_sha256)
               JOIN study_variants v ON {SAME_RECIPE} SEMI JOIN study_seeds USING (seed)"""


# SQL for each source's labels as they are stored, and as they will be once the study's tables are laid over them.
# Whatever came from one of these tables is taken away first, so that it stays only if the table still has it.
STUDY_LABELS = """
    SELECT source, source_sha256, edit,
           coalesce(l.labels, '{}') AS stored,
           coalesce(l.tables, '{}') AS stored_tables,
           map_from_entries([
               (entry.key, NULL::VARCHAR) FOR entry IN map_entries(stored_tables::JSON::MAP(VARCHAR, VARCHAR))
               IF list_contains(table_names, entry.value)
           ]) AS taken_away,
           map_concat(taken_away, s.labels::JSON::MAP(VARCHAR, VARCHAR)) AS patch,
           map_concat(taken_away, s.tables::JSON::MAP(VARCHAR, VARCHAR)) AS tables_patch,
           json_merge_patch(stored, to_json(patch))::VARCHAR AS labels
    FROM study_sources s LEFT JOIN labels l USING (source, source_sha256),
         (SELECT list(name) AS table_names FROM study_tables)"""


def label_edits(database: Database) -> list[Row]:
    """The rows that bring the log of labels up to date with the study's tables."""
    is_changed = "NOT (json_contains(stored, l.labels) AND json_contains(l.labels, stored))"
    if marker.stored_format(database.store) != 1:  # noting only where its labels are from would convert that format
        is_changed += " OR NOT json_contains(stored_tables, json_merge_patch(stored_tables, to_json(tables_patch)))"
    return database.rows(f"""
        SELECT source, source_sha256, coalesce(edit + 1, 0) AS edit,
               array_to_string(list_sort(map_keys(patch)), ' ') AS headings,
               to_json(patch)::VARCHAR AS labels,
               to_json(tables_patch)::VARCHAR AS tables
        FROM ({STUDY_LABELS}) l WHERE {is_changed}""")


def _label_patch(source: Source) -> dict[str, str]:
    """An empty cell takes its label away."""
    labels = source.file.labels or {}
    patch = {name: labels[name] or None for name in sorted(labels)}
    return {"labels": json.dumps(patch, ensure_ascii=False), "tables": json.dumps(source.file.label_tables)}


def _hub_hashes(store: Store) -> dict[str, str]:
    """By the files' names, as the rows have them."""

    def hashes(database: Database) -> dict[str, str]:
        tables.load_failures(database)
        recipes = " UNION ".join(f"SELECT DISTINCT {', '.join(RECIPE)} FROM {view}" for view in ("made", "unmade"))
        found: dict[str, str] = {}
        for row in database.rows(f"FROM ({recipes}) WHERE weights_sha256 IS NOT NULL ORDER BY weights_sha256"):
            with suppress(BadInput):  # of a later release
                files = stored_setting(row["model"], row["params"]).files()
                for file, sha256 in zip(files, row["weights_sha256"].split("+"), strict=False):
                    if file.repository and not file.given:
                        found.setdefault(file.name, sha256)
        return found

    with suppress(Damaged):  # whoever reads the rows next reports it, or repairs it
        return tables.read(store, hashes)
    return {}


def load_study(
    path: Path, output: str | None = None, to_run: bool = True, on_check: OnCheck = lambda done, total: None
) -> Study:
    """Reports all problems together. Unless it is `to_run`, no picture is decoded and nothing downloaded."""
    problems = Problems()
    manifest = read_manifest(path, problems, output)
    files, table_names = find_sources(manifest, problems)
    if (total := len(files) * len(manifest.entries) * len(manifest.seeds)) > MAX_STIMULI:
        problems.add(f"{path}: asks for {total:,} stimuli, over the limit of {MAX_STIMULI:,}; split the manifest")
        problems.raise_any()

    store, records, is_output = None, [], False
    with problems.collect("output"):
        store = open_store(manifest.output) if manifest.output else None
        if store and (is_output := marker.is_output(store)):
            records = logs.rows_of(store, INPUTS)
    hub = {record["name"]: record["sha256"] for record in records if record["stamp"] == "hub"}
    in_rows = cache(lambda: _hub_hashes(store) if store and is_output else {})
    unrecorded = "" if to_run else "unused"  # the output holds nothing from a network that it has no record of
    variants = identify_all(
        manifest.entries,
        manifest.folder,
        problems,
        lambda name: hub.get(name) or in_rows().get(name, unrecorded),
    )

    settings = [entry.setting for entry in manifest.entries] if to_run else []
    sources = inspect(path, files, records, settings, problems, on_check)
    for setting in {(type(one), one.size_rule()): one for one in settings if one.size is None}.values():
        for source in sources:
            with problems.collect(f"{source.file.name}, with prepare: none"):
                if source.size:
                    setting.check_size(source.size)
    if problems.found or not is_output:
        for source in sources:
            problems.add(*source.problems)
    problems.raise_any()
    if store is None:
        raise BadInput(f"{path}: output is missing")

    from_hub = {file.declared.name: file.sha256 for variant in variants for file in variant.files if not file.path}
    current = [source.record() for source in sources] + [
        dict.fromkeys(INPUTS.columns) | {"name": name, "stamp": "hub", "sha256": sha256, "checks": "[]"}
        for name, sha256 in from_hub.items()
    ]
    known = {(record["name"], record["stamp"]): record for record in records}
    new_records = [record for record in current if known.get((record["name"], record["stamp"])) != record]
    return Study(manifest, store, sources, variants, new_records, table_names)
