"""`factory check`: whether this machine's device computes each model rightly, and how fast."""

import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from safetensors.torch import load

from factory.errors import BadInput, Stopped, SynthesisFailed, unknown
from factory.execution.worker.messages import LARGEST_BATCH
from factory.inputs.pictures.files import decode
from factory.inputs.pictures.preparation import prepare
from factory.inputs.pictures.samples import sample_path
from factory.inputs.study.model_files import FoundFiles, converted, locate
from factory.synthesis import engine
from factory.synthesis.api import Context, Model
from factory.synthesis.devices import comparison as device_check
from factory.synthesis.devices.backend import Backend, cpu_threads, is_out_of_memory, open_backend
from factory.synthesis.devices.kinds import AUTO, Tuning
from factory.synthesis.registry import MODELS, declaration
from factory.synthesis.settings.base import Setting

_TIMED_SECONDS = 5


class ModelCheck(NamedTuple):
    model: str
    device: str
    precision: str
    loss_error: float  # relative to PyTorch's plain operators on the CPU
    gradient_error: float
    descent_error: float
    passed: bool
    batch_size: int
    per_hour: float | None  # for one worker, without preparing and storing


def check(
    models: Sequence[str] = (),
    device: str = AUTO,
    cuda_graphs: bool = False,
    half_precision: bool = False,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
    **defaults: object,
) -> list[ModelCheck]:
    """Of every built-in model, or those named. As in a manifest, `defaults` go to each that has the parameter."""
    declared = [declaration(name) for name in ([models] if isinstance(models, str) else models)]
    if own := [model.model for model in declared if model.runs_users_code]:
        raise BadInput(f"{own[0]} has no model of its own; a run checks it on each GPU before its first batch")
    known = sorted({name for model in MODELS.values() for name in model.parameters()})
    if strange := [unknown("parameter", name, known) for name in defaults if name not in known]:
        raise BadInput(*strange)
    settings = [
        model.read({name: value for name, value in defaults.items() if name in model.parameters()})
        for model in declared or [model for model in MODELS.values() if not model.runs_users_code]
    ]
    backend, results = open_backend(device, Tuning(cuda_graphs, half_precision)), []
    found = [locate(setting.files()) for setting in settings]
    with cpu_threads(1):
        for setting, files in zip(settings, found, strict=True):
            try:
                results.append(_check(setting, backend, files))
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
                raise SynthesisFailed(
                    f"{setting.model} ran out of memory, even alone; end whatever else uses this device"
                ) from None
            on_progress(len(results), len(settings))
    return results


def _check(setting: Setting, backend: Backend, files: FoundFiles) -> ModelCheck:
    if not (frame := setting.size):
        raise BadInput("there is no source whose size could be kept; give a `size`")
    context = Context(backend, load(converted(files)) if files else {})
    found, model = device_check.compare(setting, frame, context), engine.build_model(setting, frame, context)
    count, per_hour = min(LARGEST_BATCH, backend.batch_limit(setting.memory(frame), 1)), None
    while found.is_small and per_hour is None:
        try:
            per_hour = 3600 * count / _batch_seconds(model, count)
        except RuntimeError as error:
            if count == 1 or not is_out_of_memory(error):
                raise
            count //= 2
    how = backend.describe(model.has_convolutions, model.takes_half_precision)
    return ModelCheck(setting.model, how["device"], how["precision"], *found, found.is_small, count, per_hour)


def _batch_seconds(model: Model[Any], count: int) -> float:
    """A long one is broken off, and its end is worked out from its pace."""
    picture = decode(sample_path("gravel" if model.setting.kind == "texture" else "coffee").read_bytes())
    source = engine.PreparedSource(prepare(picture, model.setting.preparation()), picture.digest())
    marks: list[tuple[float, float]] = []

    def progress(share: float) -> None:
        marks.append((time.perf_counter(), share))
        if marks[-1][0] - marks[0][0] > _TIMED_SECONDS and share > marks[0][1]:
            raise Stopped

    began = time.perf_counter()
    try:
        results = engine.make(model, [(source, seed) for seed in range(count)], progress)
    except Stopped:
        (first, first_share), (last, last_share) = marks[0], marks[-1]
        return last - began + (1 - last_share) * (last - first) / (last_share - first_share)
    for result in results:
        if isinstance(result, SynthesisFailed):
            raise result
    return time.perf_counter() - began
