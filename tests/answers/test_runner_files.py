"""The files of the factory's own runners are joined to their trial folders, and scored by them."""

import json

import pandas as pd
import pytest

import factory
from tests.answers.answer_files import (
    oddity_key,
    proportions,
    read,
    runner_table,
    save,
    tally,
    trial_folder,
    write,
    wrong_responses,
)
from tests.support import problems


@pytest.fixture
def key(tmp_path):
    return trial_folder(tmp_path / "trials", oddity_key(list=1))


def test_a_runners_instructions_and_practice_are_passed_over(tmp_path, key):
    trials = runner_table(key, key["oddball_position"]).assign(practice=0, trial_type="oddity")
    practice = trials[:2].assign(practice=1, trial=["p1", "p2"], response=3)
    screens = trials[:1].assign(task=None, trial=None, response=0, trial_type="html-button-response")
    answers, said = read(save(tmp_path / "data/a.csv", pd.concat([screens, practice, trials])))
    assert [answer.correct for answer in answers] == [True] * 6
    assert "practice: 2; instructions and other screens: 1" in said
    assert "no trials in 1 file" in read([tmp_path / "data", save(tmp_path / "b.csv", practice)]).remarks


def test_a_score_that_someone_added_stands_and_the_key_is_still_joined(tmp_path, key):
    table = runner_table(key, key["oddball_position"]).assign(correct=[0, 1, 1, 1, None, None])
    answers, said = read(save(tmp_path / "a.csv", table), where="variant = 'easy' OR trial = 6")
    assert [answer.correct for answer in answers] == [False, True, True, True]
    assert "In 1 trial, the file's own score contradicts" in said


def test_parts_and_a_hosts_joined_export_count_each_trial_once(tmp_path, key):
    ada = runner_table(key, 1)
    bo = runner_table(key, 2, "bo", "s000000000002")
    save(tmp_path / "parts/oddity_rows1-4.csv", ada[:4])
    save(tmp_path / "parts/oddity.csv", ada)
    assert tally(tmp_path / "parts") == (6, 2)
    texts = [table.to_csv(index=False) for table in (ada[:4], ada, bo)]
    assert tally(write(tmp_path / "joined.txt", "\n".join(texts))) == (12, 4)
    for number, text in enumerate(texts):
        write(tmp_path / f"jatos/study_result_{number}/comp-result_{number}/data.txt", text)
    write(tmp_path / "jatos/metadata.json", "{}")
    assert tally(tmp_path / "jatos", trial_folders=[tmp_path / "trials"]) == (12, 4)
    two_versions = save(tmp_path / "a.csv", pd.concat([ada, runner_table(key, 3)]))
    assert "same trial as line 2, but response" in problems(read, two_versions)


@pytest.mark.parametrize(("notes_its_gap", "column"), [(True, "gap_degrees"), (False, "experiment")])
def test_experiments_are_kept_apart(tmp_path, figures, notes_its_gap, column):
    for gap in 3, 10:
        facts = {"procedure": {"gap_degrees": gap}} if notes_its_gap else {}
        key = trial_folder(tmp_path / f"gap{gap}", oddity_key(["ps"]), f"x{gap}", **facts)
        response = key["oddball_position"] if gap == 3 else wrong_responses(key)
        save(tmp_path / f"data/{gap}.csv", runner_table(key, response, session=f"s{gap:012}", experiment=f"x{gap}"))
    results = factory.results(tmp_path / "data", tmp_path / "results")
    assert [(row[column].lstrip("x"), row["proportion_correct"]) for row in results.summary] == [("3", 1), ("10", 0)]
    by_experiment = factory.results(tmp_path / "data", tmp_path / "results", "experiment")
    assert proportions(by_experiment) == [("x3", 1), ("x10", 0)]
    pooled = factory.results(tmp_path / "data", tmp_path / "results", "variant")
    assert proportions(pooled) == [("ps", 0.5)]
    assert column in pooled.remarks[-1]


@pytest.mark.parametrize("has_params", [True, False])
def test_a_swept_parameter_is_a_column_on_a_numeric_axis(tmp_path, figures, has_params):
    scales = {"fast-fs-texform_scale=0.8": 0.8, "fast-fs-texform_scale=1.2": 1.2, "fast-fs-texform": 0.5}
    key = oddity_key(scales, model="fast-fs-texform")
    if has_params:  # release 0.2.0 wrote none
        key["params"] = [json.dumps({"scale": scales[variant]}) for variant in key["variant"]]
    trial_folder(tmp_path / "trials", key)
    is_right = key["variant"].map(scales) > 0.6
    responses = key["oddball_position"].where(is_right, wrong_responses(key))
    data = save(tmp_path / "a.csv", runner_table(key, responses))
    assert [scales[row["variant"]] for row in factory.results(data, tmp_path / "results").summary] == [0.5, 0.8, 1.2]
    assert proportions(factory.results(data, tmp_path / "results", "scale")) == [("0.5", 0), ("0.8", 1), ("1.2", 1)]
    assert figures["accuracy"].axes[0].lines[0].get_xydata().tolist() == [[0.5, 0], [0.8, 1], [1.2, 1]]
    assert proportions(factory.results(data, tmp_path / "results", "task", where="scale > 1")) == [("oddity", 1)]


def test_unanswered_trials_are_wrong_and_early_ones_count_and_both_are_counted(tmp_path, figures):
    key = trial_folder(tmp_path / "trials", oddity_key(["ps"]))
    save(tmp_path / "data/a.csv", runner_table(key, [1, 2, None]).assign(rt=[149, 150, None]))
    save(tmp_path / "data/b.csv", runner_table(key, [1, 2, 3], "bo", "s000000000002"))
    results = factory.results(tmp_path / "data", tmp_path / "results")
    assert proportions(results) == [("ps", pytest.approx(5 / 6))]
    observers = pd.read_csv(tmp_path / "results/observers.csv")
    assert observers[["n_trials", "n_unanswered", "n_early"]].values.tolist() == [[3, 1, 1], [3, 0, 0]]
    assert "o1 (1 of 3" in results.remarks[-1]
    assert proportions(factory.results(tmp_path / "data", tmp_path / "results", where="rt >= 150")) == [("ps", 1)]


def test_abx_is_scored_by_each_observers_own_list(tmp_path, figures):
    key = pd.DataFrame({"list": [1, 1, 2, 2], "trial": [1, 2, 1, 2], "x_matches": [1, 2, 2, 2]})
    trial_folder(tmp_path / "trials", key.assign(source=["a", "b"] * 2, variant="v", against="original"))
    save(tmp_path / "data/a.csv", runner_table(key[:2], 2, task="abx"))
    save(tmp_path / "data/b.csv", runner_table(key[2:], 2, "bo", "s000000000002", task="abx"))
    assert proportions(factory.results(tmp_path / "data", tmp_path / "results", "observer")) == [("o1", 0.5), ("o2", 1)]
    assert list(figures["accuracy"].axes[0].lines[-1].get_ydata()) == [0.5, 0.5]
    save(tmp_path / "data/b.csv", runner_table(key[2:], 3, "bo", "s000000000002", task="abx"))
    assert "not a number from 1 to 2" in problems(factory.results, tmp_path / "data", tmp_path / "results")
