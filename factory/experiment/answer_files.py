"""Finds the files of answers that a command was given."""

from collections.abc import Sequence
from pathlib import Path

from factory.catalog.arguments import listed_paths
from factory.errors import BadInput
from factory.experiment.marking import DOUBTS
from factory.inputs.manifest import TABLE_ENDINGS
from factory.store.folders import Location
from factory.store.schema import MARKER


def answer_files(given: Location | Sequence[Location] | None) -> list[Path]:
    """A folder stands for the tables in it. The file of doubts lies among them, and is none."""
    found = []
    for path in listed_paths(given):
        inside = [one for one in sorted(path.iterdir()) if _is_table(one)] if path.is_dir() else [path]
        if not inside:
            raise BadInput(f"{path}: holds no table of answers")
        found += [one for one in inside if one.stem != Path(DOUBTS).stem]
    if not found:
        raise BadInput("no file of answers is named")
    return found


def _is_table(path: Path) -> bool:
    return path.suffix.lower() in (*TABLE_ENDINGS, ".json") and not path.name.startswith((".", "~$", MARKER))
