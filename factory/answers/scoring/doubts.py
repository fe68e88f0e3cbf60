"""Scores typed answers against accepted names, and keeps the file in which a person settles the rest."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from factory.answers.reading.cells import read_score
from factory.answers.reading.files import AnswerFiles
from factory.answers.records import Trial, counted
from factory.answers.scoring.spelling import all_forms, plain, resembles, similarity, verdict
from factory.catalog.csv_files import for_experiments, unguarded, write_table
from factory.errors import BadInput, Problems, unknown
from factory.inputs.tables import Table, column_name, open_table
from factory.store.folders import new_file

_NAMES = ("accepted_names", "names", "accepted", "name")
_COLUMNS = ("answer", "accepted_names", "recognized")
_LONGEST_ANSWER = 200  # characters that are looked at


class Doubt(NamedTuple):
    answer: str
    names: str


def names_column(columns: Iterable[str], named: str | None, is_needed: bool = True) -> str:
    """The label, or the table's own column, that lists each object's accepted names."""
    columns = list(columns)
    if named:
        name = column_name(named).removeprefix("label_")
        wanted = [f"label_{name}", name]
    else:
        wanted = [*(f"label_{name}" for name in _NAMES), *_NAMES[:2]]
    found = next((name for name in wanted if name in columns), "")
    if found or not (is_needed or named):
        return found
    labels = [name for name in columns if name.startswith("label_")]
    if named and labels:
        raise BadInput(f"--names: {unknown('label', wanted[0], labels)}")
    raise BadInput(
        "has a typed answer with no score; score it as 1 or 0 under `recognized`, or give the table of images a column "
        "`names` with each object's accepted names (--names takes another)"
    )


class AnswerScorer:
    """`labels` have the accepted names of all the study's objects."""

    def __init__(self, files: AnswerFiles, labels: Iterable[str]) -> None:
        self._path = files.doubts
        self._copies = files.copies_of_doubts
        self._table = _read(self._path) if self._path.exists() else Table({name: name for name in _COLUMNS}, [])
        self._listed = _verdicts(self._path, self._table)
        for copy in self._copies:
            self._refuse_lost_verdicts(copy)
        other_names = all_forms(labels)
        self._by_rule = cache(lambda doubt: verdict(doubt.answer, doubt.names, other_names))
        self._meaning = cache(_meaning)

    def score(self, trial: Trial) -> None:
        """A person's verdict overrules the rule. With neither, the trial stays without a score."""
        doubt = _doubt_of(trial)
        by_person = self._listed.get(self._meaning(doubt))
        trial.is_reviewed = by_person is not None
        trial.correct = self._by_rule(doubt) if by_person is None else by_person

    def list_for_review(self, trials: Iterable[Trial], consequence: str) -> Iterator[str]:
        """Adds the new doubts to the file, without saying whose they are. Yields what a person must now do."""
        counts: Counter[Doubt] = Counter()
        spellings: dict[Doubt, Doubt] = {}
        for trial in trials:
            if trial.typed is None or not trial.was_typed:
                continue
            doubt = _doubt_of(trial)
            meaning = self._meaning(doubt)
            if self._listed.get(meaning) is None and self._by_rule(doubt) is None:
                counts[meaning] += 1
                spellings.setdefault(meaning, doubt)

        def likeliest_first(meaning: Doubt) -> tuple[bool, int, float]:
            """What several people see in one picture is more often its synonym than a lone guess is."""
            return not resembles(*spellings[meaning]), -counts[meaning], -similarity(*spellings[meaning])

        new = sorted((meaning for meaning in counts if meaning not in self._listed), key=likeliest_first)
        if new:
            self._append([spellings[meaning] for meaning in new])
        for copy in self._copies:
            yield f"Passed over {copy}, a copy of {self._path.name} that has no verdict of its own."
        if counts:
            yield (
                f"Left for review: {counted(counts.total(), 'doubtful answer')}, {len(counts):,} distinct. "
                f"{consequence} In {self._path}, where the likeliest come first, put 1 or 0 under `recognized`, and "
                "give the same command again."
            )

    def _append(self, doubts: Iterable[Doubt]) -> None:
        """Whatever a person has added to the file stays."""
        if self._path.suffix.lower() != ".csv":
            raise BadInput(f"{self._path}: there are new doubts to add to it; save it as .csv")
        rows = [cells for _, cells in self._table.rows]
        rows += [{"answer": _guarded(answer), "accepted_names": _guarded(names)} for answer, names in doubts]
        headings = self._table.headings
        # The mark at its start is how Excel knows the encoding.
        with new_file(self._path, lambda path: True) as path, path.open("w", encoding="utf-8-sig", newline="") as file:
            write_table(file, headings.values(), ([cells.get(name, "") for name in headings] for cells in rows))

    def _refuse_lost_verdicts(self, copy: Path) -> None:
        for meaning, score in _verdicts(copy, _read(copy)).items():
            if score is not None and score != self._listed.get(meaning):
                raise BadInput(
                    f"{copy} is a copy of {self._path}, but only the copy gives {meaning.answer!r} for "
                    f"{meaning.names!r} a {score:d}; carry its verdicts over to {self._path.name}, and delete it"
                )


def _guarded(text: str) -> str:
    return str(for_experiments(text))


def _doubt_of(trial: Trial) -> Doubt:
    return Doubt(unguarded(trial.typed or "")[:_LONGEST_ANSWER], trial.names)


def _meaning(doubt: Doubt) -> Doubt:
    return Doubt(plain(doubt.answer), plain(doubt.names))


def _read(path: Path) -> Table:
    problems = Problems()
    with problems.collect(str(path)):
        table = open_table(path, ["accepted_names"], twins=True)
        if not table.headings.keys() >= set(_COLUMNS):
            raise BadInput("needs the columns answer, accepted_names and recognized; delete it to start anew")
    problems.raise_any()
    return table


def _verdicts(path: Path, table: Table) -> dict[Doubt, bool | None]:
    problems = Problems()
    verdicts: dict[Doubt, bool | None] = {}
    for line, cells in table.rows:
        meaning = _meaning(Doubt(unguarded(cells["answer"]), unguarded(cells["accepted_names"])))
        score = read_score(cells["recognized"])
        if cells["recognized"] and score is None:
            problems.add(f"{path}: line {line}: recognized is {cells['recognized']!r}; write 1 or 0")
        elif score is not None and verdicts.get(meaning) not in (None, score):
            problems.add(f"{path}: line {line}: an earlier line gives {cells['answer']!r} the other score; keep one")
        elif verdicts.get(meaning) is None:
            verdicts[meaning] = score
    problems.raise_any()
    return verdicts
