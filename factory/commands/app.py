"""The `factory` command: the list of its subcommands, and its exit statuses."""

import atexit
import errno
import gc
import io
import signal
import sys
from typing import Annotated

import typer

from factory import __version__
from factory.commands import (
    answer_commands,
    catalog_commands,
    direct_commands,
    manifest_commands,
    set_commands,
    trial_commands,
)
from factory.commands.exit_status import ExitStatus
from factory.commands.terminal import say, say_aside
from factory.errors import BadInput, Damaged, StoreUnavailable, SynthesisFailed
from factory.machine import address_space_advice, ending_signals

_MAX_PROBLEMS_SHOWN = 100
_OBJECTS_BETWEEN_COLLECTIONS = 20_000

app = typer.Typer(
    help="Make texture and texform stimuli for vision science, and the experiments that show them.",
    epilog="A study goes: init, plan, run, report, pick, trials, results. `factory COMMAND --help` explains each.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
# `factory --help` lists the commands in this order, each with the first sentence of its docstring.
app.command("init")(manifest_commands.init)
app.command("models")(manifest_commands.models)
app.command("try")(direct_commands.try_out)
app.command("plan")(manifest_commands.plan)
app.command("run")(manifest_commands.run)
app.command("check")(direct_commands.check)
app.command("status")(catalog_commands.status)
app.command("query")(catalog_commands.query)
app.command("compare")(catalog_commands.compare)
app.command("statistics")(catalog_commands.statistics)
app.command("verify")(catalog_commands.verify)
app.command("remove")(catalog_commands.remove)
app.command("report")(set_commands.report)
app.command("pick")(set_commands.pick)
app.command("screen")(answer_commands.screen)
app.command("results")(answer_commands.results)
app.add_typer(trial_commands.trials, name="trials")


def _show_version(is_asked: bool) -> None:
    if is_asked:
        say(f"stimulus-factory {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Declares the options that come before a command."""


def main() -> None:
    _set_up_process()
    try:
        app(prog_name="factory")
    except BadInput as error:
        _print_problems(error)
        sys.exit(ExitStatus.BAD_INPUT)
    except (Damaged, StoreUnavailable, SynthesisFailed) as error:
        say_aside(f"error: {error}")
        sys.exit(ExitStatus.FAILED)
    except Exception as error:
        shortage = _describe_shortage(error)
        if shortage is None:
            raise
        say_aside(f"error: {shortage}")
        sys.exit(ExitStatus.FAILED)


def _set_up_process() -> None:
    # Loading PyTorch makes a great many objects that never die. Searching them for cycles is slow.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(_skip_last_collection)
    # Unlike the default handler, `sys.exit` runs the `finally` blocks that clear away half-written folders.
    for number in ending_signals():
        signal.signal(number, lambda *_: sys.exit(ExitStatus.TERMINATED))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")


def _skip_last_collection() -> None:
    # Triton, which comes with timm and torchvision, prints a page about leaks unless its objects are collected.
    if "triton" not in sys.modules:
        gc.freeze()


def _print_problems(error: BadInput) -> None:
    for problem in error.problems[:_MAX_PROBLEMS_SHOWN]:
        say_aside(f"error: {problem}")
    if len(error.problems) > _MAX_PROBLEMS_SHOWN:
        say_aside(f"and {len(error.problems) - _MAX_PROBLEMS_SHOWN} more problems")


def _describe_shortage(error: Exception) -> str | None:
    """Says what the machine lacks, if that is the likely cause of an unexpected error."""
    first_line, _, _ = str(error).strip().partition("\n")
    summary = f"{type(error).__name__}: {first_line[:200]}"
    is_disk_full = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
    # `tempfile` reports a full disk in words of its own.
    if is_disk_full or "No usable temporary" in summary:
        return f"the disk for temporary files or the cache is full; free it, or set TMPDIR or FACTORY_CACHE ({summary})"
    if advice := address_space_advice():
        return f"{advice} ({summary})"
    if isinstance(error, MemoryError):
        return "out of memory; use a smaller size, or fewer workers"
    return None
