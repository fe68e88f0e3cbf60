"""The report, as a scientist uses it in a browser."""

import contextlib
import json
import shutil

import numpy as np
import pandas as pd
import pytest

import factory
from factory.errors import SynthesisFailed
from factory.synthesis import engine
from harness.studies import TINY, rows, save, texture, write_manifest
from tests.support import chromium

pytestmark = [
    pytest.mark.xdist_group("report"),
    pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not on the PATH"),
]
NASTY = "=1+1 </script><img src=x onerror=document.title='hit'> \"q\""
KINDS = {"cat.png": "animate", "cup.png": "inanimate", "-it's.png": NASTY}
TEXFORM = {"model": "fast-fs-texform", "size": 64, "scales": 2, "neighborhood": 3, "iterations": 3, "name": "fast-tiny"}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """Three sources, two variants and eight seeds, of which seed 7 of `tiny` fails."""
    folder, make = tmp_path_factory.mktemp("report"), engine.make
    for seed, name in enumerate(KINDS):
        save(folder / name, np.dstack([texture(seed + channel, (64, 64)) for channel in range(3)]))
    pd.DataFrame({"path": KINDS.keys(), "Kind": KINDS.values()}).to_csv(folder / "t.csv", index=False)

    def failing(model, members, *rest):
        return (
            [SynthesisFailed("no luck")]
            if (model.setting.model, members[0][1]) == ("ps", 7)
            else make(model, members, *rest)
        )

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(engine, "make", failing)
        factory.run(
            write_manifest(folder, 0, images=["t.csv"], models=[TINY | {"color": True}, TEXFORM], seeds=8), workers=1
        )
    factory.report(folder / "out", folder / "report")
    return folder


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield chromium(playwright)


@contextlib.contextmanager
def opened(browser, index, **options):
    page, faults = browser.new_page(offline=True, **{"viewport": {"width": 1366, "height": 768}} | options), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("requestfailed", lambda request: faults.append(request) if "ABORTED" not in request.failure else None)
    page.goto(index.as_uri())
    yield page
    assert not faults and page.title() != "hit"
    page.close()


def shown(page):
    return page.eval_on_selector_all("#sheet .tile[data-id]", "tiles => tiles.map(tile => tile.dataset.id)")


def test_filters_are_exact_and_the_view_survives_leaving(made, browser):
    with opened(browser, made / "report/index.html") as page:
        assert page.title() == "Stimuli in out" and str(made) not in page.content()
        assert page.locator("#sheet tbody tr").count() == 3 and len(shown(page)) == 45
        assert page.locator("#sheet .failed").first.inner_text() == "Seed 7 failed: no luck"
        assert f"kind: {NASTY}" in page.inner_text("#sheet") and "seed" not in page.inner_text("[name=score]")
        page.select_option("[name=label_kind]", "animate")
        page.select_option("[name=variant]", "tiny")
        own = sorted(
            rows(made / "out", "FROM stimuli WHERE source = 'cat.png' AND model = 'ps'"),
            key=lambda row: row["xcorr_32"],
        )
        page.select_option("[name=filter]", "xcorr_32")
        page.locator("[name=from]").press_sequentially(f"{(own[1]['xcorr_32'] + own[2]['xcorr_32']) / 2:.6f}")
        page.select_option("[name=order]", "-1")
        expected = [row["id"] for row in sorted(own[2:], key=lambda row: -row["loss_after_matching"])]
        assert shown(page) == expected
        page.goto("about:blank")
        page.go_back()
        assert shown(page) == expected and page.input_value("[name=variant]") == "tiny"


def test_the_viewer_steps_flips_and_marks_what_pick_then_takes(made, browser, tmp_path):
    with opened(browser, made / "report/index.html", device_scale_factor=1.5) as page:
        order = shown(page)
        page.locator("#sheet .thumb").first.click()
        for key in "ArrowRight", "k", "ArrowDown", "d", "ArrowLeft":
            page.keyboard.press(key)
        assert page.inner_text("#title") == "cat.png · fast-tiny · seed 0" and page.url.endswith(order[15])
        page.select_option("#zoom", "1")
        page.wait_for_function("Math.abs(stimulus.getBoundingClientRect().width * devicePixelRatio - 64) < 0.1")
        page.keyboard.press(" ")
        assert page.is_visible("#original") and page.inner_text("#caption") == "Original, 64 × 64 px, at exactly 1×"
        assert page.locator("#scores dt").first.inner_text() == "loss_after_matching"
        page.reload()
        page.keyboard.press("Escape")
        page.wait_for_selector("#viewer", state="hidden")
        with page.expect_download() as download:
            page.click("#save")
        download.value.save_as(tmp_path / "choice.csv")
    assert pd.read_csv(tmp_path / "choice.csv")[["choice", "source"]].values.tolist() == [
        ["keep", "'-it's.png"],
        ["drop", "cat.png"],
    ]
    picked = factory.pick(made / "out", tmp_path / "set", choice=tmp_path / "choice.csv")
    assert [row["id"] for row in picked.rows] == [order[1]]
    with opened(browser, factory.report(picked.folder, tmp_path / "of the set")) as page:
        assert page.inner_text("#counts") == "1 stimulus of 1 source and 1 variant." and shown(page) == [order[1]]


def test_concerns_and_plots_say_what_they_show_and_what_not(made, browser):
    with opened(browser, made / "report/index.html") as page:
        concerns, plots = page.inner_text("#concern-list"), page.inner_text("#plot-list")
        assert "Doubtful cut-outs: 3" in concerns and "cup.png, tiny, seed 7: no luck" in concerns
        assert all(title.endswith("?") for title in page.locator("#plot-list h3").all_inner_texts())
        assert "8 of 21, from 3 sources" in plots and "match: none): fast-tiny" in plots
        ticks = page.evaluate(
            "[[5, 5], [3.1, 3.4], [0, 0], [-1, 1e9], [1e-9, 1e9]].map(v => axis(v, v[0] > 0, 0, 1).ticks)"
        )
        assert all(2 <= len(some) <= 7 for some in ticks)


def test_it_fits_a_phone(made, browser):
    with opened(browser, made / "report/index.html", viewport={"width": 390, "height": 800}, is_mobile=True) as page:
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        assert page.locator("#sheet tbody th").first.bounding_box()["width"] < 130  # with two originals in it
        captions = page.locator("#sheet .tile footer span")
        captions.first.evaluate("caption => caption.textContent = '12 · 1.11e10'")
        assert captions.evaluate_all("all => all.every(one => one.scrollWidth <= one.clientWidth)")  # not 1.11e1
        page.locator("#sheet .thumb").first.click()
        assert page.evaluate("viewer.scrollWidth") <= 390


def test_what_does_not_fit_is_whole_sources_and_where_applies_to_failures(made, browser, tmp_path, monkeypatch):
    monkeypatch.setattr("factory.report.contents.SHEET_STIMULI", 40)
    with opened(browser, factory.report(made / "manifest.yaml", tmp_path / "report")) as page:
        assert len(shown(page)) == 30 and "leaves out 15 stimuli" in page.inner_text("#left-out")
        where = page.inner_text("#left-out").split('"')[1]
    with opened(browser, factory.report(made / "out", tmp_path / "report", where + " AND label_kind != ''")) as page:
        assert len(shown(page)) == 15 and page.inner_text("#counts").endswith(" 1 failed.")


def test_a_high_likeness_is_worth_a_look(made, tmp_path):
    folder = factory.pick(made / "out", tmp_path / "set", "source = 'cat.png'", best=1).folder
    pd.read_csv(folder / "stimuli.csv").assign(likeness="0,4").to_csv(folder / "stimuli.csv", sep=";", index=False)
    page = factory.report(folder, tmp_path / "report").read_text("utf-8")
    assert page.count(json.dumps("likeness is 0.40")) == 1  # a texture may well be like its original
