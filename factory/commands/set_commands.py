"""The commands with which stimuli are chosen for an experiment: `report` and `pick`."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated

import typer

import factory
from factory.commands.options import NewFolder, Target, TargetOrSet, Where
from factory.commands.terminal import MAX_LISTED, print_records, say
from factory.wording import counted

if TYPE_CHECKING:
    from factory.sets.picking import Picked

# After equating, these limits decide what is worth a remark.
_FULL_CONTRAST = 0.995  # share of the set's average SD
_CLIPPED_PERCENT = 0.5
_HISTOGRAM_GAP = 2  # gray levels of 255
_BACKGROUND_RANGE = 4  # gray levels of 255


def report(
    target: TargetOrSet,
    to: Annotated[str, typer.Option(metavar="DIR", help="The local folder to write: a new one, or an earlier report.")],
    where: Where = None,
) -> None:
    """Write a web page for looking at stimuli and marking them. `factory pick --choice` follows the marks."""
    page = factory.report(target, to, where)
    say(f"Wrote {page}")


def pick(
    target: Target,
    to: NewFolder,
    where: Where = None,
    best: Annotated[
        int | None, typer.Option(metavar="K", help="Keep the K stimuli of each group that are lowest by --by.")
    ] = None,
    by: Annotated[
        str | None,
        typer.Option(
            metavar="EXPR",
            help="What --best ranks by, in SQL. By default the loss; for texforms, the likeness to the original.",
        ),
    ] = None,
    per: Annotated[
        str, typer.Option(metavar="COLUMNS", help="The columns that define the groups of --best.")
    ] = "source,variant",
    balance: Annotated[
        str | None, typer.Option(metavar="LABELS", help="Keep equally many stimuli for each value of these labels.")
    ] = None,
    choice: Annotated[
        list[str] | None, typer.Option(metavar="FILE", help="Follow the marks, keep or drop, saved from the report.")
    ] = None,
    equate: Annotated[
        str | None,
        typer.Option(metavar="luminance|histogram|spectrum", help="Make this the same for all images, in light."),
    ] = None,
    mean: Annotated[
        float | None, typer.Option(metavar="M", help="The mean for --equate, in gray levels of 255.")
    ] = None,
    sd: Annotated[float | None, typer.Option(metavar="S", help="The SD for --equate, in gray levels of 255.")] = None,
    aperture: Annotated[bool, typer.Option("--aperture", help="Put each image in a soft round window.")] = False,
    size: Annotated[int | None, typer.Option(metavar="PX", help="Resize each image's longer side to this.")] = None,
    gamma: Annotated[
        str | None,
        typer.Option(metavar="G|FILE", help="Correct for a monitor, by its gamma or a table of its luminance."),
    ] = None,
    with_sources: Annotated[
        bool, typer.Option("--with-sources", help="Add the sources and a manifest, so that others can remake the set.")
    ] = False,
    bits: Annotated[int, typer.Option(metavar="8|16", help="The depth of the PNG files.")] = 8,
) -> None:
    """Choose stimuli, and save them as a set for an experiment.

    The set is a folder with the stimuli, their originals, the table stimuli.csv and the text methods.md.
    """
    picked = factory.pick(
        target,
        to,
        where=where,
        best=best,
        by=by,
        per=per,
        balance=balance,
        bits=bits,
        choice=choice,
        equate=equate,
        mean=mean,
        sd=sd,
        aperture=aperture,
        size=size,
        gamma=gamma,
        with_sources=with_sources,
    )
    say(f"Picked {counted(len(picked.rows), 'stimulus', 'stimuli')} into {picked.folder}")
    for remark in picked.remarks:
        say(remark)
    if picked.balanced:
        _print_balance(picked, labels=str(balance))
    if picked.proof:
        _print_equating(picked)
    if picked.short:
        _print_short_groups(picked, n_wanted=best or 1)


def _print_balance(picked: Picked, labels: str) -> None:
    from factory.sets.selection.balancing import cell_name

    counts = [f"{count:,} {cell_name(cell)}" for cell, count in picked.balanced.items()]
    say(f"Balanced by {labels}: {', '.join(counts)}")


def _print_short_groups(picked: Picked, n_wanted: int) -> None:
    shortfall = f"{counted(len(picked.short), 'group')} fell short of {n_wanted}"
    if len(picked.short) > MAX_LISTED:
        shortfall += f"; the first {MAX_LISTED}"
    say(f"{shortfall}:")
    print_records(picked.short[:MAX_LISTED])


def _print_equating(picked: Picked) -> None:
    say("Equated. The range over each group's files, in gray levels of 255 and in light from 0 to 1:")
    print_records([_with_ranges(row) for row in picked.proof])
    if picked.kept_contrast < _FULL_CONTRAST:
        say(
            f"The SD is {picked.kept_contrast:.0%} of the set's average, as {picked.limiting_image} would clip with "
            "more. Leave such an image out with --where, or try --mean."
        )
    whole_set = picked.proof[0]
    if whole_set["most_clipped_percent"] > _CLIPPED_PERCENT:
        say(f"Up to {whole_set['most_clipped_percent']} % of an image's pixels are at an end of the range.")
    if whole_set.get("histogram_gap", 0) > _HISTOGRAM_GAP:
        say(
            f"The histograms still differ by up to {whole_set['histogram_gap']} gray levels. A window changes them, "
            "and an image with large flat areas is not matched exactly, as that would speckle it."
        )
    has_objects = "least_background" in whole_set
    if has_objects and whole_set["most_background"] - whole_set["least_background"] > _BACKGROUND_RANGE:
        say(
            "The objects' backgrounds now differ, as each image is equated as a whole. For one background, make the "
            "stimuli with object_mean: 130."
        )


def _with_ranges(row: Mapping[str, object]) -> dict[str, object]:
    """Joins columns such as `least_sd` and `most_sd` into one, `sd`, so that the table fits a terminal."""
    joined = dict(row)
    for name in row:
        if name.startswith("least_"):
            most = joined.pop(name.replace("least_", "most_", 1))
            joined[name] = f"{row[name]} to {most}"
    return {name.removeprefix("least_").replace("_", " "): value for name, value in joined.items()}
