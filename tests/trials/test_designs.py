"""The designs: what each observer's list holds, and how the lists balance each other."""

import random
from collections import Counter
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

import factory
from factory.store.folders import read_marker
from factory.trials.design import Design, cells_of
from factory.trials.ordering import block_orders, possible_spacing, spaced_order
from tests.trials.trial_sets import (
    SCENES,
    expected_patch,
    levels,
    write_set,
)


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
    assert set(trials.groupby(["list", *cell]).size()) == {5}
    assert len(trials) == 30 * 720
    for factor in "oddball", "oddball_position":
        assert spread(trials, ["list", *cell], [factor]) == 1
        assert spread(trials, ["list", "duration_ms", "variant"], [factor]) == 0
    assert spread(trials, ["list", "duration_ms", "source"], ["oddball"]) == 0
    assert spread(trials, cell, ["oddball", "oddball_position"]) == 0

    assert set(trials.groupby(["duration_ms", "id"]).size()) == {15}
    assert trials["id"].nunique() == 720
    assert not trials.duplicated(["list", "id"]).any()
    as_oddball = (trials["oddball"] == "synthesis").groupby(trials["id"]).mean()
    assert as_oddball.between(0.35, 0.65).all()  # no seed is tied to a role

    first_blocks = trials.query("trial == 1")
    assert first_blocks["duration_ms"].value_counts().to_dict() == {200: 15, 2000: 15}
    for _, block in trials.groupby(["list", "block"]):
        sources = block["source"].to_numpy()
        assert (sources[1:] != sources[:-1]).all()
        assert (sources[2:] != sources[:-2]).all()
    assert trials.groupby("list")["id"].agg(tuple).is_unique

    practice = pd.read_csv(tmp_path / "trials/practice.csv").query("list == 1")
    assert list(zip(practice["block"], practice["duration_ms"], strict=True)) == (
        [(0, 2000)] * 30 + [(1, 200)] * 30 + [(2, 2000)] * 30
    )
    methods = (tmp_path / "trials/methods.md").read_text()
    assert "30 lists of 720 trials" in methods
    assert "720 stimuli, made from 12 source images" in methods
    assert "After every 72 trials" in methods
    assert "They had patches of 128 px.\n" in methods


@pytest.mark.parametrize("seed", range(40))
def test_any_design_deals_its_stimuli_evenly(seed):
    rng = random.Random(seed)
    in_trial = rng.choice([1, 2])
    stimuli = [
        {"id": f"{source} {variant} {number}", "source": source, "variant": variant}
        for source in range(rng.randint(1, 5))
        for variant in range(rng.randint(1, 3))
        for number in range(rng.choice([2, 3, 5, 40]))
    ]
    design = Design(
        cells=cells_of(stimuli, rng),
        repeats=rng.randint(1, 7),
        observers=rng.randint(1, 13),
        procedure=None,
        stimuli_per_trial=in_trial,
    )
    draws = design.draw(rng)
    assert all(len({stimulus["id"] for stimulus in draw.stimuli}) == in_trial for draw in draws)
    overall = Counter(stimulus["id"] for draw in draws for stimulus in draw.stimuli)
    own = Counter((draw.list, stimulus["id"]) for draw in draws for stimulus in draw.stimuli)
    for cell in design.cells:
        assert np.ptp([overall[stimulus["id"]] for stimulus in cell]) <= 1
        for number in range(1, design.observers + 1):
            assert np.ptp([own[number, stimulus["id"]] for stimulus in cell]) <= 1


def test_the_spacing_is_the_widest_that_any_order_has():
    def has_an_order(left, recent=()):
        """Tries all orders. `left` counts each source's trials, and `recent` has the sources that may not come next."""
        if not any(left):
            return True
        choices = [source for source, count in enumerate(left) if count and source not in recent]
        return any(has_an_order([*left[:at], left[at] - 1, *left[at + 1 :]], (*recent, at)[1:]) for at in choices)

    for seed in range(1000):
        rng = random.Random(seed)
        counts = [rng.randint(1, 7) for _ in range(rng.randint(1, 6))]
        spacing = possible_spacing(counts)
        if sum(counts) <= 10 and spacing < 2:
            assert not has_an_order(counts, (None,) * (spacing + 1))
        sources = [source for source, count in enumerate(counts) for _ in range(count)]
        order = [sources[index] for index in spaced_order(sources, rng)]
        assert Counter(order) == dict(enumerate(counts))
        assert all(source not in order[at + 1 : at + 1 + spacing] for at, source in enumerate(order))


@pytest.mark.parametrize("count", range(2, 9))
def test_each_block_is_equally_often_in_each_place_and_after_each_other(count):
    orders = block_orders(count)
    places = Counter(pair for order in orders for pair in enumerate(order))
    successions = Counter(pair for order in orders for pair in pairwise(order))
    assert len(places) == count**2
    assert len(set(places.values())) == 1
    assert len(successions) == count * (count - 1)
    assert len(set(successions.values())) == 1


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
        vertical, horizontal = abs(np.subtract(*pair))
        assert (vertical if trial["layout"] == "rows" else horizontal) == 20
    second = pd.read_csv(tmp_path / "trials/lists/list002.csv")
    assert len(second) == 24
    assert all((tmp_path / "trials/lists" / path).is_file() for path in second["image_2"])


@pytest.mark.parametrize("against", ["original", "synthesis"])
def test_abx_pairs_differ_and_x_repeats_the_stated_one(tmp_path, against):
    stimuli = write_set(tmp_path / "set", 2, seeds=3, **SCENES)
    trials = pd.DataFrame(factory.abx_trials(stimuli, tmp_path / "trials", against, observers=3))
    files = pd.read_csv(stimuli / "stimuli.csv", index_col="id")
    for trial in trials.to_dict("records"):
        expected = [files.loc[trial["id"], "image"], files.loc[trial["id"], "original"]]
        if against == "synthesis":
            expected[1] = files.loc[trial["other_id"], "image"]
            assert expected[0] != expected[1]
            assert files.loc[trial["other_id"], "source"] == trial["source"]
        if trial["first"] == "original":
            expected.reverse()
        for letter, path in zip("abx", [*expected, expected[trial["x_matches"] - 1]], strict=True):
            assert (levels(tmp_path / "trials" / trial[f"image_{letter}"]) == levels(stimuli / path)).all()
    assert spread(trials, ["list", "source", "variant"], ["first", "x_matches"]) == 0
    assert trials["first"].nunique() == (2 if against == "original" else 1)
    assert set(trials["fixation_x"]) == {0.25}
    assert "at least 1 other trial" in (tmp_path / "trials/methods.md").read_text()


def test_naming_lists_show_each_object_once_and_give_nothing_away(tmp_path):
    stimuli = write_set(tmp_path / "set", sources=4, variants=["conv5", "texform"], seeds=3)
    folder = tmp_path / "naming"
    trials = pd.DataFrame(factory.naming_trials(stimuli, folder))
    assert trials["id"].nunique() == len(trials) == 24
    assert (trials.groupby(["list", "source"]).size() == 1).all()
    assert (trials.groupby(["list", "variant"]).size() == 2).all()

    lists = [path.read_text() for path in (folder / "lists").iterdir()]
    shown = " ".join([*trials["image"], *lists])
    for name in "zebra", "tiger", "conv5", "texform":  # the sources' names are also their labels
        assert name not in shown
    for key in folder / "trials.csv", folder / "lists/list001.csv":
        assert all((key.parent / image).is_file() for image in pd.read_csv(key)["image"])


@pytest.mark.parametrize("write", [factory.oddity_trials, factory.abx_trials, factory.naming_trials])
def test_the_seed_alone_decides_the_lists(stimuli, tmp_path, write):
    options = {"runner": "psychopy"}
    if write is not factory.naming_trials:
        options["observers"] = 2
    first = write(stimuli, tmp_path / "first", seed=1, **options)
    assert write(stimuli, tmp_path / "again", seed=1, **options) == first
    assert write(stimuli, tmp_path / "other", seed=2, **options) != first


def test_a_trial_folder_notes_only_the_settings_that_its_task_uses(tmp_path):
    """`factory results` reports them beside each answer."""
    write_set(tmp_path / "set", 4, "a", seeds=3, shape=(64, 64))
    factory.oddity_trials(tmp_path / "set", tmp_path / "oddity", runner="psychopy", observers=1)
    factory.abx_trials(tmp_path / "set", tmp_path / "abx", against="original", runner="psychopy", observers=1)
    assert read_marker(tmp_path / "oddity")["procedure"]["gap_degrees"] == 3
    assert "gap_degrees" not in read_marker(tmp_path / "abx")["procedure"]
