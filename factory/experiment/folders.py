"""The local folders that commands hand to users: whole or not at all, with names that are safe everywhere."""

import functools
import json
import re
import shutil
import unicodedata
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from factory.errors import BadInput
from factory.experiment.target import Location
from factory.experiment.writing import for_experiments, unguarded, write_table
from factory.inputs.tables import read_table
from factory.store.base import is_s3
from factory.store.database import Row
from factory.store.local import once_unlocked
from factory.store.schema import MARKER


def kind_of(folder: Path) -> str | None:
    with suppress(OSError, ValueError, AttributeError):
        return json.loads((folder / MARKER).read_bytes()).get("kind")
    return None


@contextmanager
def new_folder(to: Location, kind: str, replace: bool = False) -> Iterator[Path]:
    """Yields a hidden folder that takes the name `to` at the end. `replace` allows an earlier one of the same kind."""
    if is_s3(str(to)):
        raise BadInput(f"--to {to}: must be a local folder")
    final = Path(to).expanduser().resolve()
    partial = final.with_name(f".{final.name}-{uuid.uuid4().hex[:8]}")
    try:
        occupied = final.exists() and (not final.is_dir() or any(final.iterdir()))
        if occupied and not (replace and kind_of(final) == kind):
            raise BadInput(f"--to {to}: is already there and is not empty; name a new folder")
        partial.mkdir(parents=True)
        (partial / MARKER).write_text(json.dumps({"kind": kind}))
        yield partial
        if occupied:
            _replace_own_files(partial, final)
        else:
            if final.exists():
                final.rmdir()
            once_unlocked(lambda: partial.rename(final))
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
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(data)


def write_csv(path: Path, rows: Sequence[Row]) -> None:
    path.parent.mkdir(exist_ok=True)
    with path.open("w", encoding="utf-8", newline="") as file:
        write_table(file, rows[0], (row.values() for row in rows), for_experiments)


def read_set(location: Location) -> tuple[Path, list[Row]]:
    """A picked set's folder and rows. Users may have deleted rows, or saved the table from a spreadsheet."""
    table = Path(location) if Path(location).is_file() else Path(location) / "stimuli.csv"
    if not table.is_file():
        raise BadInput(f"{location} has no stimuli.csv; make a set with `factory pick`")
    try:
        rows = [{k: unguarded(v) for k, v in row.cells.items()} for row in read_table(table.read_bytes(), ["id"])]
    except BadInput as error:
        raise BadInput(*(f"{table}: {problem}" for problem in error.problems)) from None
    if not rows:
        raise BadInput(f"{table} lists no stimuli")
    if lacking := [name for name in ("source", "variant", "image", "original") if name not in rows[0]]:
        raise BadInput(f"{table} lacks the column {lacking[0]!r}; pick the set again")
    files = {row[name] for row in rows for name in ("image", "original")}
    if missing := sorted(name for name in files if not (table.parent / name).is_file()):
        raise BadInput(
            *(f"{table.parent / name} is missing; delete its row, or pick the set again" for name in missing)
        )
    return table.parent, list({row["id"]: row for row in rows}.values())


def carried(row: Row) -> Row:
    """What a trial list repeats of a set's row."""
    names = ("id", "source", "variant", "model", "seed", "image_sha256")
    return {name: row[name] for name in names if name in row} | {k: v for k, v in row.items() if k.startswith("label_")}
