"""The report, as a scientist uses it in a browser."""

import contextlib
import json
import shlex
import shutil

import numpy as np
import pandas as pd
import pytest

import factory
from factory.errors import SynthesisFailed
from factory.report import contents
from factory.synthesis import engine
from harness.studies import TINY, rows, save, texture, write_manifest
from tests.support import chromium

pytestmark = [
    pytest.mark.slow,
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
    """In a new profile; or, given a page in place of the browser, in another tab of its profile."""
    if hasattr(browser, "context"):
        context = browser.context
    else:
        context = browser.new_context(offline=True, **{"viewport": {"width": 1366, "height": 768}} | options)
    page, faults = context.new_page(), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("requestfailed", lambda request: faults.append(request) if "ABORTED" not in request.failure else None)
    page.goto(index.as_uri())
    yield page
    assert not faults and page.title() != "hit"
    page.close()


def shown(page):
    return page.eval_on_selector_all("#sheet .tile[data-id]", "tiles => tiles.map(tile => tile.dataset.id)")


def picked_by(page, target, folder, name="set"):
    with page.expect_download() as download:
        page.click("#save")
    download.value.save_as(folder / f"{name}.csv")
    return factory.pick(target, folder / name, choice=folder / f"{name}.csv")


def ids(picked):
    return {row["id"] for row in picked.rows}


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
        assert page.inner_text("figure:has(#original) figcaption") == "Original, 64 × 64 px, at exactly 1×"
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
        assert "match: none): fast-tiny" in plots
        assert page.locator(".panels polyline").count() == 45 and "of 21 had settled" in plots
        halving = {"loss_curve": [2**-step for step in (0, 7, 20)], "loss_curve_iterations": [0, 7, 20]}
        assert page.evaluate("row => lateFall(row)", halving) == pytest.approx(0.75)
        costs = rows(
            made / "out", "SELECT loss_after_matching / loss_before_matching AS x FROM stimuli WHERE model = 'ps'"
        )
        cost = page.inner_text("figure:has-text('What did matching cost?') small").split()[-1]
        assert float(cost) == pytest.approx(np.median([row["x"] for row in costs]), rel=0.01)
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
        keep, drop = (page.locator(f"#sheet .{name}").first.bounding_box() for name in ("keep", "drop"))
        assert min(keep["width"], keep["height"]) >= 44 and drop["x"] >= keep["x"] + keep["width"] + 8
        page.locator("#sheet .thumb").first.click()
        assert page.evaluate("viewer.scrollWidth") <= 390


def test_what_does_not_fit_is_whole_sources_and_where_applies_to_failures(made, browser, tmp_path, monkeypatch):
    monkeypatch.setattr(contents, "SHEET_STIMULI", 40)
    where = "\"seed\" != 0 AND label_kind != '' -- a remark"
    with opened(browser, factory.report(made / "manifest.yaml", tmp_path / "report", where)) as page:
        assert len(shown(page)) == 26 and "leaves out 13 stimuli" in page.inner_text("#left-out")
        _, where = shlex.split(page.inner_text("#left-out code"))
    with opened(browser, factory.report(made / "out", tmp_path / "report", where)) as page:
        assert len(shown(page)) == 13 and page.inner_text("#counts").endswith(" 1 failed.")


def test_a_high_likeness_is_worth_a_look(made, tmp_path):
    folder = factory.pick(made / "out", tmp_path / "set", "source = 'cat.png'", best=1).folder
    pd.read_csv(folder / "stimuli.csv").assign(likeness="0,4").to_csv(folder / "stimuli.csv", sep=";", index=False)
    page = factory.report(folder, tmp_path / "report").read_text("utf-8")
    assert page.count(json.dumps("likeness is 0.40")) == 1  # a texture may well be like its original


def test_a_stimulus_is_beside_its_original_and_a_step_never_shows_the_original_alone(made, browser):
    with opened(browser, made / "report/index.html") as page:
        page.locator("#sheet .thumb").first.click()
        page.wait_for_function("stimulus.width > 64 && original.naturalWidth")
        left, right = (page.locator(name).bounding_box() for name in ("#stimulus", "#original"))
        assert left["y"] == right["y"] and left["x"] + left["width"] <= right["x"] <= 1366 - right["width"]

        page.set_viewport_size({"width": 400, "height": 768})
        page.select_option("#zoom", "4")
        page.keyboard.press(" ")
        assert page.is_visible("#original") and not page.is_visible("#stimulus")
        page.keyboard.press("ArrowRight")
        assert page.is_visible("#stimulus") and not page.is_visible("#original")


def test_marking_keeps_the_readers_place(made, browser):
    with opened(browser, made / "report/index.html", viewport={"width": 800, "height": 500}) as page:
        page.select_option("[name=mark]", "none")
        order = shown(page)
        page.locator("#sheet .keep").nth(1).dblclick()
        assert "only the 1 stimulus" in page.inner_text("#marked") and shown(page) == order

        page.locator("#sheet .thumb").nth(2).click()
        for key in "d", "ArrowRight", "ArrowDown", "ArrowDown", "k":
            page.keyboard.press(key)
        page.reload()
        page.keyboard.press("ArrowRight")
        assert page.url.endswith(order[34])
        page.keyboard.press("Escape")
        page.wait_for_selector("#viewer", state="hidden")
        box = page.locator(f"#sheet [data-id='{order[34]}'] .thumb").bounding_box()
        center = [box["x"] + box["width"] / 2, box["y"] + box["height"] / 2]
        assert page.evaluate("at => document.elementFromPoint(...at).closest('.tile').dataset.id", center) == order[34]
        page.click("#refilter")
        assert set(order) - set(shown(page)) == {order[1], order[2], order[33]}


def test_marks_of_two_open_reports_are_merged(made, browser, tmp_path):
    cats = factory.report(made / "out", tmp_path / "cats", "source = 'cat.png'")
    cups = factory.report(made / "out", tmp_path / "cups", "source = 'cup.png'")
    with opened(browser, cats) as first, opened(first, cups) as second:
        first.locator("#sheet .keep").nth(0).click()
        second.get_by_text("only the 1 stimulus").wait_for()
        second.locator("#sheet .keep").nth(0).click()
        first.get_by_text("only the 2 stimuli").wait_for()
        first.locator("#sheet .keep").nth(1).click()
        assert "3 stimuli marked ✓. That includes 1 marked in other reports" in first.inner_text("#marked")
        assert ids(picked_by(first, made / "out", tmp_path)) == {*shown(first)[:2], shown(second)[0]}


def test_without_storage_the_page_warns_and_still_saves_its_marks(made, browser, tmp_path):
    with opened(browser, made / "report/index.html") as page:
        assert not page.is_visible("#choice .no-storage")
        page.evaluate(
            "() => { Storage.prototype.setItem = () => { throw new DOMException('', 'QuotaExceededError'); }; }"
        )
        for index in 0, 1:
            page.locator("#sheet .keep").nth(index).click()
        assert page.is_visible("#choice .no-storage")
        assert ids(picked_by(page, made / "out", tmp_path)) == set(shown(page)[:2])


@pytest.mark.parametrize(("members", "said"), [(100, "take 30 of the 45"), (10, "all of out but the 1 whole source")])
def test_a_doubtful_cutout_drops_its_whole_source(made, browser, tmp_path, monkeypatch, members, said):
    monkeypatch.setattr(contents, "MOST_MEMBERS", members)
    with opened(browser, factory.report(made / "out", tmp_path / "report", "seed = 0")) as page:
        page.locator('#concern-list .drop-source[data-source^="-it"]').click()
        assert said in page.inner_text("#marked")
        picked = picked_by(page, made / "out", tmp_path)
    assert len(picked.rows) == 30 and {row["source"] for row in picked.rows} == {"cat.png", "cup.png"}


def test_a_drop_in_a_sets_report_leaves_the_rest_of_that_set(made, browser, tmp_path):
    five = factory.pick(made / "out", tmp_path / "five", "source = 'cat.png' AND model = 'ps' AND seed < 5")
    with opened(browser, factory.report(five.folder, tmp_path / "report", "seed > 1")) as page:
        page.locator("#sheet .drop").first.click()
        assert "take 4 of the 5" in page.inner_text("#marked")
        assert ids(picked_by(page, made / "out", tmp_path)) == ids(five) - {shown(page)[0]}


def test_a_keep_on_what_has_left_the_manifest_is_left_out_and_said(made, browser, tmp_path, cli):
    study = shutil.copytree(made, tmp_path / "study")
    with opened(browser, factory.report(study / "manifest.yaml", tmp_path / "report")) as page:
        for index in 0, 5:
            page.locator("#sheet .keep").nth(index).click()
        first = shown(page)[0]
        assert len(picked_by(page, study / "manifest.yaml", tmp_path, "before").rows) == 2
        write_manifest(study, 0, images=["t.csv"], models=[TEXFORM], seeds=2)
        factory.report(study / "manifest.yaml", tmp_path / "report")
        page.reload()
        assert "only the 1 stimulus marked ✓. Left out: 1 mark" in page.inner_text("#marked")
        assert ids(picked_by(page, study / "manifest.yaml", tmp_path, "after")) == {first}
    said = cli("pick", study / "manifest.yaml", "--to", "old", "--choice", "before.csv")
    assert "Picked 1 stimuli" in said and "no longer in the target: 1 marked keep" in said
