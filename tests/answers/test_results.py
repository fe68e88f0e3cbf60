"""`factory results` on a plain table: what it writes, and what it refuses."""

import pandas as pd
import pytest

import factory
from factory.answers.figures.drawing import as_label
from tests.answers.answer_files import proportions
from tests.support import problems

TABLE = """Subject,Image name,Condition,E-mail,Correct
Ada,a,conv10,ada@example.org,1
Ada,a,=conv2 $x$,ada@example.org,1
Ada,b,=conv2 $x$,ada@example.org,1
Ada,b,=conv2 $x$,ada@example.org,0
Bo,a,=conv2 $x$,bo@example.org,0
Bo,b,conv10,bo@example.org,NA
"""


@pytest.mark.slow
def test_any_table_gives_the_mean_over_observers_and_names_nobody(tmp_path, cli):
    (tmp_path / "a.csv").write_text(TABLE)
    (tmp_path / "a (1).csv").write_text(TABLE.replace(",", ";"))
    said = cli("results", "a.csv", "a (1).csv", "--to", "results")
    assert "Read 5 trials of 2 observers from 2 files" in said
    assert "5 repeated rows" in said
    assert "no score: 2" in said
    summary = pd.read_csv(tmp_path / "results/summary.csv")
    assert list(summary) == ["condition", "proportion_correct", "low", "high", "n_observers", "n_trials"]
    assert summary.drop(columns=["low", "high"]).round(3).values.tolist() == [
        ["'=conv2 $x$", 0.333, 2, 4],
        ["conv10", 1, 1, 1],
    ]
    assert (summary["low"] < summary["proportion_correct"]).all()
    assert (tmp_path / "results/accuracy_by_source.png").exists()

    (tmp_path / "results/mine.txt").write_text("notes")
    results = factory.results(tmp_path / "a.csv", tmp_path / "results", by="Subject,Image name", where="correct = 1")
    assert proportions(results) == [("o1", "a", 1), ("o1", "b", 1)]
    results = factory.results(tmp_path / "a.csv", tmp_path / "results", by="Subject,source")
    assert proportions(results) == [("o1", "a", 1), ("o1", "b", 0.5), ("o2", "a", 0)]
    assert {path.name for path in results.folder.glob("[am]*")} == {"accuracy.png", "accuracy.pdf", "mine.txt"}
    assert not any(name in path.read_text().lower() for path in results.folder.glob("*.csv") for name in ("ada", "@"))


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        (TABLE, {"by": "conditon"}, "did you mean 'condition'"),
        (TABLE.replace("NA", "2"), {}, "line 7: correct is '2'"),
        (TABLE.replace("Subject", "Who"), {}, "--participant"),
        (TABLE.replace("Image name", "Photo"), {}, "--item"),
        (TABLE.replace("Bo,a", ",a"), {}, "line 6: subject is empty"),
        (TABLE.replace("Condition", "Low"), {"by": "low"}, "summary.csv has a column 'low' of its own"),
        (TABLE, {"expected": "condition"}, "--expected and --response go together"),
        (TABLE, {"fit": "linear"}, "--fit must be mixed"),
        ("task,experiment,participant,session,trial,response\noddity,x1,a,s,1,2\n", {}, "--trials"),
        ("task,experiment,participant,session,trial,response\nTotal,,,,,2\n", {}, "line 2: is no trial"),
    ],
)
def test_what_cannot_be_told_is_asked_for(tmp_path, text, options, cause):
    (tmp_path / "a.csv").write_text(text)
    assert cause in problems(factory.results, tmp_path / "a.csv", tmp_path / "results", **options)
    assert not (tmp_path / "results").exists()


def test_the_right_answer_of_an_unanswered_trial_is_a_choice_too(tmp_path, figures):
    (tmp_path / "a.csv").write_text("subject,image,right,given\nx,a,cat,\nx,b,dog,cat\nx,c,dog,dog\n")
    results = factory.results(tmp_path / "a.csv", tmp_path / "results", "source", expected="right", response="given")
    assert proportions(results) == [("a", 0), ("b", 0), ("c", 1)]
    assert not (tmp_path / "doubtful-answers.csv").exists()


def test_a_go_no_go_task_is_not_scored_by_its_go_trials_alone(tmp_path, figures):
    (tmp_path / "a.csv").write_text("subject,image,right,given\nx,a,space,space\nx,b,None,space\n")
    arguments = (tmp_path / "a.csv", tmp_path / "results")
    columns = {"expected": "right", "response": "given"}
    assert "right is None" in problems(factory.results, *arguments, **columns)
    assert proportions(factory.results(*arguments, where="image <> 'b'", **columns)) == [(1,)]


def test_each_observer_has_the_same_weight_and_responses_has_each_trial(tmp_path, figures):
    (tmp_path / "a.csv").write_text("subject,image,correct\nAda,a,1\nAda,b,1\nAda,c,1\nBo,a,0\n")
    results = factory.results(tmp_path / "a.csv", tmp_path / "results")
    assert proportions(results) == [(0.5,)]
    responses = pd.read_csv(results.folder / "responses.csv")
    assert responses.values.tolist() == [["o1", "a", 1], ["o1", "b", 1], ["o1", "c", 1], ["o2", "a", 0]]


def test_long_names_that_differ_only_in_their_middle_keep_their_own_labels():
    names = [f"luminance-metamer_aspect={aspect}_iterations=10_scale=0.3_size=64" for aspect in (1, 2)]
    assert [as_label(name).replace("\n", "") for name in names] == names
    assert len(as_label("x" * 10_000)) < 250
