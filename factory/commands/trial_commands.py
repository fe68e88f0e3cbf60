"""The commands that turn a picked set into an experiment."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

import factory
from factory.commands.experiment_commands import To
from factory.commands.terminal import say

Set = Annotated[str, typer.Argument(metavar="SET", help="A folder that `factory pick` wrote.")]
Against = Annotated[str, typer.Option(metavar="original|synthesis", help="What a stimulus is paired with.")]
Observers = Annotated[int | None, typer.Option(help="How many lists to draw, one for each.  [default: 36]")]
Repeats = Annotated[int, typer.Option(help="Trials for each source and variant, in each block.")]
Seed = Annotated[int, typer.Option(help="The same seed gives the same trials.")]
Background = Annotated[int | None, typer.Option(help="The screen's gray level.  [default: the set's, or 128]")]
Runner = Annotated[str | None, typer.Option(metavar="jspsych|psychopy", help="Add an experiment that runs.")]

Durations = Annotated[
    list[str] | None, typer.Option(metavar="MS", help="Several, such as 200,2000, give a block each.  [default: 200]")
]
Degrees = Annotated[float | None, typer.Option(help="Resample to this width.  [default: pixel for pixel]")]
Distance = Annotated[float | None, typer.Option(help="From the eyes to the screen.  [default: 60]")]
Screen = Annotated[float | None, typer.Option(help="The screen's width. Without it, the experiment asks.")]

Host = Annotated[
    str | None,
    typer.Option(metavar="datapipe|jatos|php|json|form", help="What receives the data."),
]
DataPipeId = Annotated[str | None, typer.Option(metavar="ID", help="The experiment's ID at DataPipe.")]
SaveUrl = Annotated[str | None, typer.Option(metavar="URL", help="A server of your own, to which the data are posted.")]
CompletionUrl = Annotated[str | None, typer.Option(metavar="URL", help="Where observers go at the end.")]
Local = Annotated[bool, typer.Option("--local-jspsych", help="Load jsPsych from `npm install`, not unpkg.com.")]

trials = typer.Typer(help="Write trials, and an experiment that runs them, from a picked set.", no_args_is_help=True)


def _given(context: typer.Context) -> dict[str, Any]:
    """The options have the names of the Python functions' arguments."""
    return {name: value for name, value in context.params.items() if value not in (None, ())}


def _say_what_next(rows: Sequence[dict[str, Any]], to: str) -> None:
    from factory.store.folders import facts_of

    lists = rows[-1]["list"]
    say(f"Wrote {lists:,} list{'' if lists == 1 else 's'} of {rows[-1]['trial']:,} trials to {to}.")
    procedure = facts_of(Path(to).expanduser()).get("procedure")
    if not procedure:
        say(f"Give each observer one of the tables in {to}/lists.")
        return
    if procedure["runner"] == "psychopy":
        say(f"Run {to}/experiment.py in PsychoPy. It hands out the lists in turn, and saves into {to}/data.")
        return

    host = procedure["host"]
    if procedure["local_jspsych"]:
        say(f"Run `npm install` in {to}/site.")
    if host == "jatos":
        say(f"Import {to}/study.jzip into JATOS.")
    elif host == "php":
        say(f"Put {to}/site on a web server with PHP. It saves into a folder `data` beside the site's folder.")
    elif host:
        say(f"Put {to}/site on a web host.")
    else:
        say(f"Open {to}/site/index.html, or put {to}/site on a web host. Each observer ends with a file to give you.")
    if host == "datapipe":
        say(f"In DataPipe, enable data collection, and condition assignment with {lists} conditions.")
    if host in ("json", "form"):
        say("Your server must reply with status 201 once it has saved. Otherwise observers are asked to send a file.")
    say(f"Publish nothing else. Keep {to} as it is: `factory results` needs its trials.csv.")


@trials.command()
def oddity(
    context: typer.Context,
    stimulus_set: Set,
    to: To,
    observers: Observers = None,
    repeats: Repeats = 5,
    seed: Seed = 0,
    background: Background = None,
    runner: Runner = None,
    duration_ms: Durations = None,
    response_ms: Annotated[
        int | None, typer.Option(help="To answer, once the patches are gone.  [default: 1200]")
    ] = None,
    practice: Annotated[int | None, typer.Option(help="Trials in each round of practice.  [default: 30]")] = None,
    degrees: Degrees = None,
    gap_degrees: Annotated[float | None, typer.Option(help="From fixation to a patch's edge.  [default: 3]")] = None,
    distance_cm: Distance = None,
    screen_cm: Screen = None,
    host: Host = None,
    datapipe_id: DataPipeId = None,
    save_url: SaveUrl = None,
    completion_url: CompletionUrl = None,
    local_jspsych: Local = False,
) -> None:
    """The three-alternative task of Wallis et al. (2017), on crops of textures."""
    _say_what_next(factory.oddity_trials(**_given(context)), to)


@trials.command()
def abx(
    context: typer.Context,
    stimulus_set: Set,
    to: To,
    against: Against = "original",
    observers: Observers = None,
    repeats: Repeats = 4,
    seed: Seed = 0,
    background: Background = None,
    runner: Runner = None,
    duration_ms: Durations = None,
    practice: Annotated[int | None, typer.Option(help="Trials of practice before each block.  [default: 10]")] = None,
    degrees: Degrees = None,
    distance_cm: Distance = None,
    screen_cm: Screen = None,
    host: Host = None,
    datapipe_id: DataPipeId = None,
    save_url: SaveUrl = None,
    completion_url: CompletionUrl = None,
    local_jspsych: Local = False,
) -> None:
    """Two whole pictures at fixation, one after the other, and then one of them again."""
    _say_what_next(factory.abx_trials(**_given(context)), to)


@trials.command()
def naming(
    context: typer.Context,
    stimulus_set: Set,
    to: To,
    seed: Seed = 0,
    runner: Runner = None,
    language: Annotated[str | None, typer.Option(help="In which observers are to answer.  [default: English]")] = None,
    degrees: Degrees = None,
    distance_cm: Distance = None,
    screen_cm: Screen = None,
    host: Host = None,
    datapipe_id: DataPipeId = None,
    save_url: SaveUrl = None,
    completion_url: CompletionUrl = None,
    local_jspsych: Local = False,
) -> None:
    """Shuffled lists that show an observer each object once."""
    _say_what_next(factory.naming_trials(**_given(context)), to)
