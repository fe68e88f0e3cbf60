"""The local folders and files that commands hand to users: whole or not at all, with names that are safe everywhere."""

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
from factory.store.local import once_unlocked
from factory.store.opening import is_s3
from factory.store.schema import MARKER

Location = str | os.PathLike[str]


def facts_of(folder: Path) -> dict[str, Any]:
    """What a command noted of a folder that it wrote, such as its `kind`. Empty for any other."""
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads((folder / MARKER).read_bytes()))
    return {}


def note_facts(folder: Path, **facts: object) -> None:
    (folder / MARKER).write_text(json.dumps(facts_of(folder) | facts))


@contextmanager
def new_folder(to: Location, kind: str, replace: bool = False) -> Iterator[Path]:
    """Yields a hidden folder that takes the name `to` at the end. `replace` allows an earlier one of the same kind."""
    with _beside(to) as (final, partial):
        occupied = final.exists() and (not final.is_dir() or any(final.iterdir()))
        if occupied and not (replace and facts_of(final).get("kind") == kind):
            raise BadInput(f"--to {to}: is already there and is not empty; name a new folder")
        partial.mkdir(parents=True)
        note_facts(partial, kind=kind)
        yield partial
        if occupied:
            _replace_own_files(partial, final)
        else:
            if final.exists():
                final.rmdir()
            once_unlocked(lambda: partial.rename(final))


@contextmanager
def new_file(to: Location, may_replace: Callable[[Path], bool]) -> Iterator[Path]:
    """Yields a hidden path whose file takes the name `to` at the end."""
    with _beside(to) as (final, partial):
        if final.exists() and not (final.is_file() and may_replace(final)):
            raise BadInput(f"--to {to}: is already there, and this command did not write it; name a new file")
        partial.mkdir(parents=True)
        yield partial / final.name
        once_unlocked(lambda: (partial / final.name).replace(final))


@contextmanager
def _beside(to: Location) -> Iterator[tuple[Path, Path]]:
    """Yields the path, and that of a hidden folder beside it, which does not outlast the block."""
    if is_s3(str(to)):
        raise BadInput(f"--to {to}: must be a local path")
    final = Path(to).expanduser().resolve()
    partial = final.with_name(f".{final.name}-{uuid.uuid4().hex[:8]}")
    try:
        yield final, partial
    except OSError as error:
        if error.errno is None:  # the store's, not this folder's
            raise
        raise BadInput(f"--to {to}: {error.strerror}") from None
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _replace_own_files(partial: Path, final: Path) -> None:
    """What the user has put beside them stays."""
    for path in partial.iterdir():
        if path.is_dir():
            shutil.rmtree(final / path.name, ignore_errors=True)
        once_unlocked(functools.partial(path.replace, final / path.name))


def safe_name(text: str) -> str:
    """ASCII, which every experiment program can open."""
    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    return re.sub(r"[^\w.]+", "-", plain).strip("-.")[:70] or "x"


def write_file(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
