"""The commands that write, check and run a manifest."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import factory
from factory.commands.progress import reporting_checks, showing_progress
from factory.commands.terminal import complain, say, table
from factory.errors import BadInput, Terminated
from factory.execution.summary import RunProgress, describe_progress, duration
from factory.machine import address_space_advice, gigabytes, keep_freed_memory

if TYPE_CHECKING:
    from factory.execution.plan.estimates import Estimate

Manifest = Annotated[Path, typer.Argument(metavar="MANIFEST", help="A YAML file; `factory init` writes one.")]
Output = Annotated[str | None, typer.Option(help="A folder or s3://bucket/prefix, in place of the manifest's.")]
Remake = Annotated[bool, typer.Option("--remake", help="Make anew the variants whose model has changed since.")]


def _note(remark: str) -> None:
    complain(f"Note: {remark}")


def init(
    path: Annotated[Path, typer.Argument(help="The manifest, or a folder for it.")] = Path("manifest.yaml"),
    cluster: Annotated[
        str | None, typer.Option(metavar="slurm|kubernetes|aws", help="Also write the files that run it there.")
    ] = None,
) -> None:
    """Write a starter manifest. No file is ever overwritten."""
    starter = factory.init(path, cluster)
    for file in starter.manifest, *starter.cluster_files:
        say(f"Kept {file}, which was there already." if file in starter.kept else f"Wrote {file}.")
    if starter.cluster_files:
        say(f"Next: follow the instructions at the top of {starter.cluster_files[0]}")
    else:
        say(f"Next: factory run {starter.manifest}")


def models(name: Annotated[str | None, typer.Argument(help="Show only this model.")] = None) -> None:
    """List the models and their parameters."""
    from factory.synthesis.registry import MODELS, declaration

    for model in [declaration(name)] if name else MODELS.values():
        say(f"{model.model} (revision {model.revision}): {model.summary}")
        name_width = max(map(len, model.parameters()))
        for key, declared in model.parameters().items():
            choices = f" ({', '.join(declared.metadata['choices'])})" if declared.metadata["choices"] else ""
            default = "-" if declared.default is None else str(declared.default)
            if isinstance(declared.default, float):
                default = f"{declared.default:g}"
            say(f"  {key:<{name_width}}  {default:<11} {declared.metadata['meaning']}{choices}")
        say()


def _rough(seconds: float | None) -> float | None:
    return seconds and float(f"{seconds:.2g}")


def _describe_costs(costs: Estimate, on_gpus: bool) -> str:
    disk = gigabytes(costs.disk_bytes) if costs.disk_bytes > 2**30 else f"{costs.disk_bytes / 2**20:,.1f} MB"
    if costs.seconds is None:
        return f"They will take about {disk} of disk. `factory check` tells how fast this GPU is."
    workers = f"{costs.workers} {'GPU ' * on_gpus}worker{'s' * (costs.workers > 1)}"
    memory = "" if on_gpus else f", {gigabytes(costs.memory_bytes)} of memory"
    return f"On this machine, with {workers}: about {duration(costs.seconds)}{memory} and {disk} of disk."


def plan(
    manifest: Manifest,
    output: Output = None,
    remake: Remake = False,
    cluster: Annotated[
        bool, typer.Option("--cluster", help="It will run elsewhere, so this memory is no limit.")
    ] = False,
) -> None:
    """Check a manifest, cache its weights, and say what is left and what that will cost."""
    with showing_progress() as show:
        planned = factory.plan(manifest, output, remake, cluster, reporting_checks(show), _note)
    study, each = planned.study, planned.total // len(planned.done)
    say(
        f"{len(study.sources):,} images x {len(study.variants):,} variants "
        f"x {len(study.manifest.seeds):,} seeds, into {study.store.location}"
    )
    costs = planned.estimate()
    rows = [(name, done, each - done, _rough(costs.seconds_each.get(name))) for name, done in planned.done.items()]
    table(["variant", "done", "left", "seconds each"], rows)
    say(f"{planned.total - planned.left:,} done, {planned.left:,} left.")
    if planned.left:
        say(_describe_costs(costs, bool(planned.local_gpus)))
    if small := planned.enlarged():
        say(f"Note: {len(small):,} of the images are smaller than `size`, and will be enlarged: {', '.join(small[:5])}")
    if doubtful := planned.doubtful():
        say(f"Note: {len(doubtful):,} of the cut-outs are doubtful; look at their originals in the report:")
        for name, reason in list(doubtful.items())[:50]:
            say(f"  {name}: {reason}")
    for remark in study.manifest.hints + planned.remarks() + planned.needs_remake():
        say(f"Note: {remark}")


def run(
    manifest: Manifest,
    output: Output = None,
    address: Annotated[str | None, typer.Option(help="A Ray cluster to join: auto, or HOST:PORT.")] = None,
    workers: Annotated[int | None, typer.Option(help="By default one for each GPU, or else for each core.")] = None,
    remake: Remake = False,
) -> None:
    """Make whatever is missing. Run it again to resume."""
    keep_freed_memory()
    try:
        with showing_progress() as show:

            def on_progress(progress: RunProgress) -> None:
                show(progress.share, describe_progress(progress._asdict()))

            summary = factory.run(
                manifest, output, address, workers, on_progress, remake, reporting_checks(show), _note
            )
    except KeyboardInterrupt as interrupt:
        complain("Interrupted. What was finished is kept; the same command resumes.")
        raise typer.Exit(143 if isinstance(interrupt, Terminated) else 130) from None
    say(
        f"Made {summary.made:,} in {duration(summary.seconds)}; "
        f"{summary.already_done:,} were already done; {summary.failed:,} failed."
    )
    for error, victims in list(summary.reasons.items())[:10]:
        say(f"  {', '.join(victims[:3])}{' and others' * (len(victims) > 3)}: {error}")
    for remark in summary.remarks:
        say(f"Note: {remark}")
    if summary.stopped:
        say(f"Stopped with {summary.left:,} left: {summary.stopped}")
    say(f"Catalog: {summary.output}/catalog.parquet")
    if not summary.complete:
        if advice := address_space_advice():
            say(f"Note: {advice}")
        say("The same command tries the rest again.")
        raise typer.Exit(1)


def try_out(
    image: Annotated[str, typer.Argument(metavar="IMAGE", help="A file, or a sample such as sample:gravel.")],
    model: Annotated[str, typer.Argument(metavar="MODEL", help="One, or several with commas.")],
    to: Annotated[str, typer.Option(metavar="FILE.png", help="The sheet.")],
    parameters: Annotated[list[str] | None, typer.Argument(metavar="[NAME=VALUE,VALUE...]")] = None,
) -> None:
    """One picture under a few settings, with no manifest: a labeled sheet beside the original."""
    from factory.synthesis.settings.parameters import Unquoted

    keep_freed_memory()
    sweeps: dict[str, Any] = {}
    for given in parameters or ():
        name, _, values = given.partition("=")
        if not values or name in sweeps or name in ("image", "model", "to", "on_progress"):
            raise BadInput(f"{given!r}: give each parameter once, like scale=0.3,0.5; `factory models` lists them")
        sweeps[name] = [Unquoted(value.strip()) for value in values.split(",")]
    with showing_progress() as show:
        device = sweeps.pop("device", ["auto"])[0]
        results = factory.try_out(image, model.split(","), to, show, device=device, **sweeps).results
    made = {label: one.scores for label, one in results.items() if not isinstance(one, Exception)}
    columns = ["loss_after_matching", "ms_ssim", "synthesis_seconds"]
    table(
        ["variant", *columns], [[label, *(_rough(scores[name]) for name in columns)] for label, scores in made.items()]
    )
    for label in results.keys() - made.keys():
        say(f"{label} failed: {results[label]}")
    say(f"Wrote {to}")
    if len(made) < len(results):
        raise typer.Exit(1)
