"""Freezes a set of stimuli in a folder, with their originals, their rows and a methods paragraph."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from factory.errors import BadInput
from factory.experiment.catalog_view import CatalogView, Location, open_view
from factory.experiment.csv_files import write_csv
from factory.experiment.folders import new_folder, safe_name, write_file
from factory.experiment.methods import methods_text
from factory.experiment.selection import Rule, counts_of, select
from factory.inputs.images import decode_png, encode_png
from factory.store.base import in_threads
from factory.store.database import Row

_FIRST_COLUMNS = ("image", "original", "id", "source", "variant", "model", "seed")


@dataclass
class Picked:
    folder: Path
    rows: list[Row]  # as in stimuli.csv
    short: list[Row]  # the groups with fewer than asked for, each with the number `picked`
    balanced: dict[object, int]  # for each value of the `balance` column, how many stimuli have it


def pick(
    target: Location,
    to: Location,
    where: str | None = None,
    best: int | None = None,
    by: str = "loss_after_matching",
    per: str | Sequence[str] = "source,variant",
    balance: str | None = None,
    bits: int = 8,
) -> Picked:
    """Of the rows that pass `where`, keeps the `best` with the lowest `by` in each group of `per`.

    `balance` names a column, usually a label, whose values then get equal numbers within each variant.
    """
    if bits not in (8, 16):
        raise BadInput(f"--bits must be 8 or 16, not {bits}")
    names = per.split(",") if isinstance(per, str) else per
    rule = Rule(
        where, best, by, tuple(dict.fromkeys(name.strip().lower() for name in names)), balance and balance.lower()
    )
    view = open_view(target)
    with new_folder(to, "set") as folder:
        rows, short = view.read(lambda database: select(database, rule, view.study is not None), checked=True)
        paths = _paths(rows)
        hashes = {row["image"]: row["image_sha256"] for row in rows}
        for _ in in_threads(lambda key: export(view, key, hashes.get(key), folder / paths[key], bits), paths):
            pass
        rows = [
            dict.fromkeys(_FIRST_COLUMNS) | row | {"image": paths[row["image"]], "original": paths[row["original"]]}
            for row in rows
        ]
        write_csv(folder / "stimuli.csv", rows)
        (folder / "methods.md").write_text(methods_text(rows, rule, bits), encoding="utf-8")
    return Picked(Path(to), rows, short, counts_of(rows, rule.balance))


def export(view: CatalogView, key: str, sha256: str | None, path: Path, bits: int = 8) -> None:
    master = view.png(key, sha256)
    write_file(path, master if bits == 16 else encode_png(decode_png(master), bits))


def _paths(rows: Sequence[Row]) -> dict[str, str]:
    """For each stored key. Names that would collide, also where letter case is ignored, get part of their hash."""
    wanted = {}
    for row in rows:
        stem = safe_name(PurePosixPath(row["source"].removeprefix("sample:")).stem)
        wanted[row["image"]] = f"stimuli/{stem}_{safe_name(row['variant'])}_seed{row['seed']}"
        wanted.setdefault(row["original"], f"originals/{stem}_original")
    uses = Counter(name.lower() for name in wanted.values())
    return {
        key: f"{name}.png" if uses[name.lower()] == 1 else f"{name}_{PurePosixPath(key).name[:12]}.png"
        for key, name in wanted.items()
    }
