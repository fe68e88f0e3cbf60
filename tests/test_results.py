"""Proportions correct, and intervals that hold for new observers and new sources."""

import numpy as np
import pandas as pd
import pytest
from factory.experiment.results.intervals import estimate
from scipy.special import expit

import factory
from tests.support import problems

TABLE = """Subject,Image name,Condition,E-mail,Correct
Ada,a,conv10,ada@example.org,1
Ada,a,=conv2 $x$,ada@example.org,1
Ada,b,=conv2 $x$,ada@example.org,1
Ada,b,=conv2 $x$,ada@example.org,0
Bo,a,=conv2 $x$,bo@example.org,0
Bo,b,conv10,bo@example.org,NA
"""


def test_any_table_gives_the_mean_over_observers_and_names_nobody(tmp_path, cli):
    (tmp_path / "a.csv").write_text(TABLE)
    (tmp_path / "a (1).csv").write_text(TABLE.replace(",", ";"))
    said = cli("results", "a.csv", "a (1).csv", "--to", "results")
    assert "6 trials are in two files" in said and "1 trials have no answer" in said
    summary = pd.read_csv(tmp_path / "results/summary.csv")
    assert list(summary) == ["condition", "proportion_correct", "low", "high", "n_observers", "n_trials"]
    assert summary.drop(columns=["low", "high"]).round(3).values.tolist() == [
        ["'=conv2 $x$", 0.333, 2, 4],
        ["conv10", 1, 1, 1],
    ]
    assert (summary["low"] < summary["proportion_correct"]).all()
    found = factory.results(tmp_path / "a.csv", tmp_path / "results", by="Subject")
    assert [(row["subject"], row["proportion_correct"]) for row in found.summary] == [("o1", 0.75), ("o2", 0)]
    assert {path.name for path in found.folder.glob("acc*")} == {"accuracy.png", "accuracy.pdf"}
    assert not any(name in path.read_text().lower() for path in found.folder.glob("*.csv") for name in ("ada", "@"))


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        (TABLE, {"by": "conditon"}, "did you mean 'condition'"),
        (TABLE.replace("NA", "2"), {}, "line 7: correct is '2'"),
        (TABLE.replace("Subject", "Who"), {}, "--participant"),
        (TABLE.replace("Image name", "Photo"), {}, "--item"),
        (TABLE.replace("Bo,a", ",a"), {}, "line 6: subject is empty"),
        ("task,experiment,participant,session,trial,response\noddity,x1,a,s,1,2\n", {}, "--trials"),
        ("task,experiment,participant,session,trial,response\nTotal,,,,,2\n", {}, "line 2: is no trial"),
    ],
)
def test_what_cannot_be_told_is_asked_for(tmp_path, text, options, cause):
    (tmp_path / "a.csv").write_text(text)
    assert cause in problems(factory.results, tmp_path / "a.csv", tmp_path / "results", **options)
    assert not (tmp_path / "results").exists()


@pytest.mark.parametrize(
    ("observers", "sources", "repeats", "observer_sd", "source_sd", "seen"),
    [
        (12, 12, 5, 0.4, 0.8, 1),
        (12, 12, 5, 0, 0, 1),
        (5, 30, 2, 0.7, 0.2, 1),
        (20, 20, 1, 0.4, 0.6, 0.4),
        (12, 1, 9, 0.6, 0, 1),
    ],
)
def test_intervals_cover_the_truth_about_95_times_in_100(observers, sources, repeats, observer_sd, source_sd, seen):
    random, covered = np.random.default_rng(0), []
    truth = expit(0.4 + np.hypot(observer_sd, source_sd) * random.standard_normal(10**6)).mean()
    for _ in range(400):
        odds = 0.4 + random.normal(0, observer_sd, (observers, 1)) + random.normal(0, source_sd, sources)
        who, what = (np.repeat(one, repeats) for one in np.nonzero(random.random(odds.shape) < seen))
        found = estimate(who, what, random.random(len(who)) < expit(odds[who, what]))
        covered.append(found.low <= truth <= found.high)
    assert 0.92 <= np.mean(covered) <= 0.99
