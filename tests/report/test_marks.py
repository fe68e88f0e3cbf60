"""Marks in the report, and what `pick --choice` then takes."""

import shutil

import pytest

import factory
from factory.report import contents
from harness.studies import write_manifest
from tests.report.report_page import IN_A_BROWSER, TEXFORM, opened, opened_in, shown

pytestmark = IN_A_BROWSER


def picked_by(page, target, folder, name="set"):
    with page.expect_download() as download:
        page.click("#save")
    download.value.save_as(folder / f"{name}.csv")
    return factory.pick(target, folder / name, choice=folder / f"{name}.csv")


def ids(picked):
    return {row["id"] for row in picked.rows}


def test_marking_keeps_the_readers_place(made, browser):
    with opened(browser, made / "report/index.html", viewport={"width": 800, "height": 500}) as page:
        page.select_option("[name=mark]", "none")
        order = shown(page)
        page.locator("#sheet .keep").nth(1).dblclick()
        assert "only the 1 stimulus" in page.inner_text("#marked")
        assert shown(page) == order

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
    with opened(browser, cats) as first, opened_in(first.context, cups) as second:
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
    monkeypatch.setattr(contents, "MAX_MEMBERS", members)
    with opened(browser, factory.report(made / "out", tmp_path / "report", "seed = 0")) as page:
        page.locator('#concern-list .drop-source[data-source^="-it"]').click()
        assert said in page.inner_text("#marked")
        picked = picked_by(page, made / "out", tmp_path)
    assert len(picked.rows) == 30
    assert {row["source"] for row in picked.rows} == {"cat.png", "cup.png"}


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
    assert "Picked 1 stimulus" in said
    assert "no longer in the target: 1 marked keep" in said
