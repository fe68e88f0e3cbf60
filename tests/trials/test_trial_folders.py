"""What a trial folder says and keeps secret, and which sets and options are refused."""

import json

import pandas as pd
import pytest

import factory
from factory.store.folders import update_marker
from tests.support import problems
from tests.trials.trial_sets import SCENES, levels, write_set


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return write_set(tmp_path_factory.mktemp("small"))


def test_the_methods_count_only_the_stimuli_that_are_shown(small, tmp_path):
    factory.oddity_trials(small, tmp_path / "trials", 1, observers=1, runner="psychopy", practice=0, degrees=2)
    methods = (tmp_path / "trials/methods.md").read_text()
    for part in "showed 8 of the set's 16 stimuli", "no practice", "resampled to a width of 2 degrees", "128 px":
        assert part in methods
    assert "a break" not in methods


def test_a_set_that_does_not_suit_the_task_is_refused(tmp_path):
    update_marker(write_set(tmp_path / "round"), has_aperture=True)
    assert "--aperture" in problems(factory.oddity_trials, tmp_path / "round", tmp_path / "no")
    scenes = write_set(tmp_path / "scenes", seeds=1, **SCENES)
    assert "factory trials abx" in problems(factory.oddity_trials, scenes, tmp_path / "no")
    assert "at least two seeds" in problems(factory.abx_trials, scenes, tmp_path / "no", "synthesis")
    assert "at least 3 sources" in problems(factory.oddity_trials, write_set(tmp_path / "two", 2), tmp_path / "no")
    table = pd.read_csv(scenes / "stimuli.csv")
    table.assign(image=table["original"]).to_csv(scenes / "stimuli.csv", index=False)
    assert "the same picture twice" in problems(factory.abx_trials, scenes, tmp_path / "no")
    assert not (tmp_path / "no").exists()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"runner": "eprime"}, "jspsych, psychopy"),
        ({"duration_ms": 2000}, "goes with --runner"),
        ({"observers": 0}, "at least 1"),
        ({"observers": 10**9}, "pass the limit"),
        ({"runner": "psychopy", "save_url": "https://example.org"}, "goes with --runner jspsych"),
        ({"runner": "jspsych", "save_url": "javascript:alert(1)"}, "http or https"),
        ({"runner": "jspsych", "completion_url": "C1A2B3"}, "not only the code"),
        ({"runner": "jspsych", "duration_ms": 0.2}, "whole number"),
        ({"runner": "jspsych", "duration_ms": "2,000"}, "out of range"),
        ({"runner": "jspsych", "duration_ms": [200, 200]}, "twice"),
        ({"runner": "jspsych", "degrees": 30, "gap_degrees": 1}, "would overlap"),
        ({"runner": "jspsych", "host": "datapipe"}, "needs --datapipe-id"),
        ({"runner": "jspsych", "host": "jatos", "save_url": "save"}, "saves the data itself"),
        ({"runner": "jspsych", "language": "German"}, "--language: does not apply to oddity trials"),
    ],
)
def test_options_are_checked_before_anything_is_written(small, tmp_path, options, cause):
    assert cause in problems(factory.oddity_trials, small, tmp_path / "no", **options)
    assert not (tmp_path / "no").exists()


@pytest.mark.parametrize("runner", ["jspsych", "psychopy"])
@pytest.mark.parametrize("write", [factory.oddity_trials, factory.abx_trials, factory.naming_trials])
def test_a_runner_holds_no_name_of_a_source_or_a_variant(tmp_path, write, runner):
    write(write_set(tmp_path / "set", variants=["conv5", "texform"]), tmp_path / "trials", runner=runner)
    public = tmp_path / "trials/site" if runner == "jspsych" else tmp_path / "trials"
    files = [path for path in public.rglob("*.*") if path.suffix not in (".csv", ".md")]
    texts = [path.read_text("utf-8") for path in files if path.parent.name != "images"]
    shown = " ".join([*texts, *(path.name for path in files)]).lower()
    assert len(files) > 20
    assert not [word for word in ("zebra", "tiger", "conv5", "texform", "oddball") if word in shown]


@pytest.mark.slow
def test_the_commands_pass_their_options_on_and_say_what_comes_next(small, tmp_path, cli):
    options = "--runner", "jspsych", "--duration-ms", "200,500", "--duration-ms", 2000, "--practice", 0
    said = cli("trials", "abx", small, "--to", "abx", *options, "--datapipe-id", "abc", "--against", "synthesis")
    assert "36 lists of 96 trials" in said
    assert "with 36 conditions" in said
    assert set(pd.read_csv(tmp_path / "abx/trials.csv")["duration_ms"]) == {200, 500, 2000}
    assert not (tmp_path / "abx/practice.csv").exists()
    assert "1 list of 40 trials" in cli("trials", "oddity", small, "--to", "oddity", "--observers", 1)


def test_patches_fade_into_the_background_of_an_equated_set(tmp_path):
    equated = write_set(tmp_path / "set", 3, seeds=1)
    update_marker(equated, background=100 / 255)
    trials = factory.oddity_trials(equated, tmp_path / "trials", repeats=1, observers=1)
    assert levels(tmp_path / "trials" / trials[0]["image_1"])[0, 0, 0] == 100


@pytest.mark.parametrize(("observers", "is_exact"), [(2, False), (3, False), (6, True)])
def test_the_methods_claim_an_exact_balance_only_where_the_lists_have_it(stimuli, tmp_path, observers, is_exact):
    trials = pd.DataFrame(factory.oddity_trials(stimuli, tmp_path, 1, runner="psychopy", observers=observers))
    counts = pd.crosstab([trials["source"], trials["variant"]], [trials["oddball"], trials["oddball_position"]])
    assert (counts.min(axis=None) == counts.max(axis=None)) == is_exact
    assert ("exactly over all the lists" in (tmp_path / "methods.md").read_text()) == is_exact


def test_a_break_shows_the_score_since_the_start_of_its_block(stimuli, tmp_path):
    options = {"runner": "psychopy", "duration_ms": [200, 500], "practice": 2, "observers": 1}
    factory.abx_trials(stimuli, tmp_path, repeats=13, **options)  # blocks of 78 trials
    runs = json.loads((tmp_path / "draws/1.json").read_text())["runs"]
    scored = [(run["score_from"], run["stop"]) for run in runs]
    assert scored == [(0, 2), (2, 74), (2, 80), (80, 82), (82, 154), (82, 160)]
    assert "You have done 150 of 156 trials" in runs[-1]["text"][0]
