"""The commands that write, check and run a manifest: `init`, `models`, `plan` and `run`."""

from dataclasses import Field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import factory
from factory.commands.exit_status import ExitStatus
from factory.commands.progress import reporting_checks, showing_progress
from factory.commands.terminal import MAX_LISTED, print_table, say, say_aside, to_two_digits
from factory.errors import Terminated
from factory.execution.summary import RunProgress, Summary, describe_progress, duration
from factory.machine import address_space_advice, gigabytes, keep_freed_memory
from factory.wording import counted

if TYPE_CHECKING:
    from factory.execution.plan.estimates import Estimate
    from factory.execution.plan.planning import Plan

_MAX_ERRORS_SHOWN = 10
_MAX_EXAMPLES = 3  # of the stimuli that met one error

ManifestPath = Annotated[Path, typer.Argument(metavar="MANIFEST", help="A YAML file, such as `factory init` writes.")]
Output = Annotated[
    str | None,
    typer.Option(metavar="LOCATION", help="A folder or s3://bucket/prefix, in place of the manifest's `output`."),
]
Remake = Annotated[
    bool,
    typer.Option("--remake", help="If a model has changed since its stimuli were made, make them again with it."),
]


def init(
    path: Annotated[
        Path, typer.Argument(metavar="PATH", help="The manifest to write, or a folder to write it into.")
    ] = Path("manifest.yaml"),
    cluster: Annotated[
        str | None,
        typer.Option(metavar="slurm|kubernetes|aws", help="Also write the files that run it on such a cluster."),
    ] = None,
) -> None:
    """Write a manifest to start from. No file is ever overwritten."""
    starter = factory.init(path, cluster)
    for file in starter.manifest, *starter.cluster_files:
        if file in starter.kept:
            say(f"Kept {file}, which was there already.")
        else:
            say(f"Wrote {file}.")
    if starter.cluster_files:
        say(f"Next: follow the instructions at the top of {starter.cluster_files[0]}")
    else:
        say(f"Next: factory run {starter.manifest}")


def models(
    name: Annotated[str | None, typer.Argument(metavar="MODEL", help="Show only this model.")] = None,
) -> None:
    """List the models, with each parameter's default and meaning."""
    from factory.synthesis.registry import MODELS, setting_class

    for model in [setting_class(name)] if name else MODELS.values():
        say(f"{model.model} (revision {model.revision}): {model.summary}")
        parameters = model.parameters()
        name_width = max(len(parameter) for parameter in parameters)
        for parameter, field in parameters.items():
            say(f"  {parameter:<{name_width}}  {_describe_default(field):<11} {_describe_meaning(field)}")
        say()


def _describe_default(field: Field) -> str:
    if field.default is None:
        return "-"
    if isinstance(field.default, float):
        return f"{field.default:g}"
    return str(field.default)


def _describe_meaning(field: Field) -> str:
    meaning = field.metadata["meaning"]
    choices = field.metadata["choices"]
    return f"{meaning} ({', '.join(choices)})" if choices else meaning


def plan(
    manifest: ManifestPath,
    output: Output = None,
    remake: Remake = False,
    cluster: Annotated[
        bool, typer.Option("--cluster", help="The run will be on a cluster, so this machine's memory is no limit.")
    ] = False,
) -> None:
    """Check a manifest, and say what is left and what it will cost.

    It also downloads any weights that the manifest needs. It writes nothing into the output.
    """
    with showing_progress() as show:
        planned = factory.plan(
            manifest, output, remake=remake, cluster=cluster, on_check=reporting_checks(show), on_remark=_note_aside
        )
    _print_work_left(planned)
    _print_notes_on_images(planned)
    for remark in planned.study.manifest.hints + planned.remarks() + planned.reasons_to_remake():
        say(f"Note: {remark}")


def _note_aside(remark: str) -> None:
    say_aside(f"Note: {remark}")


def _print_work_left(planned: Plan) -> None:
    study = planned.study
    images = counted(len(study.sources), "image")
    variants = counted(len(study.variants), "variant")
    seeds = counted(len(study.manifest.seeds), "seed")
    say(f"{images} x {variants} x {seeds}, into {study.store.location}")

    estimate = planned.estimate()
    n_per_variant = planned.total // len(planned.done)
    rows = [
        [variant, n_done, n_per_variant - n_done, to_two_digits(estimate.seconds_each.get(variant))]
        for variant, n_done in planned.done.items()
    ]
    print_table(["variant", "done", "left", "seconds each"], rows)
    say(f"{planned.total - planned.left:,} done, {planned.left:,} left.")
    if planned.left:
        say(_describe_costs(estimate, on_gpus=bool(planned.local_gpus)))


def _describe_costs(estimate: Estimate, *, on_gpus: bool) -> str:
    disk = gigabytes(estimate.disk_bytes) if estimate.disk_bytes > 2**30 else f"{estimate.disk_bytes / 2**20:,.1f} MB"
    if estimate.seconds is None:
        return f"They will take about {disk} of disk. `factory check` tells how fast this GPU is."
    time = duration(estimate.seconds)
    if on_gpus:
        return f"On this machine, with {counted(estimate.workers, 'GPU worker')}: about {time} and {disk} of disk."
    workers = counted(estimate.workers, "worker")
    memory = gigabytes(estimate.memory_bytes)
    return f"On this machine, with {workers}: about {time}, {memory} of memory and {disk} of disk."


def _print_notes_on_images(planned: Plan) -> None:
    too_small = planned.enlarged()
    if too_small:
        examples = ", ".join(too_small[:5])
        say(f"Note: {counted(len(too_small), 'image')} will be enlarged to reach `size`, such as {examples}")
    doubtful = planned.doubtful()
    if doubtful:
        say(f"Note: {counted(len(doubtful), 'cut-out')} may be wrong. After the run, check them in the report:")
        for name, reason in list(doubtful.items())[:MAX_LISTED]:
            say(f"  {name}: {reason}")


def run(
    manifest: ManifestPath,
    output: Output = None,
    address: Annotated[
        str | None, typer.Option(metavar="auto|HOST:PORT", help="Run on this Ray cluster, and not on this machine.")
    ] = None,
    workers: Annotated[
        int | None,
        typer.Option(metavar="N", help="How many workers to start. By default one for each GPU, or else each core."),
    ] = None,
    remake: Remake = False,
) -> None:
    """Make the stimuli of a manifest that are still missing. Run it again to resume."""
    keep_freed_memory()
    try:
        with showing_progress() as show:

            def on_progress(progress: RunProgress) -> None:
                show(progress.share, describe_progress(progress._asdict()))

            summary = factory.run(
                manifest,
                output,
                address=address,
                workers=workers,
                remake=remake,
                on_progress=on_progress,
                on_check=reporting_checks(show),
                on_remark=_note_aside,
            )
    except KeyboardInterrupt as interrupt:
        say_aside("Interrupted. What was finished is kept; the same command resumes.")
        status = ExitStatus.TERMINATED if isinstance(interrupt, Terminated) else ExitStatus.INTERRUPTED
        raise typer.Exit(status) from None

    _print_summary(summary)
    if not summary.complete:
        if advice := address_space_advice():
            say(f"Note: {advice}")
        say("Run the same command again to retry what is missing.")
        raise typer.Exit(ExitStatus.FAILED)


def _print_summary(summary: Summary) -> None:
    say(
        f"Made {summary.made:,} in {duration(summary.seconds)}; "
        f"{summary.already_done:,} were already done; {summary.failed:,} failed."
    )
    for error, stimuli in list(summary.reasons.items())[:_MAX_ERRORS_SHOWN]:
        examples = ", ".join(stimuli[:_MAX_EXAMPLES])
        if len(stimuli) > _MAX_EXAMPLES:
            examples += " and others"
        say(f"  {examples}: {error}")
    for remark in summary.remarks:
        say(f"Note: {remark}")
    if summary.stopped:
        say(f"Stopped with {summary.left:,} left: {summary.stopped}")
    say(f"Catalog: {summary.output}/catalog.parquet")
