"""People's answers, as their programs save them. Each counts exactly once."""

import random
import shutil

import pandas as pd
import pytest
from factory.experiment.responses import Answer
from factory.experiment.sittings import place

import factory
from harness.studies import rows
from tests.support import DATA, problems

CAT, OTHER_CAT, DOG = (
    "958dfbcf1dced1a60325d133f151fe79",
    "e31048c63c5a3aa18d1eef3641e420e0",  # it has two answers already
    "de56891a4e3e12f6ef498cfb16c11e90",
)


@pytest.fixture
def out(tmp_path):
    return shutil.copytree(DATA / "format1/out", tmp_path / "out")


def tallies(out):
    return [(row["n_responses"], row["recognized_fraction"]) for row in rows(out) if row["id"] != OTHER_CAT]


def imported(out, text, name="answers.csv", **options):
    (out.parent / name).write_text(text.format(CAT, DOG))
    return factory.screen(out, out.parent / name, **options)


def test_psychopys_files_and_a_second_session(out, cli):
    first, second = (DATA / f"responses/psychopy_session{number}.csv" for number in (1, 2))
    assert factory.screen(out, first) == (2, 0)
    assert "another session" in cli("screen", out, "--responses", second)
    assert factory.screen(out, first) == factory.screen(out, second) == (0, 2)
    assert tallies(out) == [(2, 0.5), (2, 0)]

    table = pd.read_csv(first).dropna(axis=1, how="all").drop(columns="trials.key_resp.corr").round(4)
    table.loc[table["id"] == DOG, "key_resp.corr"] = 1
    table[::-1].to_excel(out.parent / "checked.xlsx", index=False)
    assert "corrected copy: 1 earlier" in cli("screen", out, "--responses", "checked.xlsx")
    assert tallies(out) == [(2, 0.5), (2, 0.5)]


def test_jspsychs_files(out, cli):
    assert "ran out of time" in cli("screen", out, "--responses", DATA / "responses/jspsych.csv")
    assert factory.screen(out, DATA / "responses/jspsych.json") == (0, 2)
    pd.read_csv(DATA / "responses/jspsych.csv").to_csv(out.parent / "again.csv")  # null becomes an empty cell
    assert factory.screen(out, out.parent / "again.csv") == (0, 2)
    assert tallies(out) == [(1, 1), (1, 0)]


def test_jspsych_with_the_picture_in_html_and_the_answer_in_a_later_step(out):
    text = f"""trial_type,stimulus,response,correct,subject_id
html,{"x" * 200_000},,,a
html,<img src='images/{{0}}.png'>,null,,
survey,<img src='images/{{0}}.png'>,cat,true,
"""
    assert imported(out, text) == (1, 0)
    assert "score it" in problems(imported, out, text.replace("true", ""))


def test_options_name_the_columns_that_cannot_be_told(out):
    text = "who,shown,a.corr,b.corr\nx,{0}.png,1,0\nx,{1}.png,0,0\n"
    assert "--id-column" in problems(imported, out, text)
    assert "--score-column" in problems(imported, out, text, id_column="shown")
    assert "--participant-column" in problems(imported, out, text, id_column="shown", score_column="a.corr")
    assert "did you mean 'who'" in problems(
        imported, out, text, id_column="shown", score_column="a.corr", participant_column="woh"
    )
    assert imported(out, text, id_column="shown", score_column="a.corr", participant_column="who") == (2, 0)
    assert tallies(out) == [(1, 1), (1, 0)]


def test_an_unscored_column_is_not_replaced_by_a_key_press(out):
    assert "recognized is ''" in problems(imported, out, "participant,id,recognized,key.corr\na,{0},,0\n")


@pytest.mark.parametrize(
    ("heading", "first", "saved_again", "second"),
    [
        ("session", "001", "1", "002"),
        ("date", "2027-01-04 14:30:15", "1/4/27 2:30 PM", "2027-01-05 14:30:15"),
        ("date", "2027-01-04", "4 January 2027", "2027-01-05"),
        ("date", "2027-01-04 18:00", "46391.75", "2027-01-04 19:00"),
        ("rt", "1234.56", '"1,234.6"', "1236"),
        ("rt", "812", "8.12E+02", "82"),
        ("rt", "0.123456789012", "0.123456789", "0.4"),
    ],
)
def test_a_second_session_with_the_same_scores_counts_too(out, heading, first, saved_again, second):
    def table(mark):
        return f"participant,id,recognized,{heading}\na,{{0}},1,{mark}\na,{{1}},0,{mark}\n"

    assert [imported(out, table(mark)) for mark in (first, saved_again, second)] == [(2, 0), (0, 2), (2, 0)]


def test_answers_stored_by_format_1_count_once_too(out):
    (out.parent / "a.csv").write_text(f"participant,id,recognized\na,{OTHER_CAT},1\n")
    assert factory.screen(out, out.parent / "a.csv") == (0, 1)
    for folder in "notes/responses", "spare":
        shutil.rmtree(out / folder, ignore_errors=True)
    assert "would count twice" in problems(factory.screen, out, out.parent / "a.csv")


def sitting(scores, order=None, participant="a"):
    order = range(len(scores)) if order is None else order
    return [
        Answer(line, f"s{index}", "", participant, scores[index], False, None, None, None, None)
        for line, index in enumerate(order, 2)
    ]


def store(stored, answers, name, repeat=None):
    placed = place(answers, name, stored, repeat)
    stored |= {row["response"]: row for row in placed.new + placed.rescored}
    return len(placed.new), len(placed.rescored)


@pytest.mark.parametrize("seed", range(20))
def test_bare_tables_are_told_apart_by_their_scores_order_and_name(seed):
    chance, stored = random.Random(seed), {}
    scores, shuffled = [chance.random() < 0.5 for _ in range(40)], chance.sample(range(40), 40)

    def with_changes(count):
        changed = chance.sample(range(40), count)
        return [score != (index in changed) for index, score in enumerate(scores)]

    assert store(stored, sitting(scores), "first") == (40, 0)
    assert store(stored, sitting(scores, shuffled), "sorted") == (0, 0)
    assert store(dict(stored), sitting(with_changes(3)), "corrected") == (0, 3)
    assert store(dict(stored), sitting(with_changes(15)), "first") == (0, 15)
    assert store(dict(stored), sitting(with_changes(3), participant="b"), "other") == (40, 0)
    for doubtful in sitting(with_changes(15)), sitting(with_changes(3), shuffled):
        assert "--repeat" in problems(store, stored, doubtful, "doubtful")
        assert store(dict(stored), doubtful, "doubtful", "correction")[0] == 0
        assert store(again := dict(stored), doubtful, "doubtful", "session") == (40, 0)
        assert store(again, doubtful, "doubtful", "session") == store(again, doubtful, "doubtful") == (0, 0)
    second = sitting(with_changes(17), shuffled)
    assert store(stored, second, "second") == (40, 0)
    both = [answer._replace(line=line) for line, answer in enumerate(second + sitting(scores))]
    assert store(stored, both, "all") == store(stored, second, "second") == (0, 0) and len(stored) == 80
