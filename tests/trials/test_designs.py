"""The designs: what each observer's list holds, and how the lists balance each other."""

import random
from collections import Counter
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

import factory
from factory.store.folders import note_facts
from factory.trials.drawing import Design, cells_of
from factory.trials.ordering import block_orders, possible_spacing, spaced
from tests.support import problems
from tests.trials.trial_sets import expected_patch, levels, write_set

SCENES = {"model": "fs-metamer", "params": {"fixation_x": 0.25, "fixation_y": 0.5}}


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return write_set(tmp_path_factory.mktemp("small"))


def spread(trials, within, of):
    """The largest difference between the counts of two values of `of`, in any group."""
    counts = trials.groupby([*within, *of]).size().unstack(of, fill_value=0)
    return (counts.max(axis=1) - counts.min(axis=1)).max()


@pytest.mark.slow
def test_the_papers_design_is_balanced_within_observers_and_exactly_across_them(tmp_path):
    stimuli = write_set(tmp_path / "set", 12, "abcdef", seeds=10, shape=(32, 32))
    options = {"runner": "psychopy", "duration_ms": [200, 2000], "observers": 30}
    trials = pd.DataFrame(factory.oddity_trials(stimuli, tmp_path / "trials", **options))
    cell = ["duration_ms", "source", "variant"]
    assert set(trials.groupby(["list", *cell]).size()) == {5} and len(trials) == 30 * 720
    for factor in "oddball", "oddball_position":
        assert spread(trials, ["list", *cell], [factor]) == 1
        assert spread(trials, ["list", "duration_ms", "variant"], [factor]) == 0
    assert spread(trials, ["list", "duration_ms", "source"], ["oddball"]) == 0
    assert spread(trials, cell, ["oddball", "oddball_position"]) == 0

    assert set(trials.groupby(["duration_ms", "id"]).size()) == {15} and trials["id"].nunique() == 720
    assert not trials.duplicated(["list", "id"]).any()
    as_oddball = (trials["oddball"] == "synthesis").groupby(trials["id"]).mean()
    assert as_oddball.between(0.35, 0.65).all()  # no seed is tied to a role

    first_blocks = trials.query("trial == 1")
    assert first_blocks["duration_ms"].value_counts().to_dict() == {200: 15, 2000: 15}
    for _, block in trials.groupby(["list", "block"]):
        sources = block["source"].to_numpy()
        assert (sources[1:] != sources[:-1]).all() and (sources[2:] != sources[:-2]).all()
    assert trials.groupby("list")["id"].agg(tuple).is_unique

    practice = pd.read_csv(tmp_path / "trials/practice.csv").query("list == 1")
    assert list(zip(practice["block"], practice["duration_ms"], strict=True)) == (
        [(0, 2000)] * 30 + [(1, 200)] * 30 + [(2, 2000)] * 30
    )
    methods = (tmp_path / "trials/methods.md").read_text()
    assert "30 lists of 720 trials" in methods and "720 stimuli, made from 12 source images" in methods
    assert "After every 72 trials" in methods and "They had patches of 128 px.\n" in methods


@pytest.mark.parametrize("seed", range(40))
def test_any_design_deals_its_stimuli_evenly(seed):
    chance = random.Random(seed)
    in_trial = chance.choice([1, 2])
    stimuli = [
        {"id": f"{source} {variant} {number}", "source": source, "variant": variant}
        for source in range(chance.randint(1, 5))
        for variant in range(chance.randint(1, 3))
        for number in range(chance.choice([2, 3, 5, 40]))
    ]
    design = Design(cells_of(stimuli, chance), chance.randint(1, 7), chance.randint(1, 13), None, in_trial)
    draws = design.draw(chance)
    assert all(len({stimulus["id"] for stimulus in draw.stimuli}) == in_trial for draw in draws)
    overall = Counter(stimulus["id"] for draw in draws for stimulus in draw.stimuli)
    own = Counter((draw.list, stimulus["id"]) for draw in draws for stimulus in draw.stimuli)
    for cell in design.cells:
        assert np.ptp([overall[stimulus["id"]] for stimulus in cell]) <= 1
        for number in range(1, design.observers + 1):
            assert np.ptp([own[number, stimulus["id"]] for stimulus in cell]) <= 1


def test_the_spacing_is_the_widest_that_any_order_has():
    def widest(left, recent=()):
        """Whether some order exists, by trying them all."""
        if not any(left):
            return True
        choices = [source for source, count in enumerate(left) if count and source not in recent]
        return any(widest([*left[:at], left[at] - 1, *left[at + 1 :]], (*recent, at)[1:]) for at in choices)

    for seed in range(1000):
        chance = random.Random(seed)
        counts = [chance.randint(1, 7) for _ in range(chance.randint(1, 6))]
        spacing = possible_spacing(counts)
        if sum(counts) <= 10 and spacing < 2:
            assert not widest(counts, (None,) * (spacing + 1))
        trials = [{"source": source} for source, count in enumerate(counts) for _ in range(count)]
        order = [trial["source"] for trial in spaced(trials, chance)]
        assert Counter(order) == dict(enumerate(counts))
        assert all(source not in order[at + 1 : at + 1 + spacing] for at, source in enumerate(order))


@pytest.mark.parametrize("count", range(2, 9))
def test_each_block_is_equally_often_in_each_place_and_after_each_other(count):
    orders = block_orders(count)
    places = Counter(pair for order in orders for pair in enumerate(order))
    successions = Counter(pair for order in orders for pair in pairwise(order))
    assert len(places) == count**2 and len(set(places.values())) == 1
    assert len(successions) == count * (count - 1) and len(set(successions.values())) == 1


def test_without_a_runner_each_list_has_its_patches_as_files(tmp_path):
    stimuli = write_set(tmp_path / "set", shape=(40, 56), gamma=2.2, bits=16)
    trials = factory.oddity_trials(stimuli, tmp_path / "trials", 3, seed=1, observers=2)
    assert trials == factory.oddity_trials(stimuli, tmp_path / "again", 3, seed=1, observers=2)
    assert set(Counter((t["oddball"], t["oddball_position"], t["layout"]) for t in trials).values()) == {4}
    for trial in trials:
        for position in 1, 2, 3:
            patch = levels(tmp_path / "trials" / trial[f"image_{position}"])
            assert np.abs(patch - expected_patch(stimuli, trial, position, 186, 2.2)).max() < 0.01
        pair = [(trial[f"top_{at}"], trial[f"left_{at}"]) for at in (1, 2, 3) if at != trial["oddball_position"]]
        assert abs(np.subtract(*pair))[int(trial["layout"] == "columns")] == 20
    second = pd.read_csv(tmp_path / "trials/lists/list002.csv")
    assert len(second) == 24 and all((tmp_path / "trials/lists" / path).is_file() for path in second["image_2"])


@pytest.mark.parametrize("against", ["original", "synthesis"])
def test_abx_pairs_differ_and_x_repeats_the_stated_one(tmp_path, against):
    stimuli = write_set(tmp_path / "set", 2, seeds=3, **SCENES)
    trials = pd.DataFrame(factory.abx_trials(stimuli, tmp_path / "trials", against, observers=3))
    files = pd.read_csv(stimuli / "stimuli.csv", index_col="id")
    for trial in trials.to_dict("records"):
        expected = [files.loc[trial["id"], "image"], files.loc[trial["id"], "original"]]
        if against == "synthesis":
            expected[1] = files.loc[trial["other_id"], "image"]
            assert expected[0] != expected[1] and files.loc[trial["other_id"], "source"] == trial["source"]
        if trial["first"] == "original":
            expected.reverse()
        for letter, path in zip("abx", [*expected, expected[trial["x_matches"] - 1]], strict=True):
            assert (levels(tmp_path / "trials" / trial[f"image_{letter}"]) == levels(stimuli / path)).all()
    assert spread(trials, ["list", "source", "variant"], ["first", "x_matches"]) == 0
    assert trials["first"].nunique() == (2 if against == "original" else 1)
    assert (
        set(trials["fixation_x"]) == {0.25} and "at least 1 other trial" in (tmp_path / "trials/methods.md").read_text()
    )


def test_the_methods_count_only_the_stimuli_that_are_shown(small, tmp_path):
    factory.oddity_trials(small, tmp_path / "trials", 1, observers=1, runner="psychopy", practice=0, degrees=2)
    methods = (tmp_path / "trials/methods.md").read_text()
    for part in "showed 8 of the set's 16 stimuli", "no practice", "resampled to a width of 2 degrees", "128 px":
        assert part in methods
    assert "a break" not in methods


def test_a_set_that_does_not_suit_the_task_is_refused(tmp_path):
    note_facts(write_set(tmp_path / "round"), has_aperture=True)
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
        ({"runner": "jspsych", "language": "German"}, "is for naming trials"),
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
    assert len(files) > 20 and not [word for word in ("zebra", "tiger", "conv5", "texform", "oddball") if word in shown]


@pytest.mark.slow
def test_the_commands_pass_their_options_on_and_say_what_comes_next(small, tmp_path, cli):
    options = "--runner", "jspsych", "--duration-ms", "200,500", "--duration-ms", 2000, "--practice", 0
    said = cli("trials", "abx", small, "--to", "abx", *options, "--datapipe-id", "abc", "--against", "synthesis")
    assert "36 lists of 96 trials" in said and "with 36 conditions" in said
    assert set(pd.read_csv(tmp_path / "abx/trials.csv")["duration_ms"]) == {200, 500, 2000}
    assert not (tmp_path / "abx/practice.csv").exists()
    assert "1 list of 40 trials" in cli("trials", "oddity", small, "--to", "oddity", "--observers", 1)
