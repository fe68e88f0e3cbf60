"""The commands that read or mend an output: `status`, `query`, `compare`, `statistics`, `verify` and `remove`."""

from typing import TYPE_CHECKING, Annotated

import typer

import factory
from factory.commands.exit_status import ExitStatus
from factory.commands.formats import Format, print_result
from factory.commands.options import Target, TargetOrSet, Where
from factory.commands.progress import showing_progress
from factory.commands.terminal import MAX_LISTED, print_table, say, say_aside
from factory.execution.summary import describe_progress
from factory.machine import keep_freed_memory
from factory.wording import counted

if TYPE_CHECKING:
    from factory.catalog.mending.verifying import Verification
    from factory.catalog.querying import Status

OutputFormat = Annotated[Format, typer.Option("--format", help="How to print the rows.")]


def status(target: Target) -> None:
    """Show progress, rate and failures. This also works while a run is going on elsewhere."""
    state = factory.status(target)
    _print_counts(state)
    if state.per_minute:
        say(f"The last stimulus was finished at {state.last_finished}, at a rate of {state.per_minute:,.1f} a minute.")
    for progress in state.runs:
        say(f"Running on {progress['host']}: {describe_progress(progress)}")
    for row in state.errors:
        say(f"{row['count']:,} failed, such as {row['source']} ({row['variant']}): {row['error']}")
    for remark in state.remarks:
        say(f"Note: {remark}.")


def _print_counts(state: Status) -> None:
    # Only a manifest says how many stimuli there are to be.
    total = sum(row["total"] or 0 for row in state.variants)
    if total:
        say(f"{state.output}: {state.made:,} of {total:,} made, {state.failed:,} failed")
        columns = ["variant", "made", "failed", "total"]
    else:
        say(f"{state.output}: {state.made:,} made, {state.failed:,} failed")
        columns = ["variant", "made", "failed"]
    if state.variants:
        rows = [[row[name] for name in [*columns, "seconds"]] for row in state.variants]
        print_table([*columns, "seconds each"], rows)


def query(
    target: Target,
    sql: Annotated[str, typer.Argument(metavar="SQL", help='Such as "SELECT source, variant, seed FROM stimuli".')],
    output_format: OutputFormat = Format.TABLE,
) -> None:
    """Query the tables `stimuli` and `failures` in DuckDB's SQL."""
    print_result(factory.query(target, sql), output_format)


def compare(
    target: Target,
    a: Annotated[str, typer.Argument(metavar="A", help="A model, such as fs-texform.")],
    b: Annotated[str, typer.Argument(metavar="B", help="The model to compare it with.")],
    where: Where = None,
    output_format: OutputFormat = Format.TABLE,
) -> None:
    """Find the variants of two models that distort about equally.

    It computes equation 1 of Deza et al. (2019) from MS-SSIM for each pair of variants, and lists the closest first.
    """
    import pyarrow

    comparison = factory.compare(target, a, b, where)
    print_result(pyarrow.Table.from_pylist(comparison.pairs), output_format)
    for reason in comparison.refused:
        say_aside(f"refused: {reason}")


def statistics(
    target: TargetOrSet,
    to: Annotated[str, typer.Option(metavar="FILE.parquet", help="The local file to write.")],
    where: Where = None,
) -> None:
    """Save the statistics of each stimulus and its original. Each is measured by its own model."""
    keep_freed_memory()
    with showing_progress() as show:
        count = factory.statistics(target, to, where, on_progress=lambda done, total: show(done / total, "measuring"))
    say(f"Wrote the statistics of {counted(count, 'image')} to {to}")


def verify(
    target: TargetOrSet,
    repair: Annotated[
        bool, typer.Option("--repair", help="Rebuild records and originals. The next run remakes damaged stimuli.")
    ] = False,
    prune: Annotated[bool, typer.Option("--prune", help="Delete the images that no record names.")] = False,
) -> None:
    """Check that every file of an output or a picked set is whole."""
    verification = factory.verify(target, repair=repair, prune=prune)
    _print_findings(verification)
    if verification.repaired:
        _print_repairs(verification)
    elif not verification.is_whole and not verification.is_set:
        say("With --repair, records and originals are rebuilt, and the next run makes damaged stimuli again.")
    if not verification.is_whole:
        raise typer.Exit(ExitStatus.FAILED)


def _print_findings(verification: Verification) -> None:
    for fault in verification.faults[:MAX_LISTED]:
        say(fault)
    for row in verification.damaged[:MAX_LISTED]:
        say(f"{row['id']}: {row['reason']}")
    n_faults = len(verification.faults)
    if verification.is_set:
        say(f"Checked {counted(verification.checked, 'file')} of the set: {counted(n_faults, 'fault')}.")
    else:
        say(
            f"Checked {counted(verification.checked, 'stimulus', 'stimuli')}: "
            f"{len(verification.damaged):,} damaged or missing; {counted(n_faults, 'other fault')}; "
            f"{counted(verification.orphans, 'image')} that no record names, {verification.pruned:,} deleted."
        )
    for remark in verification.remarks:
        say(f"Note: {remark}.")
    if verification.not_pruned_because:
        say(f"Nothing was pruned, because {verification.not_pruned_because}.")


def _print_repairs(verification: Verification) -> None:
    for fault in verification.unmended[:MAX_LISTED]:
        say(f"Not repaired: {fault}")
    if verification.faults and not verification.unmended:
        say("The records and originals are whole again. The next `factory run` makes any stimulus that is missing.")
    elif verification.damaged:
        say("The next `factory run` makes the damaged stimuli again.")


def remove(
    target: Target,
    where: Annotated[str, typer.Option(metavar="SQL", help="Which stimuli to remove, such as \"variant = 'ps'\".")],
    yes: Annotated[bool, typer.Option("--yes", help="Really remove them. Without it, they are only listed.")] = False,
    with_answers: Annotated[
        bool, typer.Option("--with-answers", help="Allow the removal of stimuli that people have answered.")
    ] = False,
) -> None:
    """Take stimuli out of an output, and delete their images."""
    removal = factory.remove(target, where, yes=yes, with_answers=with_answers)
    if not removal.rows:
        say("No stimulus meets the condition of --where.")
        if removal.finished_earlier:
            say("An earlier removal had been cut short, and is now finished.")
        return

    columns = ["source", "variant", "seed", "n_responses"]
    listed = removal.answered if removal.answered else removal.rows
    print_table(columns, [[row[name] for name in columns] for row in listed[:MAX_LISTED]])
    stimuli = counted(len(removal.rows), "stimulus", "stimuli")
    say(f"Removed {stimuli}." if removal.is_done else f"--yes would remove {stimuli}.")
    if removal.answered:
        say(f"People have answered {len(removal.answered):,} of them, as listed above.")
        if removal.is_done:
            say("Their answers and images stay in the output.")
        else:
            say("To remove those, add --with-answers too.")
    say("A manifest that still asks for them makes them again. Its `exclude:` can leave images out.")
