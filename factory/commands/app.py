"""The `factory` command, and its exit statuses."""

import atexit
import errno
import gc
import io
import signal
import sys

import typer

from factory import __version__
from factory.commands import catalog_commands, experiment_commands, machine_commands, manifest_commands, trial_commands
from factory.commands.terminal import complain, say
from factory.errors import BadInput, Damaged, StoreUnavailable, SynthesisFailed
from factory.machine import address_space_advice, ending_signals

_MOST_PROBLEMS = 100
_OBJECTS_BETWEEN_COLLECTIONS = 20_000

app = typer.Typer(
    help="Texture and texform stimuli for vision science. TARGET is a manifest, or an output folder or s3:// location.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for command in (
    manifest_commands.init,
    manifest_commands.models,
    manifest_commands.try_out,
    manifest_commands.plan,
    manifest_commands.run,
    machine_commands.check,
    catalog_commands.status,
    catalog_commands.query,
    catalog_commands.compare,
    catalog_commands.statistics,
    catalog_commands.verify,
    catalog_commands.remove,
    experiment_commands.report,
    experiment_commands.pick,
    experiment_commands.screen,
    experiment_commands.results,
):
    app.command(command.__name__.removesuffix("_out"))(command)  # Python keeps the word `try` for itself
app.add_typer(trial_commands.trials, name="trials")


def _show_version(asked: bool) -> None:
    if asked:
        say(f"stimulus-factory {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: bool = typer.Option(False, "--version", callback=_show_version, help="Show the version."),
) -> None:
    """Holds the options that come before a command."""


def _skip_last_collection() -> None:
    # Triton, which comes with timm and torchvision, prints a page about leaks unless its objects are collected.
    if "triton" not in sys.modules:
        gc.freeze()


def main() -> None:
    # Loading PyTorch makes a great many objects that never die. Searching them for cycles is slow.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(_skip_last_collection)
    for number in ending_signals():
        signal.signal(number, lambda *_: sys.exit(143))  # so that half-written folders are cleared away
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
    except (Damaged, StoreUnavailable, SynthesisFailed) as error:
        complain(f"error: {error}")
        sys.exit(1)
    except Exception as error:
        if (cause := _shortage(error)) is None:
            raise
        complain(f"error: {cause}")
        sys.exit(1)


def _shortage(error: Exception) -> str | None:
    """What the machine lacks, if that is the likely cause. Libraries report it in every way imaginable."""
    what = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0][:200]}"
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT) or "No usable temporary" in what:
        return f"the disk for temporary files or the cache is full; free it, or set TMPDIR or FACTORY_CACHE ({what})"
    if advice := address_space_advice():
        return f"{advice} ({what})"
    return "out of memory; use a smaller size, or fewer workers" if isinstance(error, MemoryError) else None
