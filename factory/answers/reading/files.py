"""Finds the files of answers that a command was given."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from factory.catalog.arguments import listed_paths
from factory.errors import BadInput
from factory.inputs.manifest.reading import TABLE_ENDINGS
from factory.store.folders import Location
from factory.store.schema import MARKER

DOUBTS = "doubtful-answers.csv"


class AnswerFiles(NamedTuple):
    tables: list[Path]
    doubts: Path  # it need not exist yet
    copies_of_doubts: list[Path]  # such as a sync program makes


def find_files(given: Location | Sequence[Location] | None, doubts: Location | None) -> AnswerFiles:
    """A folder stands for the tables in it. The file of doubts lies among them, and holds no trials."""
    paths = listed_paths(given)
    if not paths:
        raise BadInput("no file of answers is named")
    first_folder = paths[0] if paths[0].is_dir() else paths[0].parent
    doubts_path = Path(doubts) if doubts else first_folder / DOUBTS

    def holds_doubts(path: Path) -> bool:
        return Path(DOUBTS).stem in path.stem or path.resolve() == doubts_path.resolve()

    found = [table for path in paths for table in (_tables_in(path) if path.is_dir() else [path])]
    tables = [path for path in found if not holds_doubts(path)]
    if not tables:
        raise BadInput("no file of answers is named")
    beside = sorted(doubts_path.parent.glob(f"*{Path(DOUBTS).stem}*")) if not doubts else []
    copies = {path.resolve(): path for path in (*beside, *found) if holds_doubts(path) and _is_table(path)}
    copies.pop(doubts_path.resolve(), None)
    return AnswerFiles(tables, doubts_path, list(copies.values()))


def _tables_in(folder: Path) -> list[Path]:
    """Other subfolders are left alone, as they often hold what was set aside."""
    of_jatos = [*folder.glob("study_result_*/comp-result_*/data.txt"), *folder.glob("comp-result_*/data.txt")]
    if of_jatos:
        tables = of_jatos
    elif (folder / "dataset_description.json").exists():  # the root of a BIDS data set
        tables = [*folder.glob("sub-*/**/sub-*_events.tsv"), *folder.glob("sub-*/**/sub-*_beh.tsv")]
    else:
        tables = list(filter(_is_table, folder.iterdir()))
    if not tables:
        raise BadInput(f"{folder}: holds no table of answers")
    return sorted(tables)


def _is_table(path: Path) -> bool:
    is_hidden = path.name.startswith((".", "~$", MARKER))
    is_sidecar = path.name.startswith(("sub-", "task-")) and path.name.endswith(("_events.json", "_beh.json"))
    return path.suffix.lower() in (*TABLE_ENDINGS, ".json") and not is_hidden and not is_sidecar
