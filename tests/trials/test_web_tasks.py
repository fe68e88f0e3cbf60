"""The three tasks in a browser, with observers who are slow, hasty or absent, or who zoom."""

import base64
import io
import math
import shutil
from urllib.parse import urlsplit
from urllib.request import urlopen

import pandas as pd
import pytest

import factory
from harness.studies import wait_until
from tests.trials.firefox import ENTER, firefox
from tests.trials.trial_sets import (
    SCENES,
    assert_at_fixation,
    assert_papers_degrees,
    assert_triangle,
    levels,
    locate,
    write_set,
)
from tests.trials.web_hosts import serving
from tests.trials.web_observer import (
    ARROWS,
    IN_A_BROWSER,
    JSPSYCH,
    QUICK,
    WAITING,
    Observer,
    new_context,
    on_disk,
    table,
)

pytestmark = IN_A_BROWSER
STILL = {"runner": "jspsych", "duration_ms": 60_000, "practice": 0, "observers": 1}  # it stays for a screenshot


def right_keys(folder, column):
    """A plan by which the observer presses the right key at the onset of each trial of list 1, practice included."""
    plan = {}
    for name in "practice.csv", "trials.csv":
        for trial in pd.read_csv(folder / name).query("list == 1").to_dict("records"):
            plan[str(trial["trial"])] = [[0, ARROWS[trial[column]]]]
    return plan


def test_oddity_with_practice_blocks_breaks_and_an_observer_who_is_late_or_changes_keys(
    stimuli, context, tmp_path, monkeypatch
):
    monkeypatch.setattr("factory.trials.runners.script.TRIALS_BETWEEN_BREAKS", 4)
    monkeypatch.setattr("factory.trials.tasks.oddity.FIRST_PRACTICE_MS", 100)
    options = {"duration_ms": [100, 150], "response_ms": 200, "practice": 1, "observers": 2}
    factory.oddity_trials(stimuli, tmp_path, 1, **QUICK, **options)
    plan = right_keys(tmp_path, "oddball_position")
    right = {trial: keys[0][1] for trial, keys in plan.items()}
    wrong = {trial: "ArrowLeft" if key == "ArrowDown" else "ArrowDown" for trial, key in right.items()}
    plan |= {"1": [], "2": [], "3": [[0, wrong["3"]], [0, right["3"]]], "4": [[0, right["4"]], [0, wrong["4"]]]}

    observer = Observer(context, on_disk(tmp_path) + "?participant=%3DAda", plan)
    observer.go_on(until="Too slow")
    observer.page.keyboard.press(right["1"])  # late, and so for no trial
    assert observer.go_on() == "end"
    read = " ".join(observer.read)
    assert "15 short trials" in read
    assert "only 0.2 seconds to answer" in read
    assert read.count("Too slow") == 2
    assert "In that practice, 100 %" in read
    assert "So far, 25 %" in read
    assert "4 of 12 trials" in read

    data = table(observer.downloaded())
    assert list(data["trial"]) == ["p1", "p2", *"123456", "p3", *map(str, range(7, 13))]
    assert list(data["practice"]) == [1, 1, *[0] * 6, 1, *[0] * 6]
    assert set(data["participant"]) == {"'=Ada"}
    pressed = dict(zip(data["trial"], data["response"].map(ARROWS).fillna(""), strict=True))
    assert pressed == right | {"1": "", "2": "", "4": wrong["4"]}
    assert list(data["duration_ms"]) == [100] * 8 + [150] * 7
    assert (data["shown_ms"] > data["duration_ms"] - 10).all()  # although each key came at the onset
    centimeters = 60 * math.tan(math.radians(3)) + 32 / (1280 / 40)
    assert data["shown_degrees"][0] == pytest.approx(math.degrees(math.atan(centimeters / 60)) - 3, abs=0.002)


@pytest.mark.parametrize(("zoom", "look"), [(1, {"bits": 16}), (1.25, {"gamma": 2.2, "color": True})])
def test_patches_are_drawn_pixel_for_pixel_at_any_zoom(browser, tmp_path, zoom, look):
    stimuli = write_set(tmp_path / "set", 3, seeds=1, shape=(150, 130), **look)
    trials = factory.oddity_trials(stimuli, tmp_path / "trials", 1, background=150, **STILL)
    viewport = {"width": round(1280 / zoom), "height": round(720 / zoom)}
    with new_context(browser, viewport=viewport, device_scale_factor=zoom) as context:
        observer = Observer(context, on_disk(tmp_path / "trials"))
        assert observer.go_on() == "card"
        observer.page.keyboard.press("Enter")
        observer.page.get_by_text("That cannot be the size of a card").wait_for()
        observer.match_card(320 / zoom)
        assert observer.go_on() == "trial"
        screen = observer.screen()
        assert observer.page.evaluate("getComputedStyle(document.elementFromPoint(9, 9)).cursor") == "none"
    assert_triangle(screen, stimuli, trials[0], 320 / 8.56, background=150, gamma=look.get("gamma", 1))


def test_patches_are_resampled_to_the_degrees_that_are_asked_for(context, tmp_path):
    stimuli = write_set(tmp_path / "set", 3, seeds=1, shape=(256, 256))
    factory.oddity_trials(stimuli, tmp_path / "trials", 1, degrees=3.1, screen_cm=40, **STILL)
    observer = Observer(context, on_disk(tmp_path / "trials"))
    observer.go_on()
    assert_papers_degrees(observer.screen(), 1280 / 40)


@pytest.mark.skipif(not shutil.which("firefox-esr"), reason="needs Firefox")
def test_firefox_draws_the_same_pixels_and_resumes(tmp_path):
    stimuli = write_set(tmp_path / "set", 3, seeds=1, shape=(130, 130), gamma=2.2)
    trials = factory.oddity_trials(stimuli, tmp_path / "oddity", 1, screen_cm=40, local_jspsych=True, **STILL)
    factory.naming_trials(stimuli, tmp_path / "naming", save_url="/json", local_jspsych=True, **QUICK)
    for task in "oddity", "naming":
        (tmp_path / task / "site/node_modules").symlink_to(JSPSYCH)
    with firefox(tmp_path / "profile") as browser, serving(tmp_path) as server:

        def go_on():
            while (waiting := browser.wait_for(WAITING)) == "text":
                browser.evaluate("document.activeElement.dataset.pressed = true")
                browser.type(ENTER)
            browser.evaluate("window.answered = window.stage?.dataset.trial")
            return waiting

        browser.goto(on_disk(tmp_path / "oddity"))
        assert go_on() == "trial"
        screen = browser.screen()
        assert_triangle(screen, stimuli, trials[0], screen.shape[1] / 40, background=186, gamma=2.2)

        for answers in ["Käfer"], ["cat", "dog"]:
            browser.goto(server.url + "naming/site/?participant=a")
            for answer in answers:
                assert go_on() == "trial"
                browser.type(answer + ENTER)
            go_on()
        assert "are saved" in browser.evaluate("document.body.innerText")
    (whole,) = [text for name, text in server.files.items() if "_rows" not in name]
    assert list(table(whole)["answer"]) == ["Käfer", "cat", "dog"]


def test_degrees_keep_their_size_through_a_zoom_and_a_smaller_window_is_measured_again(stimuli, context, tmp_path):
    factory.naming_trials(stimuli, tmp_path, degrees=5, **QUICK)
    observer = Observer(context, on_disk(tmp_path))
    devtools = context.new_cdp_session(observer.page)

    def resize(width, zoom):
        metrics = {"width": int(width / zoom), "height": int(720 / zoom), "deviceScaleFactor": zoom, "mobile": False}
        devtools.send("Emulation.setDeviceMetricsOverride", metrics)
        observer.page.get_by_text("The task is paused").wait_for()

    def drawn_width():
        screen = levels(io.BytesIO(base64.b64decode(devtools.send("Page.captureScreenshot")["data"])))
        return int((screen[260:330] != 130).any(axis=(0, 2)).sum())

    observer.go_on()
    assert drawn_width() == round(2 * 60 * 32 * math.tan(math.radians(2.5))) == 168
    observer.page.keyboard.type("ze")
    resize(1280, 1.6)
    observer.go_on()
    assert drawn_width() == 168
    observer.type("bra")
    observer.go_on()
    resize(1000, 1)
    assert observer.go_on() == "card"
    observer.match_card(274)  # 32 px to a centimeter, as before
    observer.go_on()
    assert drawn_width() == 168
    observer.name_all()
    data = table(observer.downloaded())
    assert data[["answer", "zoom", "interruptions", "shown_px"]].to_numpy().tolist() == [
        ["zebra", 1.6, 1, 168],
        ["cat", 1, 1, 168],
        ["cat", 1, 0, 168],
    ]


def test_measuring_another_screen_again_does_not_give_it_the_stated_width(stimuli, context, tmp_path):
    factory.naming_trials(stimuli, tmp_path, degrees=18, **QUICK)
    observer = Observer(context, on_disk(tmp_path))
    assert observer.go_on() == "trial"
    metrics = {"width": 1000, "height": 720, "deviceScaleFactor": 1, "mobile": False}
    context.new_cdp_session(observer.page).send("Emulation.setDeviceMetricsOverride", metrics)
    observer.page.get_by_text("The task is paused").wait_for()
    assert observer.go_on() == "card"
    observer.match_card(330)  # 18 degrees are then 733 px
    observer.go_on(until="do not fit on this screen")
    observer.page.get_by_text("Measure the screen again").click()
    assert observer.go_on() == "card"


def test_abx_shows_whole_pictures_at_their_fixation_point(context, tmp_path):
    stimuli = write_set(tmp_path / "set", 1, ["near"], shape=(121, 200), **SCENES)
    options = {"duration_ms": 50, "practice": 1, "observers": 1}
    trials = factory.abx_trials(stimuli, tmp_path / "abx", **QUICK, **options)
    context.route(
        "http://127.0.0.1/**", lambda route: route.fulfill(path=tmp_path / urlsplit(route.request.url).path[1:])
    )
    observer = Observer(context, "http://127.0.0.1/abx/site/index.html", right_keys(tmp_path / "abx", "x_matches"))
    # Each picture is copied in the frame in which it is drawn.
    observer.page.evaluate("""() => {
        const draw = Stage.prototype.draw;
        window.seen = [];
        Stage.prototype.draw = function (items, spot) {
            draw.call(this, items, spot);
            if (items.length) seen.push(items[0].picture.toDataURL());
        };
    }""")
    assert observer.go_on() == "end"
    data = table(observer.downloaded()).query("practice == 0")
    assert list(data["response"]) == [trial["x_matches"] for trial in trials]
    assert (data["shown_ms"] > 40).all()
    files = [tmp_path / "abx" / trial[f"image_{letter}"] for trial in trials for letter in "abx"]
    for address, file in zip(observer.page.evaluate("seen")[3:], files, strict=True):
        assert (levels(urlopen(address)) == levels(file)).all()

    (trial, *_) = factory.abx_trials(stimuli, tmp_path / "still", screen_cm=40, **STILL)
    observer = Observer(context, on_disk(tmp_path / "still"))
    observer.go_on(until="the real task")
    observer.page.keyboard.press("Enter")
    picture = levels(tmp_path / "still" / trial["image_a"])
    wait_until(lambda: locate(picture, observer.screen()).differences.mean() < 5)
    assert_at_fixation(observer.screen(), picture, 0.25)


def test_naming_cannot_be_skipped_by_enter_or_stopped_by_a_click(stimuli, context, tmp_path):
    trials = factory.naming_trials(stimuli, tmp_path, language="<b>Swahili", **QUICK)
    observer = Observer(context, on_disk(tmp_path) + "?list=2")
    observer.go_on(until="Welcome")
    observer.page.mouse.click(5, 5)
    observer.page.keyboard.press("Enter")
    observer.page.get_by_text("Please sit").wait_for()
    observer.go_on()
    assert "in <b>Swahili" in " ".join(observer.read)
    assert "Picture 1 of 3" in observer.text()
    (shown,) = [trial for trial in trials if (trial["list"], str(trial["trial"])) == (2, observer.trial())]
    assert locate(levels(tmp_path / shown["image"]), observer.screen()).differences.max() == 0

    observer.page.mouse.click(640, 320)
    observer.page.keyboard.type('=1+1 "<b>, x')
    observer.page.keyboard.down("Enter")
    observer.page.get_by_text("Picture 2 of 3").wait_for()
    for _ in range(5):
        observer.page.keyboard.down("Enter")
    observer.page.keyboard.up("Enter")
    observer.page.keyboard.type(" \n")
    assert "Picture 2 of 3" in observer.text()
    observer.name_all("?")
    data = table(observer.downloaded())
    assert [answer.strip() for answer in data["answer"]] == ["'=1+1 \"<b>, x", "?", "?"]
    assert data["id"][0] == shown["id"]


@pytest.mark.parametrize("agent", ["Mozilla/5.0 (Linux; Android 15) Chrome/150.0.0.0 Mobile Safari/537.36", None])
def test_a_phone_or_a_tablet_is_sent_to_a_computer_at_once(stimuli, browser, tmp_path, agent):
    factory.oddity_trials(stimuli, tmp_path, observers=1, **QUICK)
    with new_context(browser, user_agent=agent, is_mobile=True, has_touch=True) as context:
        observer = Observer(context, on_disk(tmp_path))
        observer.page.get_by_text("needs a desktop or laptop computer").wait_for()
        assert not observer.faults
        assert not observer.page.locator("button").count()


def test_no_storage_and_too_small_a_screen_are_said_before_the_first_trial(stimuli, context, tmp_path):
    factory.abx_trials(stimuli, tmp_path, degrees=30, observers=1, **QUICK)
    context.add_init_script("Object.defineProperty(window, 'localStorage', { get() { throw new Error('refused'); } })")
    observer = Observer(context, on_disk(tmp_path))
    assert observer.go_on(until="do not fit on this screen") == "text"
    assert len(observer.read) == 1
    assert "do not close or reload this page" in observer.read[0]
