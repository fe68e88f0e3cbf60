"""Finds the files of answers among the files and folders that a command was given."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from factory.catalog.arguments import listed_paths
from factory.errors import BadInput
from factory.inputs.manifest.paths import TABLE_ENDINGS
from factory.store.folders import Location
from factory.store.schema import MARKER

_DOUBTS_STEM = "doubtful-answers"


class AnswerFiles(NamedTuple):
    tables: list[Path]  # the files that hold trials
    doubts: Path  # the file in which a person scores the doubtful typed answers; it need not exist yet
    copies_of_doubts: list[Path]  # such as the "conflicted copy" of a sync program


def find_files(locations: Location | Sequence[Location] | None, doubts: Location | None) -> AnswerFiles:
    """A folder stands for the tables in it. Unless `doubts` names its place, the file of doubts lies among them."""
    paths = listed_paths(locations)
    if not paths:
        raise BadInput("no file of answers is named; give one or more files, or their folder")
    files = []
    for path in paths:
        files += _tables_in(path) if path.is_dir() else [path]

    if doubts:
        doubts_path = Path(doubts)
        beside_doubts = []
    else:
        folder = paths[0] if paths[0].is_dir() else paths[0].parent
        doubts_path = folder / f"{_DOUBTS_STEM}.csv"
        beside_doubts = sorted(folder.glob(f"*{_DOUBTS_STEM}*"))

    def holds_doubts(path: Path) -> bool:
        return _DOUBTS_STEM in path.stem or path.resolve() == doubts_path.resolve()

    tables = [path for path in files if not holds_doubts(path)]
    if not tables:
        raise BadInput(f"{files[0]}: is the list of doubtful answers; give the files that have the trials")
    copies = {path.resolve(): path for path in beside_doubts + files if holds_doubts(path) and _is_table(path)}
    copies.pop(doubts_path.resolve(), None)
    return AnswerFiles(tables, doubts_path, list(copies.values()))


def _tables_in(folder: Path) -> list[Path]:
    """Only JATOS and BIDS keep their tables in subfolders. Any other subfolder often holds what was set aside."""
    jatos_tables = [*folder.glob("study_result_*/comp-result_*/data.txt"), *folder.glob("comp-result_*/data.txt")]
    is_bids_root = (folder / "dataset_description.json").exists()
    if jatos_tables:
        tables = jatos_tables
    elif is_bids_root:
        tables = [*folder.glob("sub-*/**/sub-*_events.tsv"), *folder.glob("sub-*/**/sub-*_beh.tsv")]
    else:
        tables = [path for path in folder.iterdir() if _is_table(path)]
    if not tables:
        raise BadInput(f"{folder}: holds no table of answers, and its subfolders are not searched")
    return sorted(tables)


def _is_table(path: Path) -> bool:
    is_hidden = path.name.startswith((".", "~$", MARKER))  # Excel keeps `~$NAME` beside a file that is open
    is_bids_sidecar = path.name.startswith(("sub-", "task-")) and path.name.endswith(("_events.json", "_beh.json"))
    return path.suffix.lower() in (*TABLE_ENDINGS, ".json") and not is_hidden and not is_bids_sidecar
