"""The commands that lead from a catalog to an experiment."""

from typing import Annotated

import typer

import factory
from factory.commands.catalog_commands import TargetArgument, Where
from factory.commands.terminal import say, table

To = Annotated[str, typer.Option(metavar="DIR", help="A new local folder.")]


def report(target: TargetArgument, to: To, where: Where = None) -> None:
    """Write a page in which to look at stimuli and choose among them. TARGET may be a picked set."""
    say(f"Wrote {factory.report(target, to, where)}")


def pick(
    target: TargetArgument,
    to: To,
    where: Where = None,
    best: Annotated[int | None, typer.Option(metavar="K", help="Keep the K lowest of each group.")] = None,
    by: Annotated[str, typer.Option(metavar="EXPR", help="What --best ranks by, in SQL.")] = "loss_after_matching",
    per: Annotated[str, typer.Option(metavar="COLUMNS", help="What makes a group.")] = "source,variant",
    balance: Annotated[str | None, typer.Option(metavar="LABELS", help="Keep equal numbers of their values.")] = None,
    choice: Annotated[list[str] | None, typer.Option(metavar="FILE", help="Marks that the report saved.")] = None,
    equate: Annotated[
        str | None, typer.Option(metavar="luminance|histogram|spectrum", help="Make that equal across all images.")
    ] = None,
    gamma: Annotated[
        str | None, typer.Option(metavar="G|FILE", help="Correct for the monitor's gamma, or a table of its luminance.")
    ] = None,
    with_sources: Annotated[bool, typer.Option("--with-sources", help="Add all that it takes to remake it.")] = False,
    bits: Annotated[int, typer.Option(help="8, or 16 to copy the masters.")] = 8,
) -> None:
    """Freeze a set: images, originals, stimuli.csv and methods.md."""
    from factory.sets.selection import cell_name

    picked = factory.pick(
        target,
        to,
        where,
        best,
        by,
        per,
        balance,
        bits,
        choice=choice,
        equate=equate,
        gamma=gamma,
        with_sources=with_sources,
    )
    say(f"Picked {len(picked.rows):,} stimuli into {picked.folder}")
    if picked.balanced:
        say(f"Balanced by {balance}: " + ", ".join(f"{n:,} {cell_name(cell)}" for cell, n in picked.balanced.items()))
    if picked.proof:
        say(f"Equated {equate}. Means and SDs in gray levels of 255:")
        table(list(picked.proof[0]), [list(row.values()) for row in picked.proof])
    if picked.kept_contrast < 0.995:
        say(f"So that no image clips, the SD is {picked.kept_contrast:.0%} of the set's average.")
    if picked.short:
        say(f"{len(picked.short):,} groups fell short of {best or 1}{'; the first 50' * (len(picked.short) > 50)}:")
        table(list(picked.short[0]), [list(row.values()) for row in picked.short[:50]])
