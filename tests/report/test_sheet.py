"""The report's sheet and viewer, as a scientist uses them in a browser."""

import shlex

import pandas as pd

import factory
from factory.report import contents
from harness.studies import rows
from tests.report.report_page import HOSTILE_LABEL, IN_A_BROWSER, opened, shown

pytestmark = IN_A_BROWSER


def test_filters_are_exact_and_the_view_survives_leaving(made, browser):
    with opened(browser, made / "report/index.html") as page:
        assert page.title() == "Stimuli in out"
        assert str(made) not in page.content()
        assert page.locator("#sheet tbody tr").count() == 3
        assert len(shown(page)) == 45
        assert page.locator("#sheet .failed").first.inner_text() == "Seed 7 failed: no luck"
        assert f"kind: {HOSTILE_LABEL}" in page.inner_text("#sheet")
        assert "seed" not in page.inner_text("[name=score]")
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
        assert shown(page) == expected
        assert page.input_value("[name=variant]") == "tiny"


def test_what_does_not_fit_is_whole_sources_and_where_applies_to_failures(made, browser, tmp_path, monkeypatch):
    monkeypatch.setattr(contents, "MAX_TILES", 40)
    where = "\"seed\" != 0 AND label_kind != '' -- a remark"
    with opened(browser, factory.report(made / "manifest.yaml", tmp_path / "report", where)) as page:
        assert len(shown(page)) == 26
        assert "leaves out 13 stimuli" in page.inner_text("#left-out")
        _, where = shlex.split(page.inner_text("#left-out code"))
    with opened(browser, factory.report(made / "out", tmp_path / "report", where)) as page:
        assert len(shown(page)) == 13
        assert page.inner_text("#counts").endswith(" 1 failed.")


def test_the_viewer_steps_flips_and_marks_what_pick_then_takes(made, browser, tmp_path):
    with opened(browser, made / "report/index.html", device_scale_factor=1.5) as page:
        order = shown(page)
        page.locator("#sheet .thumb").first.click()
        for key in "ArrowRight", "k", "ArrowDown", "d", "ArrowLeft":
            page.keyboard.press(key)
        assert page.inner_text("#title") == "cat.png · fast-tiny · seed 0"
        assert page.url.endswith(order[15])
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
        assert page.inner_text("#counts") == "1 stimulus of 1 source and 1 variant."
        assert shown(page) == [order[1]]


def test_a_stimulus_is_beside_its_original_and_a_step_never_shows_the_original_alone(made, browser):
    with opened(browser, made / "report/index.html") as page:
        page.locator("#sheet .thumb").first.click()
        page.wait_for_function("stimulus.width > 64 && original.naturalWidth")
        left, right = (page.locator(name).bounding_box() for name in ("#stimulus", "#original"))
        assert left["y"] == right["y"]
        assert left["x"] + left["width"] <= right["x"] <= 1366 - right["width"]

        page.set_viewport_size({"width": 400, "height": 768})
        page.select_option("#zoom", "4")
        page.keyboard.press(" ")
        assert page.is_visible("#original")
        assert not page.is_visible("#stimulus")
        page.keyboard.press("ArrowRight")
        assert page.is_visible("#stimulus")
        assert not page.is_visible("#original")


def test_it_fits_a_phone(made, browser):
    with opened(browser, made / "report/index.html", viewport={"width": 390, "height": 800}, is_mobile=True) as page:
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        assert page.locator("#sheet tbody th").first.bounding_box()["width"] < 130  # with two originals in it
        captions = page.locator("#sheet .tile footer span")
        captions.first.evaluate("caption => caption.textContent = '12 · 1.11e10'")
        assert captions.evaluate_all("all => all.every(one => one.scrollWidth <= one.clientWidth)")  # not 1.11e1
        keep, drop = (page.locator(f"#sheet .{name}").first.bounding_box() for name in ("keep", "drop"))
        assert min(keep["width"], keep["height"]) >= 44
        assert drop["x"] >= keep["x"] + keep["width"] + 8
        page.locator("#sheet .thumb").first.click()
        assert page.evaluate("viewer.scrollWidth") <= 390
