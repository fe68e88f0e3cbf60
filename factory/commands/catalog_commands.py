"""The commands that read an output."""

import json
import math
import sys
from collections.abc import Iterator
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

import typer

import factory
from factory.commands.progress import showing_progress
from factory.commands.terminal import complain, say, table
from factory.execution.summary import describe_progress
from factory.machine import keep_freed_memory

if TYPE_CHECKING:
    import pyarrow

_TABLE_ROWS = 1000


class Format(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"


TargetArgument = Annotated[str, typer.Argument(metavar="TARGET", help="A manifest, or an output location.")]
Where = Annotated[str | None, typer.Option(help="An SQL condition on the catalog's columns.")]
Formatted = Annotated[Format, typer.Option("--format")]


def _for_json(value: Any) -> Any:
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return [_for_json(item) for item in value] if isinstance(value, list) else value


def _rows(result: pyarrow.Table) -> Iterator[tuple[Any, ...]]:
    import pyarrow

    def plain(column: pyarrow.Array) -> list[Any]:
        if pyarrow.types.is_decimal(column.type):  # as DuckDB's sums of integers are
            return [None if v is None else float(v) if column.type.scale else int(v) for v in column.to_pylist()]
        return column.to_pylist()

    for batch in result.to_batches(10_000):
        yield from zip(*map(plain, batch.columns), strict=True)


def _show(result: pyarrow.Table, form: Format) -> None:
    from factory.catalog.csv_files import write_table

    names = result.column_names
    if form == Format.CSV:
        write_table(sys.stdout, names, _rows(result))
    elif form == Format.JSON:
        lines = (json.dumps(dict(zip(names, map(_for_json, row), strict=True)), default=str) for row in _rows(result))
        sys.stdout.write("[")
        sys.stdout.writelines(f"{',' * bool(index)}\n{line}" for index, line in enumerate(lines))
        sys.stdout.write("\n]\n")
    else:
        table(names, list(_rows(result.slice(0, _TABLE_ROWS))))
        if len(result) > _TABLE_ROWS:
            say(f"These are the first {_TABLE_ROWS:,} of {len(result):,} rows; --format csv gives all.")


def query(
    target: TargetArgument, sql: Annotated[str, typer.Argument(metavar="SQL")], form: Formatted = Format.TABLE
) -> None:
    """Run DuckDB's SQL over the tables `stimuli` and `failures`."""
    _show(factory.query(target, sql), form)


def status(target: TargetArgument) -> None:
    """Show progress, rate and failures, also while a run is going on elsewhere."""
    found = factory.status(target)
    total = sum(row["total"] or 0 for row in found.variants)
    say(f"{found.output}: {found.made:,}{f' of {total:,}' * bool(total)} made, {found.failed:,} failed")
    if found.variants:
        keys = ["variant", "made", "failed", *["total"] * bool(total), "seconds"]
        table([*keys[:-1], "seconds each"], [[row[key] for key in keys] for row in found.variants])
    if found.per_minute:
        say(f"The last was finished at {found.last_finished}, at a rate of {found.per_minute:,.1f} a minute.")
    for progress in found.runs:
        say(f"Running on {progress['host']}: {describe_progress(progress)}")
    for row in found.errors:
        say(f"{row['count']:,} failed, as for {row['source']} ({row['variant']}): {row['error']}")
    for remark in found.remarks:
        say(f"Note: {remark}.")


def compare(target: TargetArgument, a: str, b: str, where: Where = None, form: Formatted = Format.TABLE) -> None:
    """Deza's equation 1 between two models, for each pair of their variants, the closest first."""
    import pyarrow

    comparison = factory.compare(target, a, b, where)
    _show(pyarrow.Table.from_pylist(comparison.pairs), form)
    for reason in comparison.refused:
        complain(f"refused: {reason}")


def verify(
    target: TargetArgument,
    repair: Annotated[
        bool, typer.Option("--repair", help="Rebuild what can be, and have a run make the rest.")
    ] = False,
    prune: Annotated[bool, typer.Option("--prune", help="Delete images that no record names.")] = False,
) -> None:
    """Check every image and record of an output, or the files of a picked set."""
    found = factory.verify(target, repair, prune)
    for line in [*found.faults[:50], *(f"{row['id']}: {row['reason']}" for row in found.damaged[:50])]:
        say(line)
    if found.is_set:
        say(f"Checked {found.checked:,} files of the set: {len(found.faults):,} faults.")
    else:
        say(
            f"Checked {found.checked:,}: {len(found.damaged):,} damaged or missing; {len(found.faults):,} other "
            f"faults; {found.orphans:,} orphaned images, {found.pruned:,} removed."
        )
    for remark in found.remarks:
        say(f"Note: {remark}.")
    if found.not_pruned_because:
        say(f"Nothing was pruned, because {found.not_pruned_because}.")
    if found.repaired:
        for fault in found.unmended[:50]:
            say(f"Not repaired: {fault}")
        if found.faults and not found.unmended:
            say("The records and originals are whole again. The next `factory run` makes any stimulus that is missing.")
        elif found.damaged:
            say("The next `factory run` makes the damaged stimuli again.")
    elif not found.is_whole and not found.is_set:
        say("With --repair, records and originals are rebuilt, and the next run makes damaged stimuli again.")
    if not found.is_whole:
        raise typer.Exit(1)


def statistics(
    target: TargetArgument,
    to: Annotated[str, typer.Option(metavar="FILE.parquet", help="A local file.")],
    where: Where = None,
) -> None:
    """Write each stimulus's and original's statistics under its model. TARGET may be a picked set."""
    keep_freed_memory()
    with showing_progress() as show:
        count = factory.statistics(target, to, where, lambda done, total: show(done / total, "measuring"))
    say(f"Wrote the statistics of {count:,} images to {to}")


def remove(
    target: TargetArgument,
    where: Annotated[str, typer.Option(help="An SQL condition on the catalog's columns.")],
    yes: Annotated[bool, typer.Option("--yes", help="Remove them. Without it, they are only listed.")] = False,
    with_answers: Annotated[bool, typer.Option("--with-answers", help="Also those that people have answered.")] = False,
) -> None:
    """Take stimuli out of an output, and delete their images."""
    found, columns = factory.remove(target, where, yes, with_answers), ["source", "variant", "seed", "n_responses"]
    if not found.rows:
        say("No stimulus passes --where.")
        if found.finished_earlier:
            say("An earlier removal had been cut short, and is now finished.")
        return
    table(columns, [[row[name] for name in columns] for row in (found.answered or found.rows)[:50]])
    say(f"Removed {len(found.rows):,}." if found.is_done else f"--yes would remove {len(found.rows):,}.")
    if found.answered:
        fate = "Their answers and images stay in the output." if found.is_done else "Those need --with-answers too."
        say(f"People have answered {len(found.answered):,} of them, as listed above. {fate}")
    say("A manifest that still asks for them makes them again; `exclude:` leaves images out.")
