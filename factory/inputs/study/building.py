"""Builds a study: the sources × variants × seeds that a manifest asks of an output."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from factory.errors import BadInput, Problems
from factory.inputs.manifest.image_list import find_sources
from factory.inputs.manifest.reading import Manifest, read_manifest
from factory.inputs.study.hub_hashes import HubHashes, hub_record
from factory.inputs.study.labels import label_patches
from factory.inputs.study.sources import OnCheck, Source, SourceInspector
from factory.inputs.study.variants import Variant, identify_all
from factory.store.records import logs, marker
from factory.store.schema import INPUTS, RECIPE, SOURCE
from factory.store.sql.database import Database, Row
from factory.store.storage.base import Store
from factory.store.storage.opening import open_store
from factory.synthesis.settings.base import Setting
from factory.synthesis.settings.parameters import Size

MAX_STIMULI = 10_000_000


@dataclass(frozen=True)
class Study:
    manifest: Manifest
    store: Store  # the output
    sources: list[Source]
    variants: list[Variant]
    new_records: list[Row]  # what the output's log `inputs` does not yet know of the sources and weights
    table_names: list[str]  # of the manifest's tables of images

    @property
    def total(self) -> int:
        return len(self.sources) * len(self.variants) * len(self.manifest.seeds)

    def frame(self, variant_index: int, source_index: int) -> Size:
        """Returns the size at which a stimulus is synthesized: the variant's `size`, or without one, the source's."""
        frame = self.variants[variant_index].setting.size or self.sources[source_index].size
        assert frame, "a study that is to run has decoded its sources"
        return frame

    def define(self, database: Database) -> None:
        """Creates the tables `study_sources`, `study_tables`, `study_variants` and `study_seeds`."""
        self._define_sources(database)
        database.create("study_tables", {"name": "VARCHAR"}, ({"name": name} for name in self.table_names))
        self.define_variants(database)
        self._define_seeds(database)

    def define_variants(self, database: Database) -> None:
        rows = (
            {"variant_index": index, "variant": variant.name, **variant.recipe}
            for index, variant in enumerate(self.variants)
        )
        database.create("study_variants", {"variant_index": "INTEGER", "variant": "VARCHAR", **RECIPE}, rows)

    def _define_sources(self, database: Database) -> None:
        rows = (
            {"source_index": index, **source.identity, **label_patches(source.file)}
            for index, source in enumerate(self.sources)
        )
        columns = {"source_index": "INTEGER", **SOURCE, "labels": "VARCHAR", "tables": "VARCHAR"}
        database.create("study_sources", columns, rows)

    def _define_seeds(self, database: Database) -> None:
        seeds = self.manifest.seeds
        if isinstance(seeds, range):  # there may be a million, which DuckDB counts faster than it reads them
            database.execute(f"CREATE TABLE study_seeds AS SELECT range AS seed FROM range({len(seeds)})")
        else:
            database.create("study_seeds", {"seed": "BIGINT"}, ({"seed": seed} for seed in seeds))


def within_study(view: str, columns: str = "m.*") -> str:
    """Returns SQL for those rows of a view that the study asks for.

    In `columns`, `m` is the view, `s` is `study_sources` and `v` is `study_variants`.
    """
    # With `=`, the models without a network would never match, as their weights are null.
    same_recipe = " AND ".join(f"m.{name} IS NOT DISTINCT FROM v.{name}" for name in RECIPE)
    return f"""SELECT {columns} FROM {view} m JOIN study_sources s USING (source, source_sha256)
               JOIN study_variants v ON {same_recipe} SEMI JOIN study_seeds USING (seed)"""


class _Output(NamedTuple):
    store: Store | None = None  # None if the manifest names none that can be opened
    exists: bool = False  # whether a run has written there
    records: Sequence[Row] = ()  # its log `inputs`


def load_study(
    path: Path, output: str | None = None, to_run: bool = True, on_check: OnCheck = lambda done, total: None
) -> Study:
    """Reads a manifest and identifies its sources and variants. One `BadInput` reports all problems together.

    `output` overrides the manifest's. Unless the study is `to_run`, no picture is decoded and nothing is downloaded.
    """
    problems = Problems()
    manifest = read_manifest(path, problems, output)
    files, table_names = find_sources(manifest, problems)
    total = len(files) * len(manifest.entries) * len(manifest.seeds)
    if total > MAX_STIMULI:
        problems.add(f"{path}: asks for {total:,} stimuli, over the limit of {MAX_STIMULI:,}; split the manifest")
        problems.raise_any()

    opened = _open_output(manifest, problems)
    variants = _identify_variants(manifest, opened, problems, may_download=to_run)
    settings = [entry.setting for entry in manifest.entries] if to_run else []
    sources = SourceInspector(path, opened.records, settings).inspect(files, problems, on_check)
    _check_sizes_of_unresized(sources, settings, problems)
    # An output may already hold all the stimuli of a source that a newer check refuses. So there, the plan decides.
    if problems.found or not opened.exists:
        for source in sources:
            problems.add(*source.problems)
    problems.raise_any()
    if opened.store is None:
        raise BadInput(f"{path}: output is missing")

    new_records = _new_records(sources, variants, opened.records)
    return Study(manifest, opened.store, sources, variants, new_records, table_names)


def _open_output(manifest: Manifest, problems: Problems) -> _Output:
    if manifest.output:
        with problems.collect("output"):
            store = open_store(manifest.output)
            if not marker.is_output(store):
                return _Output(store)
            return _Output(store, exists=True, records=logs.rows_of(store, INPUTS))
    return _Output()


def _identify_variants(manifest: Manifest, output: _Output, problems: Problems, *, may_download: bool) -> list[Variant]:
    hub_hashes = HubHashes(output.store if output.exists else None, output.records)

    def known_hash(name: str) -> str:
        sha256 = hub_hashes.get(name)
        if sha256:
            return sha256
        # An empty hash leads to a download. But an output has no stimuli from weights whose hash it lacks, so for a
        # study that is only read, any text that matches no row will do.
        return "" if may_download else "unused"

    return identify_all(manifest.entries, manifest.folder, problems, known_hash)


def _check_sizes_of_unresized(sources: Sequence[Source], settings: Sequence[Setting], problems: Problems) -> None:
    """A setting without a `size` takes each source as it is, so the source must have a size that the model allows."""
    # The settings of a sweep mostly share one rule.
    by_rule = {(type(setting), setting.size_rule()): setting for setting in settings if setting.size is None}
    for setting in by_rule.values():
        for source in sources:
            if source.size:
                with problems.collect(f"{source.file.name}, with prepare: none"):
                    setting.check_size(source.size)


def _new_records(sources: Sequence[Source], variants: Sequence[Variant], stored: Sequence[Row]) -> list[Row]:
    hub_files = {}
    for variant in variants:
        for file in variant.files:
            if file.path is None:
                hub_files[file.declared.name] = file.sha256
    records = [source.record() for source in sources]
    records += [hub_record(name, sha256) for name, sha256 in hub_files.items()]
    stored_by_file = {(record["name"], record["stamp"]): record for record in stored}
    return [record for record in records if stored_by_file.get((record["name"], record["stamp"])) != record]
