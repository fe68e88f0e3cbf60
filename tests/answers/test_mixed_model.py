"""The mixed model finds what was put into simulated trials, and says when its chains cannot be trusted."""

import itertools
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, logit

import factory
from factory.answers.figures import drawing
from factory.answers.fits.mixed import method, tables
from factory.answers.fits.mixed.comparison import comparison_table
from factory.answers.fits.mixed.convergence import diagnose
from factory.answers.fits.mixed.design import design_of
from factory.answers.fits.mixed.posterior import Posterior, Prediction
from factory.answers.summaries.tidy import Factor, TidyTrials
from tests.answers.answer_files import save
from tests.support import problems

pytestmark = pytest.mark.xdist_group("mixed")
LOGITS = {("far", "a"): -0.7, ("far", "b"): -0.7, ("near", "a"): 0.3, ("near", "b"): 1.8}


def simulated_trials():
    """Sources differ far more than observers do. Each cell has its expected number of right trials, rounded."""
    cells = itertools.product(range(6), range(8), ["far", "near"], ["a", "b"], range(20))
    table = pd.DataFrame(cells, columns=["subject", "source", "view", "model", "repeat"])
    logits = np.array([LOGITS[key] for key in zip(table["view"], table["model"], strict=True)])
    logits += np.linspace(-1.2, 1.2, 8)[table["source"]] + np.linspace(-0.2, 0.2, 6)[table["subject"]]
    return table.assign(correct=((table["repeat"] + 0.5) / 20 < expit(logits)).astype(int))


class Fitted(NamedTuple):
    folder: Path
    figures: dict


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mixed")
    figures = {}
    shares = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(drawing, "save", lambda figure, path: figures.update({path.name: figure}))
        results = factory.results(
            save(folder / "a.csv", simulated_trials()),
            folder / "results",
            "view,model",
            chance=1 / 3,
            fit="mixed",
            on_progress=lambda share, text: shares.append(share),
        )
    assert results.converged
    assert shares == sorted(shares)
    assert len(set(shares)) > 100
    return Fitted(results.folder, figures)


@pytest.mark.slow
def test_contrasts_and_estimates_are_those_that_were_simulated(fitted):
    contrasts = pd.read_csv(fitted.folder / "contrasts.csv")
    assert list(contrasts)[:7] == ["within", "level", "against", "median", "low", "high", "p_below_zero"]
    truths = {
        ("a", "near"): 1,
        ("b", "near"): 2.5,
        ("all", "near"): 1.75,
        ("far", "b"): 0,
        ("near", "b"): 1.5,
        ("all", "b"): 0.75,
    }
    assert len(contrasts) == len(truths)
    for row in contrasts.itertuples():
        truth = truths[row.within, row.level]
        assert row.low < truth < row.high
        assert row.median == pytest.approx(truth, abs=0.1)
        if truth == 0:
            assert 0.025 < row.p_below_zero < 0.975
        else:
            assert row.p_below_zero < 0.01
    for row in pd.read_csv(fitted.folder / "estimates.csv").itertuples():
        assert logit(row.median) == pytest.approx(LOGITS[row.view, row.model], abs=0.1)
        # Eight sources with an SD of 0.84 leave a standard error of 0.3, and that SD is uncertain too.
        assert 1.2 < logit(row.high) - logit(row.low) < 2


@pytest.mark.slow
def test_sources_variance_and_the_comparison(fitted):
    sources = pd.read_csv(fitted.folder / "sources.csv").query("view == 'far' and model == 'a'")
    assert sources["p_above_chance"].iloc[0] < 0.01
    assert sources["p_above_chance"].iloc[-1] > 0.99
    intercept = pd.read_csv(fitted.folder / "variance.csv").iloc[0]
    assert intercept["source_sd"] == pytest.approx(0.84, abs=0.2)
    assert intercept["source_share"] > 0.85

    # With effects this well measured, the deviances of the plain proportions come close.
    def deviance(proportions):
        return -2 * np.log(np.where(table["correct"], proportions, 1 - proportions)).sum()

    table = simulated_trials()
    full, additive = pd.read_csv(fitted.folder / "comparison.csv").itertuples()
    saturated = deviance(table.groupby(["source", "view", "model"])["correct"].transform("mean"))
    n_proportions = 8 * 2 * 2
    assert full.looic == pytest.approx(saturated + n_proportions, abs=25)
    assert additive.difference == pytest.approx(additive.looic - full.looic)
    assert additive.difference > 3 * additive.difference_se


@pytest.mark.slow
def test_the_figures_show_the_fit(fitted):
    folder, figures = fitted
    sources = pd.read_csv(folder / "sources.csv")
    # In each panel, the two series each have the model's line and then their points.
    lines = [line.get_ydata() for axes in figures["accuracy_by_source"].axes for line in axes.lines[:4:2]]
    assert np.concatenate(lines) == pytest.approx(sources["median"].to_numpy(), abs=0.01)
    points = [line.get_ydata() for axes in figures["above_chance"].axes for line in axes.lines[:2]]
    assert np.concatenate(points) == pytest.approx(sources["p_above_chance"].to_numpy())
    assert len(figures["accuracy_by_observer"].axes) == 6


@pytest.mark.slow
def test_a_fit_that_has_not_converged_says_so_and_exits_with_1(tmp_path, cli):
    save(tmp_path / "a.csv", simulated_trials().drop(columns="model"))
    said = cli("results", "a.csv", "--to", "results", "--fit", "mixed", "--draws", 25, status=1)
    assert "NOT converged" in said
    assert "compiling the full model" in said
    assert not pd.read_csv(tmp_path / "results/diagnostics.csv")["converged"].any()


def tidy(table):
    factors = {name: Factor.of(table[name].astype(str)) for name in table}
    return TidyTrials(factors | {"observer": factors["subject"]}, table["correct"].to_numpy(bool))


def test_the_coefficients_are_the_mean_and_successive_differences():
    table = simulated_trials().query("repeat < 4")
    coding = design_of(tidy(table), ["view", "repeat"]).coding(with_interactions=True)
    means = np.array([[1, 2, 4, 8], [3, 6, 9, 20]])
    steps, half_difference = np.diff(means), (means[1] - means[0]) / 2
    expected = [means.mean(), half_difference.mean(), *steps.mean(0), *np.diff(half_difference)]
    assert np.linalg.solve(coding.matrix, means.ravel()) == pytest.approx(expected)
    assert coding.names[:3] == ["intercept", "view: (near - far) / 2", "repeat: 1 - 0"]


def test_a_contrast_is_the_later_level_minus_the_earlier_with_its_central_95_percent():
    design = design_of(tidy(simulated_trials()), ["view"])
    draws = np.zeros((1, 1001, 2))
    draws[0, :, 1] = np.linspace(-1, 4, 1001) / 2  # the coefficient is half of near minus far
    posterior = Posterior(draws, sds=None, offsets=np.zeros((1, 1001, 14, 2)), is_divergent=None)
    (row,) = tables.contrasts(Prediction(design, design.coding(with_interactions=True), posterior))
    assert (row["level"], row["against"]) == ("near", "far")
    assert (row["low"], row["median"], row["high"]) == pytest.approx((-0.875, 1.5, 3.875))
    assert row["p_below_zero"] == pytest.approx(0.2, abs=0.002)


@pytest.mark.slow
def test_the_model_has_the_papers_priors_and_a_binomial_likelihood():
    from numpyro.infer.util import log_density

    from factory.answers.fits.mixed.model import build_model

    table = simulated_trials().query("subject < 2 and source < 3 and repeat % 10 == 0")
    design = design_of(tidy(table), ["view"])
    model = build_model(design, design.coding(with_interactions=True).matrix)

    def model_minus_scipy(rng):
        """Evaluates both log densities at a random point."""
        coefficients = rng.normal(0, 2, 2)
        sds = rng.uniform(0.2, 2, (2, 2))
        correlations = rng.uniform(-0.9, 0.9, 2)
        roots = np.linalg.cholesky([[[1, r], [r, 1]] for r in correlations])
        standard = rng.normal(size=(5, 2))
        of_observers = standard[:2] @ roots[0].T * sds[0]
        of_sources = standard[2:] @ roots[1].T * sds[1]
        intercepts, slopes = (coefficients + of_observers[table["subject"]] + of_sources[table["source"]]).T
        logits = intercepts + slopes * np.where(table["view"] == "near", 1, -1)
        by_scipy = (
            stats.bernoulli.logpmf(table["correct"], expit(logits)).sum()
            + stats.norm.logpdf(coefficients, scale=2).sum()
            + stats.halfcauchy.logpdf(sds).sum()
            + np.log(1 - correlations**2).sum()  # LKJ(2), for two coefficients
            + stats.norm.logpdf(standard).sum()
        )
        sums = coefficients + of_observers.mean(0) + of_sources.mean(0)
        by_model, _ = log_density(
            model, (), {}, {"sums": sums, "sds": sds, "correlations": roots, "standard": standard}
        )
        return float(by_model) - by_scipy

    # The two may differ only by a constant.
    differences = [model_minus_scipy(np.random.default_rng(seed)) for seed in range(4)]
    assert np.ptp(differences) < 0.001


def test_leaving_out_single_trials_matches_the_exact_answer_for_a_coin():
    table = simulated_trials().query("subject < 2 and source < 2 and repeat % 7 == 0")
    design = design_of(tidy(table), [])
    right = table["correct"].sum()
    wrong = len(table) - right
    draws = logit(np.random.default_rng(0).beta(right + 1, wrong + 1, (4, 5000, 1)))
    posterior = Posterior(draws, sds=None, offsets=np.zeros((4, 5000, 4, 1)), is_divergent=None)
    (row,) = comparison_table({"full": Prediction(design, design.coding(with_interactions=True), posterior)})
    exact = -2 * np.log(np.where(table["correct"], right, wrong) / (len(table) + 1))  # Laplace's rule of succession
    assert row["looic"] == pytest.approx(exact.sum(), abs=0.1)
    assert row["looic_se"] == pytest.approx(exact.std(ddof=1) * len(exact) ** 0.5, rel=0.05)


@pytest.mark.parametrize("fault", [None, "apart", "divergent"])
def test_chains_that_disagree_or_diverge_have_not_converged(fault):
    rng = np.random.default_rng(0)
    sds = rng.random((4, 1000, 2, 1))
    if fault == "apart":
        sds[0, :, 1] += 0.2  # the first chain's SD among sources
    divergent_share = 0.02 if fault == "divergent" else 0
    is_divergent = rng.random((4, 1000)) < divergent_share
    posterior = Posterior(rng.normal(size=(4, 1000, 1)), sds, offsets=None, is_divergent=is_divergent)
    assert diagnose(posterior).converged == (fault is None)


def test_chains_that_agree_but_are_too_short_have_not_converged():
    one_chain = np.random.default_rng(0).normal(size=(1, 40, 3))
    draws = np.tile(one_chain, (4, 2, 1))  # all halves of all chains are alike, so R-hat has no complaint
    posterior = Posterior(draws[..., :1], draws[..., 1:, None], offsets=None, is_divergent=np.zeros((4, 80), bool))
    diagnosis = diagnose(posterior)
    assert diagnosis.r_hat <= 1.01
    assert not diagnosis.converged


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"by": "view,model", "where": "view = 'far' OR model = 'a'"}, "no trial has view 'near' and model 'b'"),
        ({"by": "view,model,repeat"}, "80 conditions, over the limit"),
        ({"by": "source"}, "leave it out of --by"),
        ({"where": "subject = 0"}, "needs at least two"),
    ],
)
def test_designs_that_the_model_cannot_take_are_refused(tmp_path, options, cause):
    path = save(tmp_path / "a.csv", simulated_trials())
    assert cause in problems(factory.results, path, tmp_path / "results", fit="mixed", **options)


def test_without_the_extra_it_gives_the_install_command(tmp_path, monkeypatch):
    monkeypatch.setattr(method, "find_spec", lambda name: None)
    assert "stimulus-factory[mixed]" in problems(factory.results, "a.csv", tmp_path / "results", fit="mixed")
