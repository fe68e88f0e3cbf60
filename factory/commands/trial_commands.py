"""The commands that turn a picked set into an experiment: `trials oddity`, `trials abx` and `trials naming`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

import factory
from factory.commands.options import NewFolder
from factory.commands.terminal import say
from factory.wording import counted

# Where an option's default here is None, the Python function has the real one, and the help names it.
StimulusSet = Annotated[str, typer.Argument(metavar="SET", help="A folder that `factory pick` wrote.")]
Against = Annotated[
    str,
    typer.Option(metavar="original|synthesis", help="Pair each stimulus with its original, or with another synthesis."),
]
Observers = Annotated[
    int | None, typer.Option(metavar="N", help="How many observers get a list of trials of their own.  [default: 36]")
]
Repeats = Annotated[int, typer.Option(metavar="N", help="Trials for each source and variant, in each block.")]
Seed = Annotated[int, typer.Option(metavar="N", help="The same seed gives the same trials.")]
Background = Annotated[
    int | None,
    typer.Option(metavar="LEVEL", help="The screen's gray level, of 255.  [default: the set's own, or else 128]"),
]
Runner = Annotated[
    str | None,
    typer.Option(metavar="jspsych|psychopy", help="Also write an experiment that shows the trials in this program."),
]

Durations = Annotated[
    list[str] | None,
    typer.Option(
        metavar="MS", help="How long a stimulus is shown. Several, as in 200,2000, give a block each.  [default: 200]"
    ),
]
Degrees = Annotated[
    float | None,
    typer.Option(
        metavar="DEG", help="Resample each stimulus to this visual angle in width.  [default: pixel for pixel]"
    ),
]
Distance = Annotated[
    float | None, typer.Option(metavar="CM", help="The distance from the eyes to the screen.  [default: 60]")
]
ScreenWidth = Annotated[
    float | None, typer.Option(metavar="CM", help="The screen's width. Without it, the experiment asks.")
]

Host = Annotated[
    str | None,
    typer.Option(metavar="datapipe|jatos|php|json|form", help="What receives the data of an online study."),
]
DataPipeId = Annotated[str | None, typer.Option(metavar="ID", help="The experiment's ID at DataPipe.")]
SaveUrl = Annotated[str | None, typer.Option(metavar="URL", help="A server of your own, to which the data are posted.")]
CompletionUrl = Annotated[
    str | None, typer.Option(metavar="URL", help="The page to which observers go at the end, such as Prolific's.")
]
LocalJsPsych = Annotated[
    bool, typer.Option("--local-jspsych", help="Load jsPsych from `npm install`, and not from unpkg.com.")
]

trials = typer.Typer(help="Write the trials of an experiment from a picked set.", no_args_is_help=True)


@trials.command()
def oddity(
    context: typer.Context,
    stimulus_set: StimulusSet,
    to: NewFolder,
    observers: Observers = None,
    repeats: Repeats = 5,
    seed: Seed = 0,
    background: Background = None,
    runner: Runner = None,
    duration_ms: Durations = None,
    response_ms: Annotated[
        int | None, typer.Option(metavar="MS", help="The time to answer once the patches are gone.  [default: 1200]")
    ] = None,
    practice: Annotated[
        int | None, typer.Option(metavar="N", help="Trials in each round of practice.  [default: 30]")
    ] = None,
    degrees: Degrees = None,
    gap_degrees: Annotated[
        float | None, typer.Option(metavar="DEG", help="The gap from fixation to a patch's edge.  [default: 3]")
    ] = None,
    distance_cm: Distance = None,
    screen_cm: ScreenWidth = None,
    host: Host = None,
    datapipe_id: DataPipeId = None,
    save_url: SaveUrl = None,
    completion_url: CompletionUrl = None,
    local_jspsych: LocalJsPsych = False,
) -> None:
    """Ask which of three patches of texture differs. This is the task of Wallis et al. (2017)."""
    rows = factory.oddity_trials(**_arguments_of(context))
    _print_next_steps(rows, to)


@trials.command()
def abx(
    context: typer.Context,
    stimulus_set: StimulusSet,
    to: NewFolder,
    against: Against = "original",
    observers: Observers = None,
    repeats: Repeats = 4,
    seed: Seed = 0,
    background: Background = None,
    runner: Runner = None,
    duration_ms: Durations = None,
    practice: Annotated[
        int | None, typer.Option(metavar="N", help="Trials of practice before each block.  [default: 10]")
    ] = None,
    degrees: Degrees = None,
    distance_cm: Distance = None,
    screen_cm: ScreenWidth = None,
    host: Host = None,
    datapipe_id: DataPipeId = None,
    save_url: SaveUrl = None,
    completion_url: CompletionUrl = None,
    local_jspsych: LocalJsPsych = False,
) -> None:
    """Ask which of two pictures is shown again. They appear whole, at fixation, one after the other."""
    rows = factory.abx_trials(**_arguments_of(context))
    _print_next_steps(rows, to)


@trials.command()
def naming(
    context: typer.Context,
    stimulus_set: StimulusSet,
    to: NewFolder,
    seed: Seed = 0,
    runner: Runner = None,
    language: Annotated[
        str | None, typer.Option(metavar="NAME", help="The language in which observers answer.  [default: English]")
    ] = None,
    degrees: Degrees = None,
    distance_cm: Distance = None,
    screen_cm: ScreenWidth = None,
    host: Host = None,
    datapipe_id: DataPipeId = None,
    save_url: SaveUrl = None,
    completion_url: CompletionUrl = None,
    local_jspsych: LocalJsPsych = False,
) -> None:
    """Ask for the name of each object. An observer sees each object once."""
    rows = factory.naming_trials(**_arguments_of(context))
    _print_next_steps(rows, to)


def _arguments_of(context: typer.Context) -> dict[str, Any]:
    """Returns the command's own parameters that have a value. The Python functions take them under the same names."""
    return {name: value for name, value in context.params.items() if value not in (None, ())}


def _print_next_steps(rows: Sequence[Mapping[str, Any]], folder: str) -> None:
    from factory.store.folders import read_marker

    # Lists, and the trials in each, are numbered from 1.
    n_lists = rows[-1]["list"]
    n_trials = rows[-1]["trial"]
    say(f"Wrote {counted(n_lists, 'list')} of {counted(n_trials, 'trial')} to {folder}.")
    procedure = read_marker(Path(folder).expanduser()).get("procedure")
    if not procedure:
        say(f"Give each observer one of the tables in {folder}/lists.")
    elif procedure["runner"] == "psychopy":
        say(f"Run {folder}/experiment.py in PsychoPy. It hands out the lists in turn, and saves into {folder}/data.")
    else:
        if procedure["local_jspsych"]:
            say(f"Run `npm install` in {folder}/site.")
        _print_how_to_host(procedure["host"], folder, n_lists)
        say(f"Publish nothing else. Keep {folder} as it is: `factory results` needs its trials.csv.")


def _print_how_to_host(host: str | None, folder: str, n_lists: int) -> None:
    match host:
        case "jatos":
            say(f"Import {folder}/study.jzip into JATOS.")
        case "php":
            say(f"Put {folder}/site on a web server with PHP. It saves into a folder `data` beside the site's folder.")
        case "datapipe":
            say(f"Put {folder}/site on a web host.")
            say(f"In DataPipe, enable data collection, and condition assignment with {n_lists} conditions.")
        case "json" | "form":
            say(f"Put {folder}/site on a web host.")
            say(
                "Your server must reply with status 201 once it has saved. "
                "Otherwise observers are asked to send a file."
            )
        case _:
            say(
                f"Open {folder}/site/index.html, or put {folder}/site on a web host. "
                "Each observer ends with a file to give you."
            )
