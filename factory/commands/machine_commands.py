"""The command that tries this machine."""

from typing import Annotated

import typer

import factory
from factory.commands.progress import showing_progress
from factory.commands.terminal import say, table
from factory.machine import keep_freed_memory


def check(
    models: Annotated[list[str] | None, typer.Argument(help="By default, all that are built in.")] = None,
    device: Annotated[str, typer.Option(help="auto, cpu or cuda.")] = "auto",
    network: Annotated[str, typer.Option(help="For the models that have one.")] = "vgg16",
    cuda_graphs: Annotated[bool, typer.Option("--cuda-graphs", help="As under `resources`.")] = False,
    half_precision: Annotated[bool, typer.Option("--half-precision", help="As under `resources`.")] = False,
) -> None:
    """Test this machine's device against the CPU for each model, and print stimuli an hour."""
    keep_freed_memory()
    with showing_progress() as show:
        results = factory.check(
            models or (),
            device,
            cuda_graphs,
            half_precision,
            lambda done, total: show(done / total, f"{done} of {total} models checked"),
            network=network,
        )
    say(f"On {results[0].device}, against PyTorch's plain operators on the CPU:")
    rows = [
        [
            one.model,
            one.precision,
            f"{one.loss_error:.1e}",
            f"{one.gradient_error:.1e}",
            f"{one.descent_error:.1e}",
            "ok" if one.passed else "WRONG",
            one.batch_size,
            one.per_hour and round(one.per_hour),
        ]
        for one in results
    ]
    errors = ["loss error", "gradient error", "descent error"]
    table(["model", "precision", *errors, "result", "batch", "stimuli an hour"], rows)
    say(f"The rates are rough, and are for one worker at the defaults with {network}, without preparing and storing.")
    if not all(one.passed for one in results):
        say("Do not use this device. Update its driver or PyTorch, or set device: cpu under `resources`.")
        raise typer.Exit(1)
