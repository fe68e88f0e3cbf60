"""Writes the local folders and files that commands hand to users, such as a picked set or a report.

Each is written in a hidden staging folder and gets its name at the end, so that it is there whole or not at all.
"""

import functools
import json
import os
import re
import shutil
import unicodedata
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from factory.errors import BadInput
from factory.store import processes
from factory.store.schema import MARKER
from factory.store.storage.local import retry_while_locked
from factory.store.storage.opening import is_s3

Location = str | os.PathLike[str]

# What Finder, Explorer and Dolphin put into a folder that someone has merely looked at, in lower case.
_CLUTTER = (".ds_store", ".localized", "icon\r", "thumbs.db", "ehthumbs.db", "desktop.ini", ".directory")
_WRITER = "stimulus-factory-writer.json"  # in a staging folder, this file names the process that is writing there
_LONGEST_NAME = 70


def read_marker(folder: Path) -> dict[str, Any]:
    """Returns what a command noted about a folder that it wrote, such as its `kind`. Other folders have no facts."""
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads((folder / MARKER).read_bytes()))
    return {}


def update_marker(folder: Path, **facts: object) -> None:
    """Adds to the facts of a folder, which `read_marker` returns."""
    (folder / MARKER).write_text(json.dumps(read_marker(folder) | facts))


@contextmanager
def new_folder(to: Location, kind: str, replace: bool = False) -> Iterator[Path]:
    """Yields a hidden folder that takes the name `to` at the end.

    With `replace`, `to` may already be a folder of the same `kind`.
    """
    with _local_path(to) as final:
        _clear_abandoned(final)
        is_occupied = final.exists() and not _is_empty_folder(final)
        may_replace = replace and read_marker(final).get("kind") == kind
        if is_occupied and not may_replace:
            raise BadInput(f"--to {to}: is already there and is not empty; name a new folder")
        with _staging_folder(final) as staging:
            partial = staging / "folder"
            partial.mkdir()
            update_marker(partial, kind=kind)
            yield partial
            _check_not_cleared(staging, to)
            if is_occupied:
                _replace_own_files(partial, final)
            else:
                _remove_empty_folder(final)
                retry_while_locked(lambda: partial.rename(final))


@contextmanager
def new_file(to: Location, may_replace: Callable[[Path], bool]) -> Iterator[Path]:
    """Yields a hidden path whose file takes the name `to` at the end.

    If `to` is already a file, `may_replace` is asked whether the same command wrote it.
    """
    with _local_path(to) as final:
        _clear_abandoned(final)
        if final.exists() and not (final.is_file() and may_replace(final)):
            raise BadInput(f"--to {to}: is already there, and this command did not write it; name a new file")
        with _staging_folder(final) as staging:
            partial = staging / final.name
            yield partial
            _check_not_cleared(staging, to)
            retry_while_locked(lambda: partial.replace(final))


@contextmanager
def _local_path(to: Location) -> Iterator[Path]:
    """Yields the absolute path, and words the file system's errors as problems with `--to`."""
    if is_s3(str(to)):
        raise BadInput(f"--to {to}: must be a local path")
    try:
        yield Path(to).expanduser().resolve()
    except OSError as error:
        if error.errno is None:  # it came from the store that is being read, and not from this folder
            raise
        raise BadInput(f"--to {to}: {error.strerror}") from None


@contextmanager
def _staging_folder(final: Path) -> Iterator[Path]:
    """Yields a hidden folder beside `final`, which outlasts the block only if the process is killed."""
    staging = final.with_name(f".{final.name}-{uuid.uuid4().hex[:8]}")
    staging.mkdir(parents=True)
    try:
        (staging / _WRITER).write_text(json.dumps(processes.this_process()))
        yield staging
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _clear_abandoned(final: Path) -> None:
    """Deletes the staging folders that killed commands have left beside `final`."""
    eight_hex_digits = "[0-9a-f]" * 8
    for staging in final.parent.glob(f".*-{eight_hex_digits}"):
        with suppress(OSError):  # another user's folder must not stop this command
            if _is_abandoned(staging, final):
                # The writer's file goes first, so that a writer that is alive after all notices its loss.
                (staging / _WRITER).unlink(missing_ok=True)
                shutil.rmtree(staging)


def _is_abandoned(staging: Path, final: Path) -> bool:
    if staging.is_symlink() or not staging.is_dir():
        return False
    writer = None
    with suppress(FileNotFoundError, ValueError):
        writer = json.loads((staging / _WRITER).read_bytes())
    if processes.is_of_this_machine(writer):
        return processes.has_ended(writer)
    # Another machine's writer cannot be asked, and release 0.2.0 named none. Such a folder is cleared only by a
    # command that writes to the same name, as only one of the two could succeed anyway.
    if staging.name.rpartition("-")[0] != f".{final.name}":
        return False
    # A user's own hidden folder could have such a name, so its content must be that of a staging folder too.
    names = {path.name for path in staging.iterdir()}
    has_our_files = _WRITER in names or MARKER in names
    has_only_the_unfinished_result = names <= {final.name} or names == {"folder"}
    return has_our_files or has_only_the_unfinished_result


def _check_not_cleared(staging: Path, to: Location) -> None:
    """Refuses a staging folder that another command has cleared, as it has lost the files that were written first."""
    if not (staging / _WRITER).exists():
        raise BadInput(f"--to {to}: another command began to write there meanwhile; name a new one")


def _is_clutter(path: Path) -> bool:
    name = path.name.lower()
    # macOS keeps a file's attributes in `._NAME`, on drives that cannot hold them.
    return path.is_file() and (name in _CLUTTER or name.startswith("._"))


def _is_empty_folder(path: Path) -> bool:
    return path.is_dir() and all(_is_clutter(child) for child in path.iterdir())


def _remove_empty_folder(folder: Path) -> None:
    if not folder.exists():
        return
    for path in list(folder.iterdir()):
        if _is_clutter(path):
            retry_while_locked(path.unlink)
    folder.rmdir()


def _replace_own_files(partial: Path, final: Path) -> None:
    """Moves the new files over those of the same names. Any other files in `final` are the user's, and stay."""
    for path in partial.iterdir():
        if path.is_dir():
            shutil.rmtree(final / path.name, ignore_errors=True)
        retry_while_locked(functools.partial(path.replace, final / path.name))


def safe_name(text: str) -> str:
    """Turns any text into a short file name in ASCII, which every experiment program can open."""
    in_ascii = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    name = re.sub(r"[^\w.]+", "-", in_ascii).strip("-.")
    if not name:
        return "x"
    return name[:_LONGEST_NAME]


def write_file(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
