"""Scores typed answers by a person's verdicts and by the rule, and lists those that neither has settled."""

from collections import Counter
from collections.abc import Iterable
from functools import cache

from factory.answers.reading.files import AnswerFiles
from factory.answers.records import Trial
from factory.answers.scoring.doubts_file import DoubtsFile, TypedAnswer
from factory.answers.scoring.spelling import all_forms, resembles, score_by_rule, similarity
from factory.catalog.csv_files import unguarded
from factory.wording import counted

_LONGEST_ANSWER = 200  # characters; the rest of an answer is ignored


class AnswerScorer:
    def __init__(self, files: AnswerFiles, labels: Iterable[str]) -> None:
        """`labels` list the accepted names of all the study's objects."""
        self._doubts = DoubtsFile(files.doubts)
        self._copies = files.copies_of_doubts
        for copy in self._copies:
            self._doubts.check_copy(copy)
        all_names = all_forms(labels)
        # Many people type the same.
        self._score_by_rule = cache(lambda answer: score_by_rule(answer.text, answer.accepted_names, all_names))
        self._normalized = cache(TypedAnswer.normalized)

    def score(self, trial: Trial) -> None:
        """Sets the trial's score. A person's verdict overrules the rule, and with neither the score stays None."""
        answer = _answer_of(trial)
        verdict = self._verdict_on(answer)
        trial.is_reviewed = verdict is not None
        trial.correct = verdict if trial.is_reviewed else self._score_by_rule(answer)

    def list_for_review(self, trials: Iterable[Trial], consequence: str) -> list[str]:
        """Adds the new doubtful answers to the file, without saying whose they are. Returns remarks for the user.

        `consequence` is a sentence on what happens until they are settled.
        """
        counts: Counter[TypedAnswer] = Counter()  # by the normalized answer
        first_spellings: dict[TypedAnswer, TypedAnswer] = {}
        for answer in self._doubtful_answers(trials):
            normalized = self._normalized(answer)
            counts[normalized] += 1
            first_spellings.setdefault(normalized, answer)

        def likeliest_first(normalized: TypedAnswer) -> tuple[bool, int, float]:
            """What several people see in one picture is more often its synonym than a lone guess is."""
            text, names = first_spellings[normalized]
            return not resembles(text, names), -counts[normalized], -similarity(text, names)

        unlisted = [normalized for normalized in counts if normalized not in self._doubts.verdicts]
        if unlisted:
            self._doubts.append(first_spellings[normalized] for normalized in sorted(unlisted, key=likeliest_first))

        path = self._doubts.path
        remarks = [
            f"Passed over {copy}, a copy of {path.name} that has no verdict of its own." for copy in self._copies
        ]
        if counts:
            remarks.append(
                f"Left for review: {counted(counts.total(), 'doubtful answer')}, {len(counts):,} distinct. "
                f"{consequence} In {path}, where the likeliest come first, put 1 or 0 under `recognized`, and give "
                "the same command again."
            )
        return remarks

    def _doubtful_answers(self, trials: Iterable[Trial]) -> list[TypedAnswer]:
        answers = [_answer_of(trial) for trial in trials if trial.was_typed and trial.typed_answer is not None]
        return [
            answer for answer in answers if self._verdict_on(answer) is None and self._score_by_rule(answer) is None
        ]

    def _verdict_on(self, answer: TypedAnswer) -> bool | None:
        return self._doubts.verdicts.get(self._normalized(answer))


def _answer_of(trial: Trial) -> TypedAnswer:
    text = unguarded(trial.typed_answer or "")
    return TypedAnswer(text[:_LONGEST_ANSWER], trial.accepted_names)
