"""Proportions correct, their figures, and intervals that hold for new observers and new sources."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import factory
from factory.answers.figures import accuracy, loss
from factory.answers.summaries.intervals import estimate
from tests.answers.answer_files import oddity_key, runner_table, save, trial_folder
from tests.support import problems

TABLE = """Subject,Image name,Condition,E-mail,Correct
Ada,a,conv10,ada@example.org,1
Ada,a,=conv2 $x$,ada@example.org,1
Ada,b,=conv2 $x$,ada@example.org,1
Ada,b,=conv2 $x$,ada@example.org,0
Bo,a,=conv2 $x$,bo@example.org,0
Bo,b,conv10,bo@example.org,NA
"""


@pytest.fixture
def figures(monkeypatch):
    """Keeps the figures by their names, in place of rendering them, which is slow."""
    kept = {}
    for module in accuracy, loss:
        monkeypatch.setattr(module, "save", lambda figure, path: kept.update({path.name: figure}))
    return kept


def proportions(found):
    return [tuple(row.values())[:-4] for row in found.summary]


@pytest.mark.slow
def test_any_table_gives_the_mean_over_observers_and_names_nobody(tmp_path, cli):
    (tmp_path / "a.csv").write_text(TABLE)
    (tmp_path / "a (1).csv").write_text(TABLE.replace(",", ";"))
    said = cli("results", "a.csv", "a (1).csv", "--to", "results")
    assert "Read 5 trials of 2 observers from 2 files" in said and "5 repeated rows" in said and "no score: 2" in said
    summary = pd.read_csv(tmp_path / "results/summary.csv")
    assert list(summary) == ["condition", "proportion_correct", "low", "high", "n_observers", "n_trials"]
    assert summary.drop(columns=["low", "high"]).round(3).values.tolist() == [
        ["'=conv2 $x$", 0.333, 2, 4],
        ["conv10", 1, 1, 1],
    ]
    assert (summary["low"] < summary["proportion_correct"]).all()
    assert (tmp_path / "results/accuracy_by_source.png").exists()

    (tmp_path / "results/mine.txt").write_text("notes")
    found = factory.results(tmp_path / "a.csv", tmp_path / "results", by="Subject,Image name", where="correct = 1")
    assert proportions(found) == [("o1", "a", 1), ("o1", "b", 1)]
    found = factory.results(tmp_path / "a.csv", tmp_path / "results", by="Subject,source")
    assert proportions(found) == [("o1", "a", 1), ("o1", "b", 0.5), ("o2", "a", 0)]
    assert {path.name for path in found.folder.glob("[am]*")} == {"accuracy.png", "accuracy.pdf", "mine.txt"}
    assert not any(name in path.read_text().lower() for path in found.folder.glob("*.csv") for name in ("ada", "@"))


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        (TABLE, {"by": "conditon"}, "did you mean 'condition'"),
        (TABLE.replace("NA", "2"), {}, "line 7: correct is '2'"),
        (TABLE.replace("Subject", "Who"), {}, "--participant"),
        (TABLE.replace("Image name", "Photo"), {}, "--item"),
        (TABLE.replace("Bo,a", ",a"), {}, "line 6: subject is empty"),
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


@pytest.mark.parametrize(
    ("facts", "column"),
    [(lambda gap: {"procedure": {"gap_degrees": gap}}, "gap_degrees"), (lambda gap: {}, "experiment")],
)
def test_experiments_are_kept_apart(tmp_path, figures, facts, column):
    for gap in 3, 10:
        key = trial_folder(tmp_path / f"gap{gap}", oddity_key(["ps"]), f"x{gap}", **facts(gap))
        response = key["oddball_position"] if gap == 3 else key["oddball_position"] % 3 + 1
        save(tmp_path / f"data/{gap}.csv", runner_table(key, response, session=f"s{gap:012}", experiment=f"x{gap}"))
    found = factory.results(tmp_path / "data", tmp_path / "results")
    assert [(row[column].lstrip("x"), row["proportion_correct"]) for row in found.summary] == [("3", 1), ("10", 0)]
    assert proportions(factory.results(tmp_path / "data", tmp_path / "results", "experiment")) == [
        ("x3", 1),
        ("x10", 0),
    ]
    pooled = factory.results(tmp_path / "data", tmp_path / "results", "variant")
    assert proportions(pooled) == [("ps", 0.5)] and column in pooled.remarks[-1]


@pytest.mark.parametrize("has_params", [True, False])
def test_a_swept_parameter_is_a_column_on_a_numeric_axis(tmp_path, figures, has_params):
    scales = {"fast-fs-texform_scale=0.8": 0.8, "fast-fs-texform_scale=1.2": 1.2, "fast-fs-texform": 0.5}
    key = oddity_key(scales, model="fast-fs-texform")
    if has_params:  # release 0.2.0 wrote none
        key["params"] = [json.dumps({"scale": scales[variant]}) for variant in key["variant"]]
    trial_folder(tmp_path / "trials", key)
    is_right = key["variant"].map(scales) > 0.6
    data = save(
        tmp_path / "a.csv", runner_table(key, key["oddball_position"].where(is_right, key["oddball_position"] % 3 + 1))
    )
    assert [scales[row["variant"]] for row in factory.results(data, tmp_path / "results").summary] == [0.5, 0.8, 1.2]
    assert proportions(factory.results(data, tmp_path / "results", "scale")) == [("0.5", 0), ("0.8", 1), ("1.2", 1)]
    assert figures["accuracy"].axes[0].lines[0].get_xydata().tolist() == [[0.5, 0], [0.8, 1], [1.2, 1]]
    assert proportions(factory.results(data, tmp_path / "results", "task", where="scale > 1")) == [("oddity", 1)]


def test_unanswered_trials_are_wrong_and_early_ones_count_and_both_are_counted(tmp_path, figures):
    key = trial_folder(tmp_path / "trials", oddity_key(["ps"]))
    save(tmp_path / "data/a.csv", runner_table(key, [1, 2, None]).assign(rt=[149, 150, None]))
    save(tmp_path / "data/b.csv", runner_table(key, [1, 2, 3], "bo", "s000000000002"))
    found = factory.results(tmp_path / "data", tmp_path / "results")
    assert proportions(found) == [("ps", pytest.approx(5 / 6))]
    observers = pd.read_csv(tmp_path / "results/observers.csv")
    assert observers[["n_trials", "n_unanswered", "n_early"]].values.tolist() == [[3, 1, 1], [3, 0, 0]]
    assert "o1 (1 of 3" in found.remarks[-1]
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


def test_the_panels_show_the_means_and_errors_that_pandas_finds(tmp_path, figures):
    random = np.random.default_rng(0)
    cells = [range(4), ["bark", "sand"], ["far", "near"], ["a", "b", "c"], ["original", "synthesis"], range(3)]
    names = ["subject", "source", "view", "model", "oddball", "repeat"]
    table = pd.MultiIndex.from_product(cells, names=names).to_frame(index=False)
    table = table.assign(correct=random.integers(0, 2, len(table))).sample(frac=0.9, random_state=0)
    factory.results(save(tmp_path / "a.csv", table), tmp_path / "results", "view,model")

    def check(name, rows, panel, series):
        means = rows.groupby([panel, series, "model", "subject"])["correct"].mean().groupby([panel, series, "model"])
        panels = figures[name].axes
        points = [line.get_ydata() for axes in panels for line in axes.lines[:2]]
        bars = [np.ptp(bar[:, 1]) / 2 for axes in panels for some in axes.collections for bar in some.get_segments()]
        assert np.concatenate(points) == pytest.approx(means.mean().to_numpy())
        assert bars == pytest.approx(means.sem().to_numpy())
        assert [axes.get_title().split()[-1] for axes in panels] == sorted(set(rows[panel]))
        assert [text.get_text() for text in figures[name].legends[0].texts] == sorted(set(rows[series]))

    check("accuracy_by_source", table, "source", "view")
    check("accuracy_by_oddball", table, "view", "oddball")
    for view in "far", "near":
        check(f"oddball_by_source_{view}", table[table["view"] == view], "source", "oddball")


def test_accuracy_is_drawn_against_both_losses(tmp_path, figures):
    key = trial_folder(
        tmp_path / "trials", oddity_key(["ps"], loss_before_matching=[1, 1, 3], loss_after_matching=[4, 5, 6])
    )
    factory.results(save(tmp_path / "a.csv", runner_table(key, 2)), tmp_path / "results")
    assert {axes.get_xlabel(): axes.lines[0].get_xydata().tolist() for axes in figures["accuracy_by_loss"].axes} == {
        "loss_before_matching": [[1, 0], [1, 1], [3, 0]],
        "loss_after_matching": [[4, 0], [5, 1], [6, 0]],
    }


def simulated(observers, sources, repeats, mean, observer_sd, source_sd, seen):
    """How often the interval covers the truth, and its width over that of the estimates' own central 95 %."""
    random = np.random.default_rng(0)
    truth = expit(mean + np.hypot(observer_sd, source_sd) * random.standard_normal(10**6)).mean()
    found = []
    for _ in range(600):
        odds = mean + random.normal(0, observer_sd, (observers, 1)) + random.normal(0, source_sd, sources)
        who, what = (np.repeat(one, repeats) for one in np.nonzero(random.random(odds.shape) < seen))
        found.append(estimate(who, what, random.random(len(who)) < expit(odds[who, what]))[:3])
    estimates, lows, highs = np.transpose(found)
    return np.mean((lows <= truth) & (truth <= highs)), np.mean(highs - lows) / (3.92 * estimates.std())


@pytest.mark.parametrize(
    ("observers", "sources", "repeats", "observer_sd", "source_sd", "seen"),
    [
        (12, 12, 5, 0.4, 0.8, 1),
        (12, 12, 5, 0, 0, 1),
        (5, 30, 2, 0.7, 0.2, 1),
        (20, 20, 1, 0.4, 0.6, 0.4),
        (12, 1, 9, 0.6, 0, 1),
        (12, 12, 5, 0.3, 2, 1),
    ],
)
def test_intervals_cover_the_truth_about_95_times_in_100(observers, sources, repeats, observer_sd, source_sd, seen):
    coverage, _ = simulated(observers, sources, repeats, 0.4, observer_sd, source_sd, seen)
    assert 0.94 <= coverage <= 0.99


@pytest.mark.parametrize(
    ("observers", "sources", "repeats", "mean", "source_sd"),
    [(12, 12, 5, 3, 1.5), (12, 12, 5, 4, 2), (30, 40, 2, -3, 1.5)],
)
def test_intervals_hold_near_ceiling_and_floor_with_unlike_sources(observers, sources, repeats, mean, source_sd):
    coverage, width = simulated(observers, sources, repeats, mean, 0.5, source_sd, 1)
    assert coverage >= 0.95 and width < 1.7
