"""The commands that write, check and run a manifest."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import factory
from factory.commands.progress import reporting_checks, showing_progress
from factory.commands.terminal import complain, describe_progress, duration, say, table
from factory.errors import BadInput, Terminated
from factory.machine import address_space_advice, keep_freed_memory

if TYPE_CHECKING:
    from factory.execution.summary import RunProgress

Manifest = Annotated[Path, typer.Argument(metavar="MANIFEST", help="A YAML file; `factory init` writes one.")]
Output = Annotated[str | None, typer.Option(help="A folder or s3://bucket/prefix, in place of the manifest's.")]
Remake = Annotated[bool, typer.Option("--remake", help="Make anew the variants whose model has changed since.")]

_STARTER = """\
# Run this with: factory run {name}
output: out                  # a folder, or s3://bucket/prefix; paths start from this file's folder
images:
  - sample:gravel            # your own: photos/, photos/*.jpg, or a table.csv with a `path` column
defaults:
  network: vgg16             # the paper's is vgg19
models:                      # `factory models` lists them; a list of values is a sweep
  - ps
  - {{model: conv3, iterations: 100}}    # the paper has 1000
seeds: 2                     # 0 and 1; or a list
"""


def _note(remark: str) -> None:
    complain(f"Note: {remark}")


def init(path: Annotated[Path, typer.Argument()] = Path("manifest.yaml")) -> None:
    """Write a starter manifest."""
    path = path if path.suffix else path / "manifest.yaml"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(_STARTER.format(name=path.name))
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}; give another name") from None
    say(f"Wrote {path}. Next: factory run {path}")


def models(name: Annotated[str | None, typer.Argument(help="Show only this model.")] = None) -> None:
    """List the models and their parameters."""
    from factory.synthesis.registry import MODELS, declaration

    for model in [declaration(name)] if name else MODELS.values():
        say(f"{model.model} (revision {model.revision}): {model.summary}")
        for key, declared in model.parameters().items():
            choices = f" ({', '.join(declared.metadata['choices'])})" if declared.metadata["choices"] else ""
            default = "-" if declared.default is None else str(declared.default)
            say(f"  {key:<13}{default:<11} {declared.metadata['meaning']}{choices}")
        say()


def plan(
    manifest: Manifest,
    output: Output = None,
    remake: Remake = False,
    cluster: Annotated[
        bool, typer.Option("--cluster", help="It will run elsewhere, so this memory is no limit.")
    ] = False,
) -> None:
    """Check a manifest, cache its weights, and say what is done and what is left."""
    with showing_progress() as show:
        planned = factory.plan(manifest, output, remake, cluster, reporting_checks(show), _note)
    study, each = planned.study, planned.total // len(planned.done)
    say(
        f"{len(study.sources):,} images x {len(study.variants):,} variants "
        f"x {len(study.manifest.seeds):,} seeds, into {study.store.location}"
    )
    table(["variant", "done", "left"], [(name, done, each - done) for name, done in planned.done.items()])
    say(f"{planned.total - planned.left:,} done, {planned.left:,} left.")
    if small := planned.enlarged():
        say(f"Note: {len(small):,} of the images are smaller than `size`, and will be enlarged: {', '.join(small[:5])}")
    if doubtful := planned.doubtful():
        say(f"Note: {len(doubtful):,} of the cut-outs are doubtful; look at their originals in the report:")
        for name, reason in list(doubtful.items())[:50]:
            say(f"  {name}: {reason}")
    for remark in study.manifest.hints + planned.needs_remake():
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

            def on_progress(progress: "RunProgress") -> None:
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
