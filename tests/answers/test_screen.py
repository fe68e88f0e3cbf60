"""`factory screen` imports answers as their programs save them, and counts each exactly once."""

import shutil

import pandas as pd
import pytest

import factory
from harness.studies import rows
from tests.support import DATA, contents, problems

CAT = "958dfbcf1dced1a60325d133f151fe79"
OTHER_CAT = "e31048c63c5a3aa18d1eef3641e420e0"  # it has two answers already
DOG = "de56891a4e3e12f6ef498cfb16c11e90"


@pytest.fixture
def out(tmp_path):
    return shutil.copytree(DATA / "format1/out", tmp_path / "out")


def tallies(out):
    """Returns the number of answers and the share of right ones, for the cat and for the dog."""
    return [(row["n_responses"], row["recognized_fraction"]) for row in rows(out) if row["id"] != OTHER_CAT]


def imported(out, text, name="answers.csv", **options):
    """Imports a table in which `{0}` is the cat's id and `{1}` the dog's. Returns (added, known)."""
    (out.parent / name).write_text(text.format(CAT, DOG))
    return factory.screen(out, out.parent / name, **options)


@pytest.mark.slow
def test_psychopys_files_and_a_second_session(out, cli):
    first, second = (DATA / f"responses/psychopy_session{number}.csv" for number in (1, 2))
    assert factory.screen(out, first) == (2, 0)
    assert "Read 1 file as PsychoPy" in cli("screen", out, "--responses", second)
    assert factory.screen(out, first) == factory.screen(out, second) == (0, 2)
    assert tallies(out) == [(2, 0.5), (2, 0)]

    table = pd.read_csv(first).dropna(axis=1, how="all").drop(columns="trials.key_resp.corr").round(4)
    table.loc[table["id"] == DOG, "key_resp.corr"] = 1
    table[::-1].to_excel(out.parent / "checked.xlsx", index=False)
    assert "the score is 1 here and 0 there" in problems(factory.screen, out, out.parent / "checked.xlsx")
    assert "Replaced 1 earlier answer" in cli("screen", out, "--responses", "checked.xlsx", "--repeat", "correction")
    assert tallies(out) == [(2, 0.5), (2, 0.5)]


@pytest.mark.slow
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


def test_oddity_data_are_not_taken_for_recognition(out):
    text = "participant,id,oddball_position,key.corr\na,{0},2,1\n"
    assert "use `factory results`" in problems(imported, out, text)


def test_an_unscored_column_is_not_replaced_by_a_key_press(out):
    assert "recognized is ''" in problems(imported, out, "participant,id,recognized,key.corr\na,{0},,0\n")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("heading", "first", "saved_again", "second"),
    [
        ("session", "001", "1", "002"),
        ("date", "2027-01-04 14:30:15", "1/4/27 2:30 PM", "2027-01-05 14:30:15"),
        ("date", "2027-01-04", "4 January 2027", "2027-01-05"),
        ("date", "2027-01-04 18:00", "46391.75", "2027-01-04 19:00"),
    ],
)
def test_a_second_session_with_the_same_scores_counts_too(out, heading, first, saved_again, second):
    def table(mark):
        return f"participant,id,recognized,{heading}\na,{{0}},1,{mark}\na,{{1}},0,{mark}\n"

    assert [imported(out, table(mark)) for mark in (first, saved_again, second)] == [(2, 0), (0, 2), (2, 0)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("first", "saved_again", "second"),
    [("1234.56", '"1,234.6"', "1236"), ("812", "8.12E+02", "82"), ("0.123456789012", "0.123456789", "0.4")],
)
def test_other_response_times_are_a_conflict_and_the_same_ones_a_copy(out, first, saved_again, second):
    def table(rt):
        return f"participant,id,recognized,rt\na,{{0}},1,{rt}\na,{{1}},0,{rt}\n"

    assert [imported(out, table(rt)) for rt in (first, saved_again)] == [(2, 0), (0, 2)]
    assert "the response time is" in problems(imported, out, table(second))
    assert imported(out, table(second), repeat="session") == (2, 0)
    assert imported(out, table(second), "copy.csv", repeat="session") == imported(out, table(second)) == (0, 2)


def test_answers_stored_by_format_1_count_once_too(out):
    (out.parent / "a.csv").write_text(f"participant,id,recognized\na,{OTHER_CAT},1\n")
    assert factory.screen(out, out.parent / "a.csv") == (0, 1)
    for folder in "notes/responses", "spare":
        shutil.rmtree(out / folder, ignore_errors=True)
    assert factory.screen(out, out.parent / "a.csv") == (1, 0)


@pytest.mark.slow
def test_answers_stored_by_0_2_0_keep_their_counts_and_their_files_add_nothing(tmp_path):
    out = shutil.copytree(DATA / "format2/out", tmp_path / "out")
    shutil.copytree(DATA / "answers_of_0_2_0/responses", out / "notes/responses", dirs_exist_ok=True)
    files = shutil.copytree(DATA / "answers_of_0_2_0/files", tmp_path / "files")

    def counts():
        return [(row["n_responses"], row["recognized_fraction"]) for row in rows(out) if row["n_responses"]]

    assert counts() == [(10, 0.6), (8, 0.375)]
    assert [factory.screen(out, path, names="kind").added for path in sorted(files.iterdir())] == [0] * 6
    assert factory.screen(out, files, names="kind") == (0, 16)
    assert counts() == [(10, 0.6), (8, 0.375)]

    doubts = files / "doubtful-answers.csv"  # 0.2.0 took "puppy" for wrong, and showed it to nobody
    pd.read_csv(doubts).assign(recognized=1).to_csv(doubts, index=False)
    assert factory.screen(out, files, names="kind") == (1, 15)
    assert counts() == [(10, 0.6), (8, 0.5)]


RUNNER = "task,experiment,participant,session,list,trial,id,recognized\n"


def test_sessions_under_one_code_all_count_and_a_stale_copy_is_refused(out, tmp_path):
    data = tmp_path / "data"
    data.mkdir()
    for session in range(30):
        (data / f"{session}.csv").write_text(f"{RUNNER}naming,x1,lab,s{session:012},1,1,{CAT},{session % 2}\n")
    assert factory.screen(out, data) == (30, 0)
    (data / "0.csv").write_text((data / "0.csv").read_text().replace("lab", "corrected"))
    assert factory.screen(out, data) == (0, 30)
    (data / "1 (conflicted copy).csv").write_text((data / "1.csv").read_text().replace(f"{CAT},1", f"{CAT},0"))
    assert "the score is 0 here and 1 there" in problems(factory.screen, out, data, repeat="session")
    assert tallies(out)[0] == (30, 0.5)


def test_where_chooses_the_rows_and_na_is_left_out(out):
    text = "participant,id,recognized,phase\na,{0},1,practice\na,{0},0,test\na,{1},NA,test\n"
    assert imported(out, text, where="phase = 'test'") == (1, 0)
    assert tallies(out) == [(1, 0), (0, None)]


@pytest.mark.parametrize("share", [0.1, 0.5, 0.9])
def test_nothing_is_added_to_a_damaged_output(tmp_path, share):
    out = shutil.copytree(DATA / "format2/out", tmp_path / "out")
    answered = rows(out)[0]["id"]
    journal = next((out / "journal").iterdir())
    damaged = bytearray(journal.read_bytes())
    damaged[int(share * len(damaged))] ^= 1
    journal.write_bytes(damaged)
    before = contents(out)
    with pytest.raises(factory.Damaged):
        imported(out, f"participant,id,recognized\nnew,{answered},1\n")
    assert contents(out) == before
