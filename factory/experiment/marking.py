"""Scores typed answers against a label, and keeps the file in which a person settles the doubtful ones."""

from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

from factory.catalog.csv_files import unguarded, write_csv
from factory.errors import BadInput, Problems, unknown
from factory.experiment.answer_columns import read_score
from factory.experiment.typed_answers import all_forms, plain, verdict
from factory.inputs.tables import column_name, read_table_file
from factory.store.folders import Location, new_file

DOUBTS = "doubtful-answers.csv"
_LABELS = ("label_accepted_names", "label_names", "label_accepted", "label_name")
_LONGEST_ANSWER = 200  # characters that are looked at


def names_label(columns: Iterable[str], named: str | None) -> str:
    """The label that lists each object's accepted names."""
    labels = [name for name in columns if name.startswith("label_")]
    wanted = [f"label_{column_name(named).removeprefix('label_')}"] if named else _LABELS
    if found := next((name for name in wanted if name in labels), None):
        return found
    if named and labels:
        raise BadInput(f"--names: {unknown('label', wanted[0], labels)}")
    raise BadInput(
        "has a typed answer with no score; score it as 1 or 0 under `recognized`, or give the table of images a column "
        "`names` with each object's accepted names (--names takes another)"
    )


def doubts_file(given: Location | None, answers: Sequence[Path]) -> Path:
    return Path(given) if given else answers[0].parent / DOUBTS


class Marker:
    """`labels` are those of all the study's objects."""

    def __init__(self, path: Path, labels: Iterable[str]) -> None:
        self.path, self._settled, self._new = path, _read(path) if path.exists() else {}, dict[tuple[str, str], None]()
        others = all_forms(labels)
        self._verdict = cache(lambda answer, label: verdict(answer, label, others))
        self._by_meaning = {_meaning(*key): score for key, score in self._settled.items() if score is not None}
        self._listed = {_meaning(*key) for key in self._settled}
        self.unsettled = 0

    def __call__(self, answer: str, label: str) -> bool | None:
        answer = unguarded(answer)[:_LONGEST_ANSWER]
        meaning = _meaning(answer, label)
        if (score := self._by_meaning.get(meaning, self._verdict(answer, label))) is None:
            self.unsettled += 1
            if meaning not in self._listed:
                self._listed.add(meaning)
                self._new[answer, label] = None
        return score

    def save(self) -> str | None:
        """Adds the new doubts to the file, without saying whose they are. Returns what a person must now do."""
        if self._new:
            if self.path.suffix.lower() != ".csv":
                raise BadInput(f"{self.path}: there are new doubts to add to it; save it as .csv")
            rows = [
                {"answer": answer, "accepted_names": label, "recognized": "" if score is None else int(score)}
                for (answer, label), score in (self._settled | self._new).items()
            ]
            with new_file(self.path, lambda path: True) as path:
                write_csv(path, rows, encoding="utf-8-sig")  # by which Excel knows the encoding
        if not self.unsettled:
            return None
        return (
            f"{self.unsettled:,} doubtful answers are not settled, so their stimuli have no recognized_fraction yet. "
            f"In {self.path}, put 1 or 0 under `recognized`, and give the same command again."
        )


def _meaning(answer: str, label: str) -> tuple[str, str]:
    return plain(answer), plain(label)


def _read(path: Path) -> dict[tuple[str, str], bool | None]:
    problems, settled = Problems(), {}
    with problems.collect(str(path)):
        for line, cells in read_table_file(path, ["accepted_names"]):
            if not cells.keys() >= {"answer", "recognized"}:
                raise BadInput("needs the columns answer, accepted_names and recognized; delete it to start anew")
            if cells["recognized"] and read_score(cells["recognized"]) is None:
                problems.add(f"{path}: line {line}: recognized is {cells['recognized']!r}; write 1 or 0")
            settled[unguarded(cells["answer"]), unguarded(cells["accepted_names"])] = read_score(cells["recognized"])
    problems.raise_any()
    return settled
