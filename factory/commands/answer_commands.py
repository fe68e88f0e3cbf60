"""The commands that read people's answers."""

from typing import Annotated

import typer

import factory
from factory.commands.catalog_commands import TargetArgument
from factory.commands.progress import showing_progress
from factory.commands.terminal import complain, say, table
from factory.machine import keep_freed_memory

Names = Annotated[str | None, typer.Option(metavar="LABEL", help="Lists each object's accepted names.")]
Doubts = Annotated[str | None, typer.Option(metavar="FILE", help="Where a person settles doubtful answers.")]
Repeat = Annotated[
    str | None, typer.Option(metavar="session|correction", help="What a second version of the same trials is.")
]
_MOST_ROWS = 100


def screen(
    target: TargetArgument,
    responses: Annotated[
        list[str] | None, typer.Option(metavar="FILE|DIR", help="People's answers, typed or scored.")
    ] = None,
    participant: Annotated[str | None, typer.Option(help="Whose they are, if the file does not say.")] = None,
    where: Annotated[
        str | None, typer.Option(metavar="SQL", help="Which stimuli; with --responses, which rows of the files.")
    ] = None,
    repeat: Repeat = None,
    id_column: Annotated[str | None, typer.Option(metavar="NAME", help="Holds each stimulus's id or image.")] = None,
    score_column: Annotated[str | None, typer.Option(metavar="NAME", help="Holds 1 where it was recognized.")] = None,
    participant_column: Annotated[str | None, typer.Option(metavar="NAME", help="Holds who answered.")] = None,
    names: Names = None,
    doubts: Doubts = None,
) -> None:
    """Add recognizability, from people's answers or else from a classifier."""
    keep_freed_memory()
    remarks: list[str] = []
    with showing_progress() as show:
        added, known = factory.screen(
            target,
            responses,
            participant,
            where,
            lambda done, total: show(done / total, "screening"),
            repeat=repeat,
            id_column=id_column,
            score_column=score_column,
            participant_column=participant_column,
            names=names,
            doubts=doubts,
            on_remark=remarks.append,
        )
    if responses:
        for remark in remarks:
            say(remark)
        say(f"Added or rescored {added:,} responses; {known:,} were there already. See recognized_fraction.")
    else:
        say(f"Classified {added:,} stimuli; {known:,} were done already. See likeness and classifier_rank.")
        say("This is a model's pre-screen, and no substitute for asking people.")


def results(
    files: Annotated[list[str], typer.Argument(metavar="FILE...", help="A runner's data, or any scored trials.")],
    to: Annotated[str, typer.Option(metavar="DIR", help="A new local folder, or that of earlier results.")],
    by: Annotated[str | None, typer.Option(metavar="COLUMNS", help="What makes a row; by default the variant.")] = None,
    where: Annotated[str | None, typer.Option(metavar="SQL", help="Which rows of the files are trials.")] = None,
    participant: Annotated[str | None, typer.Option(metavar="COLUMN", help="Holds who answered.")] = None,
    item: Annotated[str | None, typer.Option(metavar="COLUMN", help="Holds the source picture.")] = None,
    score: Annotated[str | None, typer.Option(metavar="COLUMN", help="Holds 1 where the answer was right.")] = None,
    expected: Annotated[str | None, typer.Option(metavar="COLUMN", help="Holds the right answer.")] = None,
    response: Annotated[str | None, typer.Option(metavar="COLUMN", help="Holds the answer that was given.")] = None,
    repeat: Repeat = None,
    chance: Annotated[float | None, typer.Option(help="Where chance is; 1/3 for oddity, and 1/2 for abx.")] = None,
    trials: Annotated[
        list[str] | None, typer.Option(metavar="DIR", help="The trial folder, if it is not near.")
    ] = None,
    names: Names = None,
    doubts: Doubts = None,
    fit: Annotated[str | None, typer.Option(metavar="mixed", help="Fit the mixed model of Wallis et al.")] = None,
    draws: Annotated[
        int | None, typer.Option(metavar="N", help="For each of the fit's four chains; by default as it needs.")
    ] = None,
) -> None:
    """Proportions correct with intervals, a tidy table, the figures and a fit."""
    with showing_progress() as show:
        found = factory.results(
            files,
            to,
            by,
            participant,
            item,
            score=score,
            expected=expected,
            response=response,
            where=where,
            repeat=repeat,
            chance=chance,
            trials=trials,
            names=names,
            doubts=doubts,
            fit=fit,
            draws=draws,
            on_progress=show,
        )
    rows = found.summary[:_MOST_ROWS]
    table(list(rows[0]), [[round(one, 3) if isinstance(one, float) else one for one in row.values()] for row in rows])
    for remark in found.remarks:
        say(remark)
    say(f"Wrote to {found.folder}: {', '.join(name for name in found.files if not name.endswith('.pdf'))}")
    if found.converged is False:
        complain("error: the fit has not converged; see diagnostics.csv")
        raise typer.Exit(1)
