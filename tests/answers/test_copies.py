"""The same trial twice counts once, and two versions that differ are a conflict."""

import random

import pandas as pd
import pytest

from tests.answers.answer_files import oddity_key, read, runner_table, save, tally, trial_folder, write
from tests.support import problems

OPTIONAL_COLUMNS = ["trial", "rt", "session", "date"]


def random_table(rng):
    """Two observers see each of five pictures three times, in a random order. It has some of the optional columns."""
    optional = rng.sample(OPTIONAL_COLUMNS, rng.randint(0, 4))
    rows = []
    for observer in "007", "Zoë":
        for trial, image in enumerate(rng.sample(range(5), 15, counts=[3] * 5), 1):
            extras = {"trial": trial, "rt": rng.uniform(0.3, 2), "session": "001", "date": "2027-01-04 14:30:15"}
            row = {"participant": observer, "image": f"p{image}.png", "correct": rng.random() < 0.6}
            rows.append(row | {name: extras[name] for name in optional})
    return pd.DataFrame(rows)


def saved_again(table, path, rng):
    """Saves it as a spreadsheet might: in other spellings and another order, and perhaps without a row or a column."""
    n_rows = len(table) - rng.randint(0, 1)
    copy = table.sample(n_rows, random_state=rng.randrange(99))
    date = rng.choice(["1/4/27 2:30 PM", "04.01.2027"])
    copy = copy.replace({"007": "7", "001": "1", "2027-01-04 14:30:15": date})
    copy["correct"] = copy["correct"].map(rng.choice([{True: 1, False: 0}, {True: "WAHR", False: "FALSCH"}]))
    copy = copy.round(rng.choice([2, 3, 9]))
    copy = copy.drop(columns=rng.sample([*OPTIONAL_COLUMNS, "no column"], 1), errors="ignore")
    dialect = rng.choice([{}, {"sep": ";", "decimal": ","}, {"sep": "\t", "encoding": "utf-16"}])
    return save(path, copy, **dialect)


@pytest.mark.parametrize("seed", range(60))
def test_a_table_that_was_saved_again_counts_once_in_either_order(tmp_path, seed):
    rng = random.Random(seed)
    table = random_table(rng)
    files = [save(tmp_path / "a.csv", table), saved_again(table, tmp_path / "b.csv", rng)]
    assert tally(files) == tally(files[::-1]) == (30, table["correct"].sum())


@pytest.mark.parametrize("seed", range(20))
def test_any_changed_score_is_a_conflict_until_the_user_settles_it(tmp_path, seed):
    rng = random.Random(seed)
    table = random_table(rng).head(15)  # the first observer
    edited = table.copy()
    row = rng.randrange(15)
    edited.loc[row, "correct"] = not table.loc[row, "correct"]
    files = [save(tmp_path / "a.csv", table), save(tmp_path / "b.csv", edited)]
    refusal = problems(read, files)
    assert all(part in refusal for part in ("a.csv", "b.csv", "the score is", "1 of 15", "--repeat session"))
    assert tally(files, repeat="correction") == (15, edited["correct"].sum())
    assert tally(files, repeat="session") == (30, table["correct"].sum() + edited["correct"].sum())


@pytest.mark.parametrize(
    ("heading", "first", "second"),
    [
        ("session", "1", "2"),
        ("date", "2027-01-04", "5 January 2027"),
        ("date", "2027-01-04 18:00", "2027-01-04 06:00"),
        ("date", "2027-01-04_10h30.15.123", "2027-01-04_10h30.59.001"),
        ("trial", "1", "2"),
        ("block", "1", "2"),
        ("condition", "near", "far"),
    ],
)
def test_files_of_other_sessions_blocks_or_conditions_both_count(tmp_path, heading, first, second):
    for name, value in ("a", first), ("b", second):
        write(tmp_path / f"{name}.csv", f"participant,image,correct,{heading}\nx,p.png,1,{value}\n")
    assert tally(tmp_path) == (2, 2)


@pytest.mark.parametrize(
    ("heading", "first", "second"),
    [("rt", "812", "82"), ("gap", "3", "3.4"), ("date", "2027-01-04 14:30:15.1", "30:15.1")],
)
def test_files_that_differ_in_any_other_column_are_never_merged_silently(tmp_path, heading, first, second):
    for name, value in ("a", first), ("b", second):
        write(tmp_path / f"{name}.csv", f"participant,image,correct,{heading}\nx,p.png,1,{value}\n")
    assert f"{heading} is {second!r} here and {first!r} there" in problems(read, tmp_path)


@pytest.mark.parametrize("optional", [[], ["rt"], ["level"]])
def test_many_repeats_of_one_picture_are_paired_in_any_order(tmp_path, optional):
    rng = random.Random(0)
    rows = [{"rt": rng.random(), "level": rng.randrange(99), "correct": rng.randrange(2)} for _ in range(500)]
    table = pd.DataFrame(rows)[[*optional, "correct"]].assign(participant="a", image="p.png")
    save(tmp_path / "a.csv", table)
    save(tmp_path / "b.csv", table.sample(400, random_state=0).round(6))
    assert tally(tmp_path) == (500, table["correct"].sum())


def test_a_third_session_is_no_copy_of_a_mixture_of_the_first_two(tmp_path):
    for name, scores in ("a", "11"), ("b", "00"), ("c", "10"):
        write(tmp_path / f"{name}.csv", "participant,image,correct\nx,p,{}\nx,q,{}\n".format(*scores))
    assert tally(tmp_path, repeat="session") == (6, 3)


@pytest.mark.parametrize(
    ("edit", "named"),
    [({"response": 2}, "response is '1' here and '2' there"), ({"participant": "eda"}, "'ada' here and 'eda' there")],
)
def test_an_edited_runners_file_beside_its_stale_copy_is_refused(tmp_path, edit, named):
    stale = runner_table(trial_folder(tmp_path / "trials", oddity_key()), 1)
    save(tmp_path / "data/a (conflicted copy).csv", stale.assign(**edit))
    save(tmp_path / "data/a.csv", stale)
    for repeat in None, "session":
        refusal = problems(read, tmp_path / "data", repeat)
        assert named in refusal
        assert "conflicted copy" in refusal


def test_one_file_has_a_row_twice_only_if_its_response_time_shows_that(tmp_path):
    path = write(tmp_path / "a.csv", "participant,trial,image,correct\n" + "x,1,p.png,1\n" * 2)
    assert tally(path) == (2, 2)  # two blocks may each have a trial 1
    write(path, "participant,trial,image,correct,rt\n" + "x,1,p.png,1,612\n" * 2)
    assert tally(path) == (1, 1)
