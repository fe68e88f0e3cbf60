"""Tries a lab's own model before any work, and notices if it is no longer the one that made the earlier stimuli."""

from factory.errors import Problems
from factory.inputs.model_files import converted
from factory.inputs.study import Study, within_study
from factory.inputs.variants import Variant
from factory.store.database import Database
from factory.synthesis.parameters import Size


def stored_fingerprints(database: Database, study: Study) -> dict[str, str]:
    """By variant."""
    if not any(variant.setting.runs_users_code for variant in study.variants):
        return {}
    rows = within_study("made", "v.variant, module_fingerprint")
    query = f"SELECT variant, min(module_fingerprint) FROM ({rows}) WHERE module_fingerprint IS NOT NULL GROUP BY ALL"
    return dict(database.execute(query).fetchall())


def try_models(study: Study, stored: dict[str, str]) -> dict[str, str]:
    """Returns the fingerprints that new rows get, by variant. This runs the lab's code."""
    problems, fingerprints = Problems(), {}
    for index, variant in enumerate(study.variants):
        if variant.setting.runs_users_code and not variant.is_outdated:
            with problems.collect(f"models: {variant.name}"):
                fingerprints[variant.name] = _try(variant, study.frame(index, 0), stored.get(variant.name))
    problems.raise_any()
    return fingerprints


def _try(variant: Variant, frame: Size, stored: str | None) -> str:
    from safetensors.torch import load

    from factory.synthesis import fingerprint
    from factory.synthesis.api import Context
    from factory.synthesis.backend import Backend
    from factory.synthesis.engine import build_model

    context = Context(Backend(), load(converted(variant.files)) if variant.files else {})
    if stored:
        fingerprint.confirm(variant.setting, context, stored)
        return stored
    first = fingerprint.take(build_model(variant.setting, frame, context))
    fingerprint.confirm(
        variant.setting, context, first, "is not deterministic: it was built twice, and differs; seed its generators"
    )
    return first
