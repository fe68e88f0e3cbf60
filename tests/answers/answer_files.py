"""Trial folders and runners' files, made up so that the tests of answers need no images."""

import json
from typing import NamedTuple

import pandas as pd

from factory.answers.merging.merger import merge_sessions
from factory.answers.reading.files import find_files
from factory.answers.reading.options import Options
from factory.answers.reading.reader import read_answers


class Answer(NamedTuple):
    observer: str
    stimulus: str
    correct: bool | None


class Read(NamedTuple):
    answers: list[Answer]
    remarks: str


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def read(files, repeat=None, **options):
    """Reads and merges the files, so that each trial is there once."""
    reading = read_answers(find_files(files, doubts=None).tables, Options(**options))
    merger = merge_sessions(reading.sessions, repeat)
    answers = []
    for session in merger.sessions:
        answers += [Answer(session.observer, trial.stimulus, trial.correct) for trial in session.trials]
    return Read(answers, " ".join([*reading.remarks(len(answers)), *merger.remarks()]))


def scores(files, **options):
    return [answer.correct for answer in read(files, **options).answers]


def tally(files, **options):
    """Returns the number of trials, and the number of right ones."""
    all_scores = scores(files, **options)
    return len(all_scores), sum(all_scores)


def proportions(results):
    """Returns each row of the summary as its levels, followed by its proportion correct."""
    others = ("low", "high", "n_observers", "n_trials")
    return [tuple(value for name, value in row.items() if name not in others) for row in results.summary]


def trial_folder(folder, key, experiment="x1", **facts):
    write(folder / "stimulus-factory.json", json.dumps({"kind": "trial list", "experiment": experiment} | facts))
    key.to_csv(folder / "trials.csv", index=False)
    return key


def oddity_key(variants=("easy", "hard"), **columns):
    """Returns a trials.csv with three sources under each variant. The oddball is at 1, 2, 3, 1, 2, 3."""
    rows = [{"source": f"p{index}.png", "variant": variant} for variant in variants for index in range(3)]
    key = pd.DataFrame(rows)
    return key.assign(
        trial=key.index + 1,
        id=[f"{index:032x}" for index in key.index],
        oddball=["synthesis" if index % 2 else "original" for index in key.index],
        oddball_position=key.index % 3 + 1,
        **columns,
    )


def runner_table(key, response, participant="ada", session="s0123456789ab", experiment="x1", task="oddity"):
    """Returns what a runner saves when someone gives that response, or those responses, to the key's trials."""
    table = key[[name for name in ("list", "trial") if name in key]]
    who = {"task": task, "experiment": experiment, "participant": participant, "session": session}
    return table.assign(**who, response=response, rt=600.25 + 13 * key["trial"], duration_ms=200)


def wrong_responses(key):
    return key["oddball_position"] % 3 + 1


def save(path, table, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    table.to_csv(path, index=False, **options)
    return path
