"""Compares a study with its output: what is done, what is left, and what the output has yet to be told."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from factory.errors import Problems
from factory.inputs import weights
from factory.inputs.study import Study, load_study, within_study
from factory.store import catalog
from factory.store.database import Database, Row
from factory.store.schema import LABELS, VARIANTS, Log

if TYPE_CHECKING:
    from numpy.typing import NDArray


@dataclass(frozen=True)
class Plan:
    study: Study
    done: dict[str, int]  # by variant
    # Parallel arrays: variant_index, source_index, seed and generation, in the order in which to make them.
    jobs: dict[str, "NDArray[Any]"]
    notes: list[tuple[Log, list[Row]]]

    @property
    def total(self) -> int:
        return self.study.total

    @property
    def left(self) -> int:
        return self.total - sum(self.done.values())

    def enlarged(self) -> list[str]:
        """Sources with fewer pixels than a texture needs, which resizing cannot make up for."""
        sizes = {variant.setting.size for variant in self.study.variants if variant.setting.prepare == "texture"}
        return [
            source.file.name
            for source in self.study.sources
            if source.size and any(size and (source.size[0] < size[0] or source.size[1] < size[1]) for size in sizes)
        ]


def plan(manifest: str | os.PathLike[str], output: str | os.PathLike[str] | None = None) -> Plan:
    """Checks everything, and caches the weights that the remaining work needs. The output is only read."""
    study = load_study(Path(manifest), os.fspath(output) if output else None)
    result = catalog.read(study.store, lambda database: _compare(database, study))
    problems, each = Problems(), study.total // len(study.variants)
    for files in {variant.files for variant in study.variants if variant.files and result.done[variant.name] < each}:
        with problems.collect(f"weights of {files.network}"):
            weights.converted_file(files)
    problems.raise_any()
    return result


def _compare(database: Database, study: Study) -> Plan:
    study.define(database)
    database.execute(f"CREATE TABLE done AS {within_study('made', 'variant_index, source_index, seed')}")
    counts = dict(database.execute("SELECT variant_index, count(*) FROM done GROUP BY ALL").fetchall())
    done = {variant.name: counts.get(index, 0) for index, variant in enumerate(study.variants)}
    notes = [(LABELS, _label_edits(database)), (VARIANTS, _name_edits(database))]
    return Plan(study, done, _jobs(database, study) if sum(counts.values()) < study.total else {}, notes)


def _jobs(database: Database, study: Study) -> dict[str, "NDArray[Any]"]:
    """Costly variants come first, so that the run ends on short jobs. What failed before comes last."""
    catalog.load_failures(database)
    key = "variant_index, source_index, seed"
    costs = (
        {"variant_index": index, "cost": variant.setting.seconds(study.frame(index, 0))}
        for index, variant in enumerate(study.variants)
    )
    database.create("costs", {"variant_index": "INTEGER", "cost": "DOUBLE"}, costs)
    retracted = "(SELECT j.* FROM journal_log j SEMI JOIN retractions_log USING (id))"
    return database.execute(f"""
        SELECT {key}, coalesce(generation + 1, 0) AS generation
        FROM (SELECT {key}, cost FROM costs, study_sources, study_seeds) ANTI JOIN done USING ({key})
        LEFT JOIN ({within_study(retracted, f"{key}, generation")}) USING ({key})
        LEFT JOIN ({within_study("unmade", "DISTINCT variant_index, source_index, true failed")})
            USING (variant_index, source_index)
        ORDER BY failed NULLS FIRST, cost DESC, {key}""").fetchnumpy()


def _label_edits(database: Database) -> list[Row]:
    return database.rows("""
        SELECT source, source_sha256, s.labels, coalesce(edit + 1, 0) AS edit
        FROM study_sources s LEFT JOIN labels_log l USING (source, source_sha256)
        WHERE s.labels IS NOT NULL AND s.labels IS DISTINCT FROM l.labels""")


def _name_edits(database: Database) -> list[Row]:
    """A name may pass to another setting only if the first has no stimuli, or is renamed by the same manifest."""
    database.execute("""CREATE TABLE taken AS FROM variants_log SEMI JOIN study_variants USING (variant)
                        ANTI JOIN study_variants USING (model, params)""")
    problems = Problems()
    if database.value("SELECT count(*) FROM taken"):
        for row in database.rows("FROM taken SEMI JOIN made USING (model, params)"):
            problems.add(
                f"models: in this output the name {row['variant']!r} already stands for {row['model']} with "
                f"{row['params']}; choose another name, or another output"
            )
    problems.raise_any()
    return database.rows("""
        SELECT model, params, v.variant, coalesce(edit + 1, 0) AS edit
        FROM study_variants v LEFT JOIN variants_log l USING (model, params)
        WHERE v.variant IS DISTINCT FROM l.variant""")
