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
from factory.synthesis import comparison, engine
from factory.synthesis.api import Context, Model
from factory.synthesis.devices.backend import Backend, cpu_threads, is_out_of_memory, open_backend
from factory.synthesis.registry import MODELS, setting_class
from factory.synthesis.settings.base import Setting
from factory.synthesis.settings.devices import AUTO, Tuning

_TIMED_SECONDS = 5  # After this, a synthesis is broken off, and the rest of its time is extrapolated.


class ModelCheck(NamedTuple):
    model: str
    device: str
    precision: str
    loss_error: float  # The three errors are relative to PyTorch's plain operators on the CPU.
    gradient_error: float
    descent_error: float
    passed: bool
    batch_size: int
    per_hour: float | None  # stimuli of one worker, without preparing and storing; None if the check failed


class _Speed(NamedTuple):
    batch_size: int
    per_hour: float | None


class _ProgressReport(NamedTuple):
    time: float
    share: float


def check(
    models: Sequence[str] = (),
    device: str = AUTO,
    cuda_graphs: bool = False,
    half_precision: bool = False,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
    **defaults: object,
) -> list[ModelCheck]:
    """Checks the named models, or else all that are built in.

    As in a manifest, each of the `defaults` goes to every model that has such a parameter.
    """
    settings = _read_settings([models] if isinstance(models, str) else models, defaults)
    backend = open_backend(device, Tuning(cuda_graphs=cuda_graphs, half_precision=half_precision))
    all_files = [locate(setting.files()) for setting in settings]  # Missing weights are reported before any work.
    results = []
    with cpu_threads(1):
        for setting, files in zip(settings, all_files, strict=True):
            try:
                results.append(_check_model(setting, backend, files))
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
                raise SynthesisFailed(
                    f"{setting.model} ran out of memory, even alone; end whatever else uses this device"
                ) from None
            on_progress(len(results), len(settings))
    return results


def _read_settings(names: Sequence[str], defaults: dict[str, object]) -> list[Setting]:
    if names:
        models = [setting_class(name) for name in names]
    else:
        models = [model for model in MODELS.values() if not model.runs_users_code]
    for model in models:
        if model.runs_users_code:
            raise BadInput(f"{model.model} has no model of its own; a run checks it on each GPU before its first batch")

    known = sorted({name for model in MODELS.values() for name in model.parameters()})
    problems = [unknown("parameter", name, known) for name in defaults if name not in known]
    if problems:
        raise BadInput(*problems)

    settings = []
    for model in models:
        parameters = {name: value for name, value in defaults.items() if name in model.parameters()}
        settings.append(model.read(parameters))
    return settings


def _check_model(setting: Setting, backend: Backend, files: FoundFiles) -> ModelCheck:
    frame = setting.size
    if not frame:
        raise BadInput(f"{setting.model} needs a `size` here, as `check` has no image whose size it could keep")
    context = Context(backend, load(converted(files)) if files else {})
    errors = comparison.compare(setting, frame, context)
    model = engine.build_model(setting, frame, context)
    batch_size = min(LARGEST_BATCH, backend.batch_limit(setting.memory(frame), share=1))
    speed = _measure_speed(model, batch_size) if errors.is_small else _Speed(batch_size, per_hour=None)
    columns = backend.describe(model.has_convolutions, model.takes_half_precision)
    return ModelCheck(
        model=setting.model,
        device=columns["device"],
        precision=columns["precision"],
        loss_error=errors.loss,
        gradient_error=errors.gradient,
        descent_error=errors.descent,
        passed=errors.is_small,
        batch_size=speed.batch_size,
        per_hour=speed.per_hour,
    )


def _measure_speed(model: Model[Any], batch_size: int) -> _Speed:
    """As in a run, the batch is halved until it fits the device's memory."""
    while True:
        try:
            return _Speed(batch_size, per_hour=3600 * batch_size / _time_batch(model, batch_size))
        except RuntimeError as error:
            if batch_size == 1 or not is_out_of_memory(error):
                raise
            batch_size //= 2


def _time_batch(model: Model[Any], batch_size: int) -> float:
    """Returns the seconds for a batch of seeds of a sample picture."""
    sample = "gravel" if model.setting.kind == "texture" else "coffee"
    picture = decode(sample_path(sample).read_bytes())
    source = engine.PreparedSource(prepare(picture, model.setting.preparation()), picture.digest())
    reports: list[_ProgressReport] = []

    def stop_once_timed(share: float) -> None:
        reports.append(_ProgressReport(time.perf_counter(), share))
        if reports[-1].time - reports[0].time > _TIMED_SECONDS and share > reports[0].share:
            raise Stopped

    began = time.perf_counter()
    try:
        results = engine.make(model, [(source, seed) for seed in range(batch_size)], stop_once_timed)
    except Stopped:
        return _extrapolated_end(first=reports[0], last=reports[-1]) - began
    for result in results:
        if isinstance(result, SynthesisFailed):
            raise result
    return time.perf_counter() - began


def _extrapolated_end(first: _ProgressReport, last: _ProgressReport) -> float:
    seconds_for_all = (last.time - first.time) / (last.share - first.share)
    return last.time + (1 - last.share) * seconds_for_all
