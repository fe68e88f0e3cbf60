"""What the report lists as worth a look, and what its plots say."""

import json

import numpy as np
import pandas as pd
import pytest

import factory
from harness.studies import TINY, rows, save, texture, write_manifest
from tests.report.report_page import NEEDS_CHROMIUM, opened

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("report")]


@NEEDS_CHROMIUM
def test_concerns_and_plots_say_what_they_show_and_what_not(made, browser):
    with opened(browser, made / "report/index.html") as page:
        concerns = page.inner_text("#concern-list")
        plots = page.inner_text("#plot-list")
        assert "Doubtful cut-outs: 3" in concerns
        assert "cup.png, tiny, seed 7: no luck" in concerns
        assert all(title.endswith("?") for title in page.locator("#plot-list h3").all_inner_texts())
        assert "match: none): fast-tiny" in plots
        assert page.locator(".panels polyline").count() == 45
        assert "of 21 had settled" in plots
        halving = {"loss_curve": [2**-step for step in (0, 7, 20)], "loss_curve_iterations": [0, 7, 20]}
        assert page.evaluate("row => lateFall(row)", halving) == pytest.approx(0.75)
        costs = rows(
            made / "out", "SELECT loss_after_matching / loss_before_matching AS x FROM stimuli WHERE model = 'ps'"
        )
        cost = page.inner_text("figure:has-text('What did matching cost?') small").split()[-1]
        assert float(cost) == pytest.approx(np.median([row["x"] for row in costs]), rel=0.01)
        for values in [5, 5], [3.1, 3.4], [0, 0], [-1, 1e9], [1e-9, 1e9]:
            ticks = page.evaluate("values => axis(values, { from: 0, to: 1, isLog: values[0] > 0 }).ticks", values)
            assert 2 <= len(ticks) <= 7


def test_a_high_likeness_is_worth_a_look(made, tmp_path):
    folder = factory.pick(made / "out", tmp_path / "set", "source = 'cat.png'", best=1).folder
    pd.read_csv(folder / "stimuli.csv").assign(likeness="0,4").to_csv(folder / "stimuli.csv", sep=";", index=False)
    page = factory.report(folder, tmp_path / "report").read_text("utf-8")
    assert page.count(json.dumps("likeness is 0.40")) == 1  # a texture may well be like its original


def test_a_doubtful_cutout_is_named_by_plan_the_catalog_and_the_report(tmp_path, cli):
    clean = np.full((120, 120), 255, np.uint8)
    clean[30:90, 30:90] = texture(0, (60, 60)) // 2
    save(tmp_path / "photos/clean.png", clean)
    texform = {"model": "fast-fs-texform", "size": 64, "scales": 2, "neighborhood": 3, "iterations": 3}
    manifest = write_manifest(tmp_path, 1, models=[texform, TINY], seeds=1)  # p0.png has no background
    ((name, reason),) = factory.plan(manifest).doubtful().items()
    assert name == "photos/p0.png"
    assert f"{name}: {reason}" in cli("plan", manifest)
    assert "doubtful" in factory.run(manifest).remarks[0]
    assert [row["cutout_doubt"] for row in rows(manifest)] == [None, None, reason, None]
    page = factory.report(manifest, tmp_path / "report").read_text("utf-8")
    assert f'"reason": {json.dumps(reason)}' in page
