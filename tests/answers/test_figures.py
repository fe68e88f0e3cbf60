"""The figures show the numbers that pandas finds in the trials."""

import numpy as np
import pandas as pd
import pytest

import factory
from tests.answers.answer_files import oddity_key, runner_table, save, trial_folder


def assert_shows_means_and_errors(figure, trials, panel, series):
    """`panel` and `series` name columns of the trials. Each panel has two series, over the column `model`."""
    observer_means = trials.groupby([panel, series, "model", "subject"])["correct"].mean()
    expected = observer_means.groupby([panel, series, "model"])
    points = []
    half_bars = []
    for axes in figure.axes:
        for line, bars in zip(axes.lines[:2], axes.collections, strict=True):
            points += list(line.get_ydata())
            half_bars += [np.ptp(bar[:, 1]) / 2 for bar in bars.get_segments()]
    assert points == pytest.approx(expected.mean().to_numpy())
    assert half_bars == pytest.approx(expected.sem().to_numpy())
    assert [axes.get_title().split()[-1] for axes in figure.axes] == sorted(set(trials[panel]))
    assert [text.get_text() for text in figure.legends[0].texts] == sorted(set(trials[series]))


def test_the_panels_show_the_means_and_errors_that_pandas_finds(tmp_path, figures):
    levels = {
        "subject": range(4),
        "source": ["bark", "sand"],
        "view": ["far", "near"],
        "model": ["a", "b", "c"],
        "oddball": ["original", "synthesis"],
        "repeat": range(3),
    }
    trials = pd.MultiIndex.from_product(levels.values(), names=list(levels)).to_frame(index=False)
    trials["correct"] = np.random.default_rng(0).integers(0, 2, len(trials))
    trials = trials.sample(frac=0.9, random_state=0)  # so that the observers have unequal numbers of trials
    factory.results(save(tmp_path / "a.csv", trials), tmp_path / "results", "view,model")

    assert_shows_means_and_errors(figures["accuracy_by_source"], trials, panel="source", series="view")
    assert_shows_means_and_errors(figures["accuracy_by_oddball"], trials, panel="view", series="oddball")
    for view in "far", "near":
        of_view = trials[trials["view"] == view]
        assert_shows_means_and_errors(figures[f"oddball_by_source_{view}"], of_view, panel="source", series="oddball")


def test_accuracy_is_drawn_against_both_losses(tmp_path, figures):
    key = trial_folder(
        tmp_path / "trials", oddity_key(["ps"], loss_before_matching=[1, 1, 3], loss_after_matching=[4, 5, 6])
    )
    factory.results(save(tmp_path / "a.csv", runner_table(key, 2)), tmp_path / "results")
    assert {axes.get_xlabel(): axes.lines[0].get_xydata().tolist() for axes in figures["accuracy_by_loss"].axes} == {
        "loss_before_matching": [[1, 0], [1, 1], [3, 0]],
        "loss_after_matching": [[4, 0], [5, 1], [6, 0]],
    }


def test_chance_is_a_third_in_the_oddity_task(tmp_path, figures):
    key = trial_folder(tmp_path / "trials", oddity_key(["ps"]))
    factory.results(save(tmp_path / "a.csv", runner_table(key, 2)), tmp_path / "results")
    dashed_line = figures["accuracy"].axes[0].lines[-1]
    assert dashed_line.get_ydata() == pytest.approx([1 / 3, 1 / 3])
