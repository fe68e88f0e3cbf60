"""`doubtful-answers.csv`, in which a person scores the typed answers that the rule cannot."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from factory.answers.reading.cells import read_score
from factory.answers.scoring.spelling import normalize
from factory.catalog.csv_files import for_experiments, unguarded, write_table
from factory.errors import BadInput, Problems
from factory.inputs.tables import Table, open_table
from factory.store.folders import new_file

_COLUMNS = ("answer", "accepted_names", "recognized")


class TypedAnswer(NamedTuple):
    """What someone typed, and the names that were accepted for that object."""

    text: str
    accepted_names: str

    def normalized(self) -> TypedAnswer:
        """Answers that differ only in case, punctuation and the like share one row, and one verdict."""
        return TypedAnswer(normalize(self.text), normalize(self.accepted_names))


class DoubtsFile:
    """The file need not exist until there is something to add to it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        if path.exists():
            self._table = _read_table(path)
        else:
            self._table = Table({name: name for name in _COLUMNS}, [])
        self.verdicts = self._read_verdicts()

    def _read_verdicts(self) -> dict[TypedAnswer, bool | None]:
        """Returns the verdict on each normalized answer, which is None while its row is still open."""
        verdicts: dict[TypedAnswer, bool | None] = {}
        problems = Problems()
        for line, cells in self._table.rows:
            answer = TypedAnswer(unguarded(cells["answer"]), unguarded(cells["accepted_names"])).normalized()
            verdict = read_score(cells["recognized"])
            earlier_verdict = verdicts.get(answer)
            if cells["recognized"] and verdict is None:
                problems.add(f"{self.path}: line {line}: recognized is {cells['recognized']!r}; write 1 or 0")
            elif earlier_verdict is None:
                verdicts[answer] = verdict
            elif verdict is not None and verdict != earlier_verdict:
                problems.add(
                    f"{self.path}: line {line}: an earlier line gives {cells['answer']!r} the other score; keep one"
                )
        problems.raise_any()
        return verdicts

    def check_copy(self, copy: Path) -> None:
        """Refuses a copy of this file in which someone has given a verdict that would otherwise be lost."""
        for answer, verdict in DoubtsFile(copy).verdicts.items():
            if verdict is not None and verdict != self.verdicts.get(answer):
                raise BadInput(
                    f"{copy} is a copy of {self.path}, but only the copy gives {answer.text!r} for "
                    f"{answer.accepted_names!r} a {verdict:d}; carry its verdicts over to {self.path.name}, and "
                    "delete it"
                )

    def append(self, answers: Iterable[TypedAnswer]) -> None:
        """Adds an open row for each answer. The rows and columns that a person has added stay."""
        if self.path.suffix.lower() != ".csv":
            raise BadInput(f"{self.path}: new doubtful answers can be added only to a CSV file; save it as .csv")
        rows = [cells for _, cells in self._table.rows]
        for answer in answers:
            rows.append({"answer": _guarded(answer.text), "accepted_names": _guarded(answer.accepted_names)})
        headings = self._table.headings
        table = [[cells.get(name, "") for name in headings] for cells in rows]
        # Excel knows the encoding by the byte order mark that utf-8-sig writes.
        with (
            new_file(self.path, may_replace=lambda path: True) as path,
            path.open("w", encoding="utf-8-sig", newline="") as file,
        ):
            write_table(file, headings.values(), table)


def _guarded(text: str) -> str:
    """An apostrophe keeps a spreadsheet from changing answers such as `007` and `=cat`."""
    return str(for_experiments(text))


def _read_table(path: Path) -> Table:
    problems = Problems()
    with problems.collect(str(path)):
        table = open_table(path, ["accepted_names"], allow_repeats=True)
        if not table.headings.keys() >= set(_COLUMNS):
            raise BadInput("needs the columns answer, accepted_names and recognized; delete it to start anew")
    problems.raise_any()
    return table
