"""Tries a lab's own model before any work, and notices if it is no longer the one that made the earlier stimuli."""

import time

from factory.errors import Problems
from factory.inputs.study.building import Study, within_study
from factory.inputs.study.model_files import converted
from factory.inputs.study.variants import Variant
from factory.store.database import Database
from factory.synthesis.settings.parameters import Size

_OPTIMIZER_SECONDS = 4e-8  # for a pixel and a step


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

    from factory.synthesis.api import Context
    from factory.synthesis.devices.backend import Backend
    from factory.synthesis.engine import build_model
    from factory.synthesis.quality import fingerprint

    context = Context(Backend(), load(converted(variant.files)) if variant.files else {})
    if stored:
        fingerprint.confirm(variant.setting, context, stored)
        return stored
    first = fingerprint.take(build_model(variant.setting, frame, context))
    fingerprint.confirm(
        variant.setting, context, first, "is not deterministic: it was built twice, and differs; seed its generators"
    )
    return first


def seconds(variant: Variant, frame: Size) -> float:
    """For one stimulus on one core. Nothing is known of a lab's module, so a step is timed."""
    import torch
    from safetensors.torch import load

    from factory.synthesis.api import Context
    from factory.synthesis.devices.backend import Backend, cpu_threads
    from factory.synthesis.engine import build_model

    with cpu_threads(1):
        model = build_model(variant.setting, frame, Context(Backend(), load(converted(variant.files))))
        image = torch.rand(1, variant.setting.channels, *frame, generator=torch.Generator().manual_seed(0))
        targets, began = model.analyze(image.flip(3)), time.perf_counter()
        torch.autograd.grad(model.loss(image.requires_grad_(), targets), image)
    step = time.perf_counter() - began + _OPTIMIZER_SECONDS * image.numel()
    return step * variant.setting.named_values()["iterations"]
