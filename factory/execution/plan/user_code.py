"""Tries a lab's own model before any work, and notices if it is no longer the one that made the earlier stimuli.

PyTorch takes seconds to load, so it is imported only where a study has such a model.
"""

import time
from typing import TYPE_CHECKING

from factory.errors import Problems
from factory.inputs.study.building import Study, within_study
from factory.inputs.study.model_files import converted
from factory.inputs.study.variants import Variant
from factory.store.sql.database import Database
from factory.synthesis.settings.parameters import Size

if TYPE_CHECKING:
    from factory.synthesis.api import Context

_OPTIMIZER_SECONDS_PER_SAMPLE = 4e-8  # in each step


def read_stored_fingerprints(database: Database, study: Study) -> dict[str, str]:
    """Returns, by variant, the fingerprint of the lab's model that the output's stimuli were made with."""
    if not any(variant.setting.runs_users_code for variant in study.variants):
        return {}
    rows = within_study("made", "v.variant, module_fingerprint")
    query = f"SELECT variant, min(module_fingerprint) FROM ({rows}) WHERE module_fingerprint IS NOT NULL GROUP BY ALL"
    return dict(database.execute(query).fetchall())


def check_models(study: Study, stored_fingerprints: dict[str, str]) -> dict[str, str]:
    """Runs the code of each lab's model, and returns by variant the fingerprints that new rows get."""
    problems = Problems()
    fingerprints = {}
    for index, variant in enumerate(study.variants):
        if variant.setting.runs_users_code and not variant.is_outdated:
            with problems.collect(f"models: {variant.name}"):
                frame = study.frame(index, 0)
                fingerprints[variant.name] = _confirmed_fingerprint(
                    variant, frame, stored_fingerprints.get(variant.name)
                )
    problems.raise_any()
    return fingerprints


def _confirmed_fingerprint(variant: Variant, frame: Size, stored: str | None) -> str:
    """The model must respond as it did for the stored stimuli or, if there are none, alike when it is built twice."""
    from factory.synthesis import fingerprint
    from factory.synthesis.engine import build_model

    context = _cpu_context(variant)
    if stored:
        fingerprint.confirm(variant.setting, context, stored)
        return stored
    first = fingerprint.take(build_model(variant.setting, frame, context))
    complaint = "is not deterministic: it was built twice, and differs; seed its generators"
    fingerprint.confirm(variant.setting, context, first, complaint)
    return first


def estimate_seconds(variant: Variant, frame: Size) -> float:
    """Estimates one stimulus's seconds on one core. Nothing is known of a lab's model, so one step is timed."""
    import torch

    from factory.synthesis.devices.backend import cpu_threads
    from factory.synthesis.engine import build_model

    with cpu_threads(1):
        model = build_model(variant.setting, frame, _cpu_context(variant))
        image = torch.rand(1, variant.setting.channels, *frame, generator=torch.Generator().manual_seed(0))
        targets = model.analyze(image.flip(3))
        began = time.perf_counter()
        torch.autograd.grad(model.loss(image.requires_grad_(), targets), image)
    step_seconds = time.perf_counter() - began + _OPTIMIZER_SECONDS_PER_SAMPLE * image.numel()
    return step_seconds * variant.setting.named_values()["iterations"]


def _cpu_context(variant: Variant) -> Context:
    from safetensors.torch import load

    from factory.synthesis.api import Context
    from factory.synthesis.devices.backend import Backend

    weights = load(converted(variant.files)) if variant.files else {}
    return Context(Backend(), weights)
