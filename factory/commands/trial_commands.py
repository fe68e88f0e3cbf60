"""The commands that turn a picked set into an experiment."""

from typing import Annotated

import typer

import factory
from factory.commands.experiment_commands import To
from factory.commands.terminal import say

Set = Annotated[str, typer.Argument(metavar="SET", help="A folder that `factory pick` wrote.")]
Seed = Annotated[int, typer.Option(help="The same seed gives the same trials.")]
Runner = Annotated[str | None, typer.Option(metavar="jspsych|psychopy", help="Add an experiment that runs.")]
Distance = Annotated[float | None, typer.Option(help="From the eyes to the screen.  [default: 60]")]
Screen = Annotated[float | None, typer.Option(help="The screen's width. Without it, the experiment asks.")]
SaveUrl = Annotated[str | None, typer.Option(metavar="URL", help="jsPsych posts the data there; else it downloads.")]
Local = Annotated[bool, typer.Option("--local-jspsych", help="Load jsPsych from `npm install`, not from unpkg.com.")]

trials = typer.Typer(help="Write trials, and an experiment that runs them, from a picked set.", no_args_is_help=True)


def _say_how(runner: str | None, to: str, is_local: bool) -> None:
    if (runner or "").lower() == "jspsych":
        first = f"Run `npm install` in {to}/site. " * is_local
        say(f"{first}Open {to}/site/index.html, or put {to}/site on a web host. The rest holds the answers; keep it.")
    elif runner:
        say(f"Run {to}/experiment.py in PsychoPy. It saves into {to}/data.")


@trials.command()
def oddity(
    stimulus_set: Set,
    to: To,
    repeats: Annotated[int, typer.Option(help="Trials for each source and variant.")] = 5,
    seed: Seed = 0,
    background: Annotated[
        int | None, typer.Option(help="The gray level into which the patches fade.  [default: 128, or as corrected]")
    ] = None,
    runner: Runner = None,
    duration_ms: Annotated[int | None, typer.Option(help="200 to fixate, or 2000 to inspect.  [default: 200]")] = None,
    degrees: Annotated[float | None, typer.Option(help="A patch's width.  [default: 3.1]")] = None,
    gap_degrees: Annotated[float | None, typer.Option(help="From fixation to a patch's edge.  [default: 3]")] = None,
    distance_cm: Distance = None,
    screen_cm: Screen = None,
    save_url: SaveUrl = None,
    local_jspsych: Local = False,
) -> None:
    """The three-alternative task of Wallis et al. (2017)."""
    rows = factory.oddity_trials(
        stimulus_set, to, repeats, seed, background, runner,
        duration_ms=duration_ms, degrees=degrees, gap_degrees=gap_degrees, distance_cm=distance_cm, screen_cm=screen_cm,
        save_url=save_url, local_jspsych=local_jspsych,
    )  # fmt: skip
    say(f"Wrote {len(rows):,} trials to {to}")
    _say_how(runner, to, local_jspsych)


@trials.command()
def naming(
    stimulus_set: Set,
    to: To,
    seed: Seed = 0,
    runner: Runner = None,
    degrees: Annotated[float | None, typer.Option(help="A picture's width.  [default: 10]")] = None,
    distance_cm: Distance = None,
    screen_cm: Screen = None,
    save_url: SaveUrl = None,
    local_jspsych: Local = False,
) -> None:
    """Shuffled lists that show an observer each object once."""
    rows = factory.naming_trials(
        stimulus_set, to, seed, runner,
        degrees=degrees, distance_cm=distance_cm, screen_cm=screen_cm, save_url=save_url, local_jspsych=local_jspsych,
    )  # fmt: skip
    say(f"Wrote {rows[-1]['list']:,} lists of {rows[-1]['trial']:,} trials to {to}. Give each observer one list.")
    _say_how(runner, to, local_jspsych)
