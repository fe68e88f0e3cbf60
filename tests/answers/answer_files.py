"""Trial folders and runners' files, written by hand so that the tests of answers need no images."""

import json

import pandas as pd

from factory.answers.merging.merger import merged
from factory.answers.reading.files import find_files
from factory.answers.reading.reader import read_answers
from factory.answers.records import Options


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def read(files, repeat=None, **options):
    """Each trial once, as (observer, stimulus, score), and what was said of the reading."""
    reading = read_answers(find_files(files, None).tables, Options(**options))
    merger = merged(reading.sittings, repeat)
    trials = [(one.observer, trial.stimulus, trial.correct) for one in merger.sittings for trial in one.trials]
    return trials, " ".join([*reading.account(len(trials)), *merger.remarks()])


def tally(files, **options):
    """The number of trials, and of right ones."""
    trials, _ = read(files, **options)
    return len(trials), sum(score for _, _, score in trials)


def trial_folder(folder, key, experiment="x1", **facts):
    write(folder / "stimulus-factory.json", json.dumps({"kind": "trial list", "experiment": experiment} | facts))
    key.to_csv(folder / "trials.csv", index=False)
    return key


def oddity_key(variants=("easy", "hard"), **columns):
    """Three sources under each variant."""
    rows = [{"source": f"p{index}.png", "variant": variant} for variant in variants for index in range(3)]
    key = pd.DataFrame(rows)
    return key.assign(
        trial=key.index + 1,
        id=[f"{index:032x}" for index in key.index],
        oddball=[("original", "synthesis")[index % 2] for index in key.index],
        oddball_position=key.index % 3 + 1,
        **columns,
    )


def runner_table(key, response, participant="ada", session="s0123456789ab", experiment="x1", task="oddity"):
    table = key[[name for name in ("list", "trial") if name in key]]
    who = {"task": task, "experiment": experiment, "participant": participant, "session": session}
    return table.assign(**who, response=response, rt=600.25 + 13 * key["trial"], duration_ms=200)


def save(path, table, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    table.to_csv(path, index=False, **options)
    return path
