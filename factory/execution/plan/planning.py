"""`factory plan`: checks a study, and compares it with its output to find what is done and what is left."""

import os
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from factory.errors import Problems, path_text
from factory.execution.plan import estimates, memory, remaining, user_code
from factory.execution.plan.log_edits import LogEdits, find_log_edits
from factory.execution.plan.remaining import Group, JobList
from factory.inputs.study import revisions
from factory.inputs.study.building import Study, load_study
from factory.inputs.study.model_files import converted
from factory.inputs.study.sources import OnCheck
from factory.store.records import tables
from factory.store.sql.database import Database
from factory.synthesis.settings.devices import may_use_gpu

_MOST_NAMES_SHOWN = 20


@dataclass(frozen=True)
class Plan:
    study: Study
    done: dict[str, int]  # how many stimuli the output has, by variant
    job_list: JobList | None  # None if nothing is left
    log_edits: LogEdits  # what a run must write to the output before it makes anything
    retracted: dict[str, int]  # by id, the last generation that was taken out of the output
    fingerprints: dict[str, str]  # by variant, for those that run a lab's own code
    local_gpus: int = 0  # how many of this machine's GPUs a run would use

    @property
    def total(self) -> int:
        return self.study.total

    @property
    def left(self) -> int:
        return self.total - sum(self.done.values())

    @cached_property
    def groups(self) -> dict[Group, int]:
        """How many stimuli are left in each group that has any."""
        return self.job_list.group_sizes() if self.job_list else {}

    def estimate(self) -> estimates.Estimate:
        """Estimates the time, disk and memory that the remaining stimuli will take on this machine."""
        return estimates.estimate(self.study, self.groups, self.local_gpus)

    def enlarged(self) -> list[str]:
        """Names the sources that have fewer pixels than a texture needs, which resizing cannot make up for."""
        settings = [variant.setting for variant in self.study.variants]
        sizes = [setting.size for setting in settings if setting.prepare == "texture" and setting.size]
        height = max((size.height for size in sizes), default=0)
        width = max((size.width for size in sizes), default=0)
        return [
            source.file.name
            for source in self.study.sources
            if source.size and (source.size.height < height or source.size.width < width)
        ]

    def doubtful(self) -> dict[str, str]:
        """Names the sources whose cut-outs should be looked at, each with the reason."""
        if not any(variant.setting.prepare == "object" and not variant.is_outdated for variant in self.study.variants):
            return {}
        return {source.file.name: source.doubt for source in self.study.sources if source.doubt}

    def remarks(self) -> list[str]:
        """Collects the models' advice on their settings. Where `size` is not set, the smallest source counts."""
        source_sizes = [source.size for source in self.study.sources if source.size]
        smallest = min(source_sizes, key=lambda size: size.height * size.width, default=None)
        remarks = []
        for variant in self.study.variants:
            frame = variant.setting.size or smallest
            if frame:
                remarks += [f"{variant.name}: {remark}" for remark in variant.setting.remarks(frame)]
        return remarks + _remarks_on_unequal_contrast(self.study)

    def reasons_to_remake(self) -> list[str]:
        """Says why a run would mix two revisions of a model, and gives the way out. It is empty if a run would not."""
        variants = self.study.variants
        per_variant = self.total // len(self.done)
        unfinished_models = {variant.setting.model for variant in variants if self.done[variant.name] < per_variant}
        outdated = [variant for variant in variants if variant.is_outdated]
        changes = [revisions.what_changed(old) for old in outdated if old.setting.model in unfinished_models]
        if not changes:
            return []
        names = ", ".join(variant.name for variant in outdated[:_MOST_NAMES_SHOWN])
        if len(outdated) > _MOST_NAMES_SHOWN:
            names += " and more"
        return [
            *dict.fromkeys(changes),
            f"the missing stimuli would not be like the others. `factory run --remake` makes all of {names} anew, and "
            "the old rows stay in the output. To finish the study as it is, use the release that began it.",
        ]


def _remarks_on_unequal_contrast(study: Study) -> list[str]:
    """A texture is often compared with its noise, but only the noise's original has its contrast lowered to fit."""
    lowering = []
    keeping = []
    for variant in study.variants:
        preparation = variant.setting.preparation()
        if not preparation.room_for_noise:
            keeping.append(variant.name)
        elif not preparation.source_sd:
            lowering.append(variant.name)
    if not lowering or not keeping:
        return []
    return [
        f"where Gaussian noise would clip, {lowering[0]} lowers a picture's contrast, and {keeping[0]} does not. For "
        "one contrast, use `pick --equate`, or give textures a source_mean and source_sd under `defaults`."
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

    With `remake`, stimuli of earlier revisions do not count as done. With `cluster`, the work will be done elsewhere,
    so this machine's memory and GPUs are ignored. `on_remark` receives what should be known before any work starts,
    such as that a GPU is unusable.
    """
    manifest_path = Path(path_text(manifest, "the manifest"))
    other_output = path_text(output, "the output") if output else None
    study = load_study(manifest_path, other_output, on_check=on_check)
    planned = tables.read(study.store, lambda database: _compare_with_output(database, study, remake=remake))
    _refuse_unusable_sources(planned)
    _cache_model_files(planned)

    local_gpus = 0
    if planned.left and not cluster:
        local_gpus = _count_local_gpus(study.manifest.resources.device, on_remark)
        if not local_gpus:
            memory.refuse_if_too_large(planned.study, planned.groups)
    fingerprints = user_code.check_models(planned.study, stored_fingerprints=planned.fingerprints)
    return replace(planned, local_gpus=local_gpus, fingerprints=fingerprints)


def _compare_with_output(database: Database, study: Study, *, remake: bool) -> Plan:
    """Fills in all that the output can tell. The plan's study has its variants at the revisions that are stored."""
    tables.load_failures(database)
    study = revisions.as_stored(database, study, remake)
    done = remaining.count_done(database, study)
    is_finished = sum(done.values()) == study.total
    return Plan(
        study=study,
        done=done,
        log_edits=find_log_edits(database, study, remake=remake),
        fingerprints=user_code.read_stored_fingerprints(database, study),
        retracted={} if is_finished else remaining.retracted_generations(database),
        job_list=None if is_finished else remaining.list_jobs(database, study),
    )


def _refuse_unusable_sources(planned: Plan) -> None:
    """A source's problems matter only if it has stimuli left to make."""
    problems = Problems()
    for index in dict.fromkeys(group.source_index for group in planned.groups):
        problems.add(*planned.study.sources[index].problems)
    problems.raise_any()


def _cache_model_files(planned: Plan) -> None:
    """Downloads, checks and converts the weights and other files of the variants that have stimuli left to make."""
    problems = Problems()
    for files in {planned.study.variants[group.variant_index].files for group in planned.groups}:
        if files:
            with problems.collect("models"):
                converted(files)
    problems.raise_any()


def _count_local_gpus(device: str, on_remark: Callable[[str], None]) -> int:
    if not may_use_gpu(device):
        return 0
    from factory.synthesis.devices.backend import gpu_count  # This loads PyTorch, which takes seconds.

    return gpu_count(device, on_remark)
