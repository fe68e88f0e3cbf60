"""Compares a study with its output: what is done, what is left, and what the output has yet to be told."""

import os
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from factory.errors import Problems, path_text
from factory.execution.plan import memory, user_code
from factory.inputs.study import revisions
from factory.inputs.study.building import Study, label_edits, load_study, within_study
from factory.inputs.study.model_files import converted
from factory.inputs.study.sources import OnCheck
from factory.store import tables
from factory.store.database import Database, Row, literal
from factory.store.schema import FAILURES, LABELS, VARIANTS, Log
from factory.synthesis.devices.kinds import may_use_gpu

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from factory.execution.plan.estimates import Estimate


@dataclass(frozen=True)
class Plan:
    study: Study
    done: dict[str, int]  # by variant
    # Parallel arrays: variant_index, source_index and seed, in the order in which to make them.
    jobs: dict[str, NDArray[Any]]
    notes: list[tuple[Log, list[Row]]]
    retracted: dict[str, int]  # by id, the last generation that was taken out
    fingerprints: dict[str, str]  # by variant, of those that run a lab's code
    local_gpus: int = 0  # that can be used

    @property
    def total(self) -> int:
        return self.study.total

    @property
    def left(self) -> int:
        return self.total - sum(self.done.values())

    @cached_property
    def groups(self) -> dict[tuple[int, int], int]:
        """For each index of a variant and of a source, how many stimuli are left."""
        if not self.left:
            return {}
        import numpy as np

        packed = self.jobs["variant_index"].astype(np.int64) << 32 | self.jobs["source_index"]
        pairs, counts = (array.tolist() for array in np.unique(packed, return_counts=True))
        return {divmod(pair, 2**32): count for pair, count in zip(pairs, counts, strict=True)}

    def estimate(self) -> Estimate:
        """The time, disk and memory that what is left will take on this machine."""
        from factory.execution.plan.estimates import estimate

        return estimate(self)

    def enlarged(self) -> list[str]:
        """Sources with fewer pixels than a texture needs, which resizing cannot make up for."""
        sizes = {variant.setting.size for variant in self.study.variants if variant.setting.prepare == "texture"}
        return [
            source.file.name
            for source in self.study.sources
            if source.size and any(size and (source.size[0] < size[0] or source.size[1] < size[1]) for size in sizes)
        ]

    def doubtful(self) -> dict[str, str]:
        """The sources whose cut-outs should be looked at, each with the reason."""
        if not any(variant.setting.prepare == "object" and not variant.is_outdated for variant in self.study.variants):
            return {}
        return {source.file.name: source.doubt for source in self.study.sources if source.doubt}

    def remarks(self) -> list[str]:
        """What the models have to say of their settings. Of sources that keep their size, the smallest counts."""
        sizes = [source.size for source in self.study.sources if source.size]
        smallest = min(sizes, key=lambda size: size.height * size.width, default=None)
        remarks = []
        for variant in self.study.variants:
            if frame := variant.setting.size or smallest:
                remarks += [f"{variant.name}: {remark}" for remark in variant.setting.remarks(frame)]
        return remarks + self._unequal_contrasts()

    def _unequal_contrasts(self) -> list[str]:
        """A texture and its noise are often compared, but only the noise's original makes room by itself."""
        ways = {variant.name: variant.setting.preparation() for variant in self.study.variants}
        lowered = [name for name, how in ways.items() if how.room_for_noise and not how.source_sd]
        kept = [name for name, how in ways.items() if not how.room_for_noise]
        if not (lowered and kept):
            return []
        return [
            f"where Gaussian noise would clip, {lowered[0]} lowers a picture's contrast, and {kept[0]} does not. For "
            "one contrast, use `pick --equate`, or give textures a source_mean and source_sd under `defaults`."
        ]

    def needs_remake(self) -> list[str]:
        """Why a run would mix two revisions of a model, and the way out. Empty if it would not."""
        each, variants = self.total // len(self.done), self.study.variants
        unfinished = {variant.setting.model for variant in variants if self.done[variant.name] < each}
        outdated = [variant for variant in variants if variant.is_outdated]
        changes = [revisions.what_changed(variant) for variant in outdated if variant.setting.model in unfinished]
        if not changes:
            return []
        names = ", ".join(variant.name for variant in outdated[:20]) + " and more" * (len(outdated) > 20)
        return [
            *dict.fromkeys(changes),
            f"the missing stimuli would not be like the others. `factory run --remake` makes all of {names} anew, and "
            "the old rows stay in the output. To finish the study as it is, use the release that began it.",
        ]


def plan(
    manifest: str | os.PathLike[str],
    output: str | os.PathLike[str] | None = None,
    remake: bool = False,
    cluster: bool = False,
    on_check: OnCheck = lambda done, total: None,
    on_remark: Callable[[str], None] = warnings.warn,
) -> Plan:
    """Checks everything, and caches the weights that the remaining work needs. The output is only read.

    With `remake`, stimuli of earlier revisions do not count. For a `cluster`, this machine's memory and GPUs
    do not. `on_remark` hears what should be known before any work, such as that a GPU is unusable.
    """
    manifest_path = Path(path_text(manifest, "the manifest"))
    other_output = path_text(output, "the output") if output else None
    study = load_study(manifest_path, other_output, on_check=on_check)
    result = tables.read(study.store, lambda database: _compare(database, study, remake))
    problems, study = Problems(), result.study
    for source in dict.fromkeys(source for _, source in result.groups):
        problems.add(*study.sources[source].problems)
    problems.raise_any()
    for files in filter(None, {study.variants[variant].files for variant, _ in result.groups}):
        with problems.collect("models"):
            converted(files)
    problems.raise_any()
    if result.left and not cluster:
        if may_use_gpu(device := study.manifest.resources.device):
            from factory.synthesis.devices.backend import gpu_count

            result = replace(result, local_gpus=gpu_count(device, on_remark))
        if not result.local_gpus:
            memory.check(study, result.groups, study.manifest.resources)
    return replace(result, fingerprints=user_code.try_models(study, result.fingerprints))


def _compare(database: Database, study: Study, remake: bool) -> Plan:
    tables.load_failures(database)
    study = revisions.as_stored(database, study, remake)
    database.execute(f"CREATE TABLE done AS {within_study('made', 'variant_index, source_index, seed')}")
    counts = dict(database.execute("SELECT variant_index, count(*) FROM done GROUP BY ALL").fetchall())
    done = {variant.name: counts.get(index, 0) for index, variant in enumerate(study.variants)}
    notes = [(LABELS, label_edits(database)), (VARIANTS, _name_edits(database, study))]
    if not remake:  # until a remake is complete, the old failures show that the old revision was
        notes.append((FAILURES, _closed_failures(database, study)))
    fingerprints = user_code.stored_fingerprints(database, study)
    if sum(counts.values()) == study.total:
        return Plan(study, done, {}, notes, {}, fingerprints)
    retracted = dict(database.execute("SELECT id, generation FROM retractions_log").fetchall())
    return Plan(study, done, _jobs(database, study), notes, retracted, fingerprints)


def _jobs(database: Database, study: Study) -> dict[str, NDArray[Any]]:
    """Costly variants come first, so that the run ends on short jobs. What failed before comes last."""
    key = "variant_index, source_index, seed"
    usual = next((source.size for source in study.sources if source.size), None)
    costs = (
        {"variant_index": index, "cost": one.setting.seconds(frame) if (frame := one.setting.size or usual) else 0}
        for index, one in enumerate(study.variants)
    )
    database.create("costs", {"variant_index": "INTEGER", "cost": "DOUBLE"}, costs)
    return database.execute(f"""
        SELECT {key} FROM (SELECT {key}, cost FROM costs, study_sources, study_seeds) ANTI JOIN done USING ({key})
        LEFT JOIN ({within_study("unmade", "DISTINCT variant_index, source_index, true failed")})
            USING (variant_index, source_index)
        ORDER BY failed NULLS FIRST, cost DESC, {key}""").fetchnumpy()


def _closed_failures(database: Database, study: Study) -> list[Row]:
    """Those of this manifest's earlier runs that it no longer asks for."""
    asked = within_study("unmade", "id")
    rows = database.rows(f"""SELECT * EXCLUDE (error, failed_at) FROM unmade ANTI JOIN ({asked}) USING (id)
                             WHERE manifest = {literal(study.manifest.name)}""")
    return [row | {"failed_at": datetime.now(UTC)} for row in rows]


def _name_edits(database: Database, study: Study) -> list[Row]:
    """A name may pass to another setting only if the first has no stimuli, or is renamed by the same manifest."""
    database.execute("""CREATE TABLE taken AS FROM names SEMI JOIN study_variants USING (variant)
                        ANTI JOIN study_variants USING (model, revision, params)""")
    problems, by_name = Problems(), {variant.name: variant for variant in study.variants}
    if database.has_rows("FROM taken"):
        for row in database.rows("FROM taken SEMI JOIN made USING (model, revision, params)"):
            variant = by_name[row["variant"]]
            is_same_entry = (row["model"] == variant.setting.model and row["revision"] != variant.revision) and (
                not variant.entry.name or variant.at_revision(row["revision"]).recipe["params"] == row["params"]
            )
            if not is_same_entry:
                problems.add(
                    f"models: in this output the name {row['variant']!r} already stands for {row['model']} with "
                    f"{row['params']}; choose another name, which makes nothing anew, or another output"
                )
    problems.raise_any()
    return database.rows("""
        SELECT model, revision, params, v.variant, coalesce(edit + 1, 0) AS edit
        FROM study_variants v LEFT JOIN variants_log l USING (model, revision, params)
        WHERE v.variant IS DISTINCT FROM l.variant""")
