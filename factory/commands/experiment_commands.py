"""The commands that lead from a catalog to an experiment."""

from typing import Annotated

import typer

import factory
from factory.commands.catalog_commands import TargetArgument, Where
from factory.commands.progress import showing_progress
from factory.commands.terminal import say, table
from factory.machine import keep_freed_memory

To = Annotated[str, typer.Option(metavar="DIR", help="A new local folder.")]
Set = Annotated[str, typer.Argument(metavar="SET", help="A folder that `factory pick` wrote.")]
Seed = Annotated[int, typer.Option(help="The same seed gives the same trials.")]

trials = typer.Typer(help="Write trial images and lists from a picked set.", no_args_is_help=True)


def report(target: TargetArgument, to: To, where: Where = None) -> None:
    """Write a page of pictures and plots that works offline."""
    say(f"Wrote {factory.report(target, to, where)}")


def pick(
    target: TargetArgument,
    to: To,
    where: Where = None,
    best: Annotated[int | None, typer.Option(metavar="K", help="Keep the K lowest of each group.")] = None,
    by: Annotated[str, typer.Option(metavar="EXPR", help="What --best ranks by, in SQL.")] = "loss_after_matching",
    per: Annotated[str, typer.Option(metavar="COLUMNS", help="What makes a group.")] = "source,variant",
    balance: Annotated[str | None, typer.Option(metavar="LABEL", help="Keep equal numbers of its values.")] = None,
    bits: Annotated[int, typer.Option(help="8, or 16 to copy the masters.")] = 8,
) -> None:
    """Freeze a set: images, originals, stimuli.csv and methods.md."""
    picked = factory.pick(target, to, where, best, by, per, balance, bits)
    say(f"Picked {len(picked.rows):,} stimuli into {picked.folder}")
    if picked.balanced:
        say(f"Balanced by {balance}: " + ", ".join(f"{count:,} {value}" for value, count in picked.balanced.items()))
    if picked.short:
        say(f"{len(picked.short):,} groups fell short of {best or 1}{'; the first 50' * (len(picked.short) > 50)}:")
        table(list(picked.short[0]), [list(row.values()) for row in picked.short[:50]])


def screen(
    target: TargetArgument,
    responses: Annotated[str | None, typer.Option(metavar="CSV", help="People's scored answers.")] = None,
    participant: Annotated[str | None, typer.Option(help="Whose they are, if the file does not say.")] = None,
    where: Where = None,
    repeat: Annotated[
        str | None, typer.Option(metavar="session|correction", help="What a participant's repeated answers are.")
    ] = None,
    id_column: Annotated[str | None, typer.Option(metavar="NAME", help="Holds each stimulus's id or image.")] = None,
    score_column: Annotated[str | None, typer.Option(metavar="NAME", help="Holds 1 where it was recognized.")] = None,
    participant_column: Annotated[str | None, typer.Option(metavar="NAME", help="Holds who answered.")] = None,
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
            on_remark=remarks.append,
        )
    if responses:
        say(f"Added or rescored {added:,} responses; {known:,} were there already. See recognized_fraction.")
        for remark in remarks:
            say(remark)
    else:
        say(f"Classified {added:,} stimuli; {known:,} were done already. See likeness and classifier_rank.")
        say("This is a model's pre-screen, and no substitute for asking people.")


@trials.command()
def oddity(
    stimulus_set: Set,
    to: To,
    repeats: Annotated[int, typer.Option(help="Trials for each source and variant.")] = 5,
    seed: Seed = 0,
    background: Annotated[int, typer.Option(help="The display's gray level, into which the patches fade.")] = 128,
) -> None:
    """The three-alternative task of Wallis et al. (2017)."""
    say(f"Wrote {len(factory.oddity_trials(stimulus_set, to, repeats, seed, background)):,} trials to {to}")


@trials.command()
def naming(stimulus_set: Set, to: To, seed: Seed = 0) -> None:
    """Shuffled lists that show an observer each object once."""
    rows = factory.naming_trials(stimulus_set, to, seed)
    say(f"Wrote {rows[-1]['list']:,} lists of {rows[-1]['trial']:,} trials to {to}. Give each observer one list.")
