"""The `factory` command, and its exit statuses."""

import io
import signal
import sys

import typer

from factory import __version__
from factory.commands import experimenting, making, reading
from factory.commands.output import complain, say
from factory.errors import BadInput, Damaged, StoreUnavailable

_MOST_PROBLEMS = 100

app = typer.Typer(
    help="Texture and texform stimuli for vision science. TARGET is a manifest, or an output folder or s3:// location.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for command in (
    *(making.init, making.models, making.plan, making.run),
    *(reading.status, reading.query, reading.compare, reading.verify),
    *(experimenting.report, experimenting.pick, experimenting.screen),
):
    app.command()(command)
app.add_typer(experimenting.trials, name="trials")


def _show_version(asked: bool) -> None:
    if asked:
        say(f"stimulus-factory {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: bool = typer.Option(False, "--version", callback=_show_version, help="Show the version."),
) -> None:
    """Holds the options that come before a command."""


def main() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # so that half-written folders are cleared away
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        app(prog_name="factory")
    except BadInput as error:
        for problem in error.problems[:_MOST_PROBLEMS]:
            complain(f"error: {problem}")
        if len(error.problems) > _MOST_PROBLEMS:
            complain(f"and {len(error.problems) - _MOST_PROBLEMS} more problems")
        sys.exit(2)
    except (Damaged, StoreUnavailable) as error:
        complain(f"error: {error}")
        sys.exit(1)
