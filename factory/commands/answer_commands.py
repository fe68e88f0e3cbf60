"""The commands that read people's answers: `screen` and `results`."""

from typing import Annotated

import typer

import factory
from factory.commands.exit_status import ExitStatus
from factory.commands.options import Target
from factory.commands.progress import showing_progress
from factory.commands.terminal import print_records, say, say_aside
from factory.machine import keep_freed_memory
from factory.wording import counted

_MAX_SUMMARY_ROWS = 100

Names = Annotated[
    str | None,
    typer.Option(metavar="LABEL", help="The label that lists each object's accepted names.  [default: names]"),
]
Doubts = Annotated[
    str | None,
    typer.Option(
        metavar="FILE",
        help="The table in which you settle doubtful answers.  [default: doubtful-answers.csv, beside the answers]",
    ),
]
Repeat = Annotated[
    str | None,
    typer.Option(
        metavar="session|correction",
        help="If the same trials come twice: count both as sessions, or let the later file correct the earlier.",
    ),
]


def screen(
    target: Target,
    responses: Annotated[
        list[str] | None, typer.Option(metavar="FILE|DIR", help="Files with people's answers, typed or scored.")
    ] = None,
    participant: Annotated[
        str | None, typer.Option(metavar="CODE", help="Who gave the answers, if the files do not say.")
    ] = None,
    where: Annotated[
        str | None,
        typer.Option(
            metavar="SQL", help="Which stimuli to screen; or with --responses, which rows of the files to take."
        ),
    ] = None,
    repeat: Repeat = None,
    id_column: Annotated[
        str | None, typer.Option(metavar="NAME", help="The column with each stimulus's id or image.")
    ] = None,
    score_column: Annotated[
        str | None, typer.Option(metavar="NAME", help="The column that has 1 where the object was recognized.")
    ] = None,
    participant_column: Annotated[
        str | None, typer.Option(metavar="NAME", help="The column that says who answered.")
    ] = None,
    names: Names = None,
    doubts: Doubts = None,
) -> None:
    """Add to the catalog how recognizable each stimulus is.

    With --responses, this comes from people's answers in a naming task. Without it, pretrained networks estimate it.
    """
    keep_freed_memory()
    remarks: list[str] = []
    with showing_progress() as show:
        n_added, n_known = factory.screen(
            target,
            responses,
            participant=participant,
            where=where,
            repeat=repeat,
            id_column=id_column,
            score_column=score_column,
            participant_column=participant_column,
            names=names,
            doubts=doubts,
            on_progress=lambda done, total: show(done / total, "screening"),
            on_remark=remarks.append,
        )
    if responses:
        for remark in remarks:
            say(remark)
        say(f"Added or rescored {counted(n_added, 'response')}; {n_known:,} were there already.")
        say("The result is in the catalog's column recognized_fraction.")
    else:
        say(f"Classified {counted(n_added, 'stimulus', 'stimuli')}; {n_known:,} were done already.")
        say("The result is in the catalog's columns likeness and classifier_rank.")
        say("This is a model's pre-screen, and no substitute for asking people.")


def results(
    files: Annotated[
        list[str],
        typer.Argument(metavar="FILE", help="Files or folders with an experiment's data, or any scored trials."),
    ],
    to: Annotated[
        str, typer.Option(metavar="DIR", help="The local folder to write: a new one, or that of earlier results.")
    ],
    by: Annotated[
        str | None,
        typer.Option(metavar="COLUMNS", help="The columns that define the conditions.  [default: variant]"),
    ] = None,
    where: Annotated[str | None, typer.Option(metavar="SQL", help="Which rows of the files are trials.")] = None,
    participant: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The column that says who answered.")
    ] = None,
    item: Annotated[str | None, typer.Option(metavar="COLUMN", help="The column with the source picture.")] = None,
    score: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The column that has 1 where the answer was right.")
    ] = None,
    expected: Annotated[str | None, typer.Option(metavar="COLUMN", help="The column with the right answer.")] = None,
    response: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The column with the answer that was given.")
    ] = None,
    repeat: Repeat = None,
    chance: Annotated[
        float | None,
        typer.Option(metavar="P", help="The proportion correct by guessing.  [default: 1/3 for oddity, 1/2 for abx]"),
    ] = None,
    trials: Annotated[
        list[str] | None,
        typer.Option(metavar="DIR", help="The folder that `factory trials` wrote, if it is not near the data or here."),
    ] = None,
    names: Names = None,
    doubts: Doubts = None,
    fit: Annotated[
        str | None, typer.Option(metavar="mixed", help="Also fit the Bayesian mixed model of Wallis et al. (2017).")
    ] = None,
    draws: Annotated[
        int | None,
        typer.Option(metavar="N", help="Draws for each of the fit's four chains.  [default: 1000 to 4000, as needed]"),
    ] = None,
) -> None:
    """Turn an experiment's data into tables and figures. They show proportions correct, with intervals."""
    with showing_progress() as show:
        analysis = factory.results(
            files,
            to,
            by=by,
            participant=participant,
            item=item,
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
    print_records([_rounded(row) for row in analysis.summary[:_MAX_SUMMARY_ROWS]])
    for remark in analysis.remarks:
        say(remark)
    written = [name for name in analysis.files if not name.endswith(".pdf")]  # each figure is also a PNG file
    say(f"Wrote to {analysis.folder}: {', '.join(written)}")
    if analysis.converged is False:  # it is None without a fit
        say_aside("error: the fit has not converged; see diagnostics.csv")
        raise typer.Exit(ExitStatus.FAILED)


def _rounded(row: dict[str, object]) -> dict[str, object]:
    return {name: round(value, 3) if isinstance(value, float) else value for name, value in row.items()}
