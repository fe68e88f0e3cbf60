"""The commands that lead from a catalog to an experiment."""

from typing import TYPE_CHECKING, Annotated

import typer

import factory
from factory.commands.catalog_commands import TargetArgument, Where
from factory.commands.terminal import say, table

if TYPE_CHECKING:
    from factory.sets.picking import Picked

_EVEN_BACKGROUND = 4  # gray levels of 255, by which backgrounds may differ without a remark

To = Annotated[str, typer.Option(metavar="DIR", help="A new local folder.")]


def report(target: TargetArgument, to: To, where: Where = None) -> None:
    """Write a page in which to look at stimuli and choose among them. TARGET may be a picked set."""
    say(f"Wrote {factory.report(target, to, where)}")


def pick(
    target: TargetArgument,
    to: To,
    where: Where = None,
    best: Annotated[int | None, typer.Option(metavar="K", help="Keep the K lowest of each group.")] = None,
    by: Annotated[
        str | None,
        typer.Option(metavar="EXPR", help="What --best ranks by, in SQL. By default the loss; for texforms, likeness."),
    ] = None,
    per: Annotated[str, typer.Option(metavar="COLUMNS", help="What makes a group.")] = "source,variant",
    balance: Annotated[str | None, typer.Option(metavar="LABELS", help="Keep equal numbers of their values.")] = None,
    choice: Annotated[list[str] | None, typer.Option(metavar="FILE", help="Marks that the report saved.")] = None,
    equate: Annotated[
        str | None, typer.Option(metavar="luminance|histogram|spectrum", help="Make that equal across all images.")
    ] = None,
    mean: Annotated[float | None, typer.Option(metavar="M", help="For --equate: the mean, of 255.")] = None,
    sd: Annotated[float | None, typer.Option(metavar="S", help="For --equate: the SD, of 255.")] = None,
    aperture: Annotated[bool, typer.Option("--aperture", help="Put each image in a soft round window.")] = False,
    size: Annotated[int | None, typer.Option(metavar="PX", help="Resize each image's longer side to this.")] = None,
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
        mean=mean,
        sd=sd,
        aperture=aperture,
        size=size,
        gamma=gamma,
        with_sources=with_sources,
    )
    say(f"Picked {len(picked.rows):,} stimuli into {picked.folder}")
    for remark in picked.remarks:
        say(remark)
    if picked.balanced:
        say(f"Balanced by {balance}: " + ", ".join(f"{n:,} {cell_name(cell)}" for cell, n in picked.balanced.items()))
    if picked.proof:
        _show_equating(picked)
    if picked.short:
        say(f"{len(picked.short):,} groups fell short of {best or 1}{'; the first 50' * (len(picked.short) > 50)}:")
        table(list(picked.short[0]), [list(row.values()) for row in picked.short[:50]])


def _show_equating(picked: Picked) -> None:
    say("Equated. The range over each group's files, in gray levels of 255 and in light from 0 to 1:")
    lines = [_with_ranges(row) for row in picked.proof]
    table(list(lines[0]), [list(line.values()) for line in lines])
    if picked.kept_contrast < 0.995:
        say(
            f"The SD is {picked.kept_contrast:.0%} of the set's average, as {picked.limiting_image} would clip with "
            "more. Leave such an image out with --where, or try --mean."
        )
    overall = picked.proof[0]
    if overall["most_clipped_percent"] > 0.5:
        say(f"Up to {overall['most_clipped_percent']} % of an image's pixels are at an end of the range.")
    if overall.get("histogram_gap", 0) > 2:
        say(
            f"The histograms still differ by up to {overall['histogram_gap']} gray levels. A window changes them, and "
            "an image with large flat areas is not matched exactly, as that would speckle it."
        )
    if "least_background" in overall and overall["most_background"] - overall["least_background"] > _EVEN_BACKGROUND:
        say(
            "The objects' backgrounds now differ, as each image is equated as a whole. For one background, make the "
            "stimuli with object_mean: 130."
        )


def _with_ranges(row: dict[str, object]) -> dict[str, object]:
    """Each pair of columns for the least and the most becomes one, so that the table fits a terminal."""
    line: dict[str, object] = {}
    for name, value in row.items():
        if name.startswith("least_"):
            measure = name.removeprefix("least_")
            line[measure.replace("_", " ")] = f"{value} to {row['most_' + measure]}"
        elif name.replace("most_", "least_") not in row or not name.startswith("most_"):
            line[name.replace("_", " ")] = value
    return line
