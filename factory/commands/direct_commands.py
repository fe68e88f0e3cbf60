"""The commands that synthesize without a manifest: `try` and `check`."""

from typing import TYPE_CHECKING, Annotated

import typer

import factory
from factory.commands.exit_status import ExitStatus
from factory.commands.progress import showing_progress
from factory.commands.terminal import print_records, print_table, say, to_two_digits
from factory.errors import BadInput
from factory.machine import keep_freed_memory

if TYPE_CHECKING:
    from factory.execution.direct.checking import ModelCheck

_SCORES_OF_A_TRY = ["loss_after_matching", "ms_ssim", "synthesis_seconds"]
_ARGUMENTS_OF_TRY_OUT = ("image", "model", "to", "on_progress")  # no parameter can have one of these names


def try_out(
    image: Annotated[str, typer.Argument(metavar="IMAGE", help="An image file, or a sample such as sample:gravel.")],
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A model, or several with commas between them.")],
    to: Annotated[str, typer.Option(metavar="FILE.png", help="Where to save the sheet of pictures.")],
    parameters: Annotated[
        list[str] | None,
        typer.Argument(metavar="NAME=VALUE,VALUE", help="Parameters to set or sweep, as in size=192 seed=0,1."),
    ] = None,
) -> None:
    """Try a few settings on one picture, without a manifest.

    The results are drawn beside the original, with the pixels that a run would store.
    """
    keep_freed_memory()
    sweeps = _read_sweeps(parameters or [])
    device = sweeps.pop("device", ["auto"])[0]
    with showing_progress() as show:
        sheet = factory.try_out(image, model.split(","), to, on_progress=show, device=device, **sweeps)

    rows = []
    failures = []
    for label, result in sheet.results.items():
        if isinstance(result, Exception):
            failures.append(f"{label} failed: {result}")
        else:
            rows.append([label, *(to_two_digits(result.scores[name]) for name in _SCORES_OF_A_TRY)])
    print_table(["variant", *_SCORES_OF_A_TRY], rows)
    for failure in failures:
        say(failure)
    say(f"Wrote {to}")
    if failures:
        raise typer.Exit(ExitStatus.FAILED)


def _read_sweeps(arguments: list[str]) -> dict[str, list[str]]:
    """Reads arguments such as `scale=0.3,0.5`."""
    from factory.synthesis.settings.parameters import Unquoted

    sweeps: dict[str, list[str]] = {}
    for argument in arguments:
        name, _, values = argument.partition("=")
        if not values or name in sweeps or name in _ARGUMENTS_OF_TRY_OUT:
            raise BadInput(f"{argument!r}: give each parameter once, like scale=0.3,0.5; `factory models` lists them")
        sweeps[name] = [Unquoted(value.strip()) for value in values.split(",")]
    return sweeps


def check(
    models: Annotated[
        list[str] | None,
        typer.Argument(metavar="MODEL", help="The models to check. By default, all built-in ones."),
    ] = None,
    device: Annotated[str, typer.Option(metavar="auto|cpu|cuda", help="The device to check.")] = "auto",
    network: Annotated[str, typer.Option(metavar="NAME", help="The network of the models that have one.")] = "vgg16",
    cuda_graphs: Annotated[
        bool, typer.Option("--cuda-graphs", help="On a GPU, replay each step as one graph.")
    ] = False,
    half_precision: Annotated[
        bool, typer.Option("--half-precision", help="On a GPU, descend through the network in bfloat16.")
    ] = False,
) -> None:
    """Check that this machine computes the models correctly.

    The loss, its gradient and a short descent are compared with those of PyTorch's plain operators on the CPU.
    It also measures how many stimuli an hour the device makes.
    """
    keep_freed_memory()
    with showing_progress() as show:
        checks = factory.check(
            models or (),
            device=device,
            cuda_graphs=cuda_graphs,
            half_precision=half_precision,
            on_progress=lambda done, total: show(done / total, f"{done} of {total} models checked"),
            network=network,
        )
    say(f"On {checks[0].device}, against PyTorch's plain operators on the CPU:")
    print_records([_as_table_row(model_check) for model_check in checks])
    say(f"The rates are rough, and are for one worker at the defaults with {network}, without preparing and storing.")
    if not all(model_check.passed for model_check in checks):
        say("Do not use this device. Update its driver or PyTorch, or set device: cpu under `resources`.")
        raise typer.Exit(ExitStatus.FAILED)


def _as_table_row(model_check: ModelCheck) -> dict[str, object]:
    return {
        "model": model_check.model,
        "precision": model_check.precision,
        "loss error": f"{model_check.loss_error:.1e}",
        "gradient error": f"{model_check.gradient_error:.1e}",
        "descent error": f"{model_check.descent_error:.1e}",
        "result": "ok" if model_check.passed else "WRONG",
        "batch": model_check.batch_size,
        "stimuli an hour": None if model_check.per_hour is None else round(model_check.per_hour),
    }
