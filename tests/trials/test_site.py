"""The jsPsych runner, with observers who are slow, hasty or absent, who zoom or reload, and with hosts that fail."""

import base64
import io
import json
import math
import shutil
import zipfile
from urllib.parse import urlsplit
from urllib.request import urlopen

import pandas as pd
import pytest

import factory
from harness.servers import Server
from harness.studies import rows, save, texture, wait_until, write_manifest
from tests.support import chromium, problems
from tests.trials.firefox import ENTER, firefox
from tests.trials.trial_sets import (
    assert_at_fixation,
    assert_papers_degrees,
    assert_triangle,
    levels,
    locate,
    write_set,
)
from tests.trials.web_hosts import DataPipe, serving
from tests.trials.web_observer import ARROWS, JSPSYCH, WAITING, Observer, new_context, table

pytestmark = [
    pytest.mark.slow,
    pytest.mark.xdist_group("site"),
    pytest.mark.skipif(not (shutil.which("chromium") and JSPSYCH.is_dir()), reason="needs Chromium and jsPsych"),
]
QUICK = {"runner": "jspsych", "screen_cm": 40}
STILL = {"runner": "jspsych", "duration_ms": 60_000, "practice": 0, "observers": 1}  # it stays for a screenshot


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright, chromium(playwright) as browser:
        yield browser


@pytest.fixture
def context(browser):
    with new_context(browser) as context:
        yield context


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr("factory.trials.runners.script.PAUSE_MS", 30)
    monkeypatch.setattr("factory.trials.runners.script.AFTER_BREAK_MS", 30)
    monkeypatch.setattr("factory.trials.runners.script.ABX_BLANKS_MS", (30, 30))


@pytest.fixture(scope="module")
def stimuli(tmp_path_factory):
    return write_set(tmp_path_factory.mktemp("set"), 3, seeds=1)


def on_disk(folder):
    return (folder / "site/index.html").as_uri()


def right_keys(folder, column):
    """For list 1, practice included."""
    tables = [pd.read_csv(path).query("list == 1") for path in folder.glob("*.csv")]
    return {str(trial): [[0, ARROWS[right]]] for key in tables for trial, right in key[["trial", column]].to_numpy()}


def test_oddity_with_practice_blocks_breaks_and_an_observer_who_is_late_or_changes_keys(
    stimuli, context, tmp_path, monkeypatch
):
    monkeypatch.setattr("factory.trials.runners.script.TRIALS_BETWEEN_BREAKS", 4)
    monkeypatch.setattr("factory.trials.drawing.FIRST_PRACTICE_MS", 100)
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
    assert "15 short trials" in read and "only 0.2 seconds to answer" in read and read.count("Too slow") == 2
    assert "In that practice, 100 %" in read and "So far, 25 %" in read and "4 of 12 trials" in read

    data = table(observer.downloaded())
    assert list(data["trial"]) == ["p1", "p2", *"123456", "p3", *map(str, range(7, 13))]
    assert list(data["practice"]) == [1, 1, *[0] * 6, 1, *[0] * 6] and set(data["participant"]) == {"'=Ada"}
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


def test_abx_shows_whole_pictures_at_their_fixation_point(context, tmp_path):
    scenes = {"model": "fs-metamer", "params": {"fixation_x": 0.25, "fixation_y": 0.5}}
    stimuli = write_set(tmp_path / "set", 1, ["near"], shape=(121, 200), **scenes)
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
    assert list(data["response"]) == [trial["x_matches"] for trial in trials] and (data["shown_ms"] > 40).all()
    files = [tmp_path / "abx" / trial[f"image_{letter}"] for trial in trials for letter in "abx"]
    for address, file in zip(observer.page.evaluate("seen")[3:], files, strict=True):
        assert (levels(urlopen(address)) == levels(file)).all()

    (trial, *_) = factory.abx_trials(stimuli, tmp_path / "still", screen_cm=40, **STILL)
    observer = Observer(context, on_disk(tmp_path / "still"))
    observer.go_on(until="the real task")
    observer.page.keyboard.press("Enter")
    picture = levels(tmp_path / "still" / trial["image_a"])
    screen = wait_until(lambda: [one] if locate(picture, one := observer.screen())[1].mean() < 5 else None)[0]
    assert_at_fixation(screen, picture, 0.25)


def test_naming_cannot_be_skipped_by_enter_or_stopped_by_a_click(stimuli, context, tmp_path):
    trials = factory.naming_trials(stimuli, tmp_path, language="<b>Swahili", **QUICK)
    observer = Observer(context, on_disk(tmp_path) + "?list=2")
    observer.go_on(until="Welcome")
    observer.page.mouse.click(5, 5)
    observer.page.keyboard.press("Enter")
    observer.page.get_by_text("Please sit").wait_for()
    observer.go_on()
    assert "in <b>Swahili" in " ".join(observer.read) and "Picture 1 of 3" in observer.text()
    (shown,) = [trial for trial in trials if (trial["list"], str(trial["trial"])) == (2, observer.trial())]
    assert locate(levels(tmp_path / shown["image"]), observer.screen())[1].max() == 0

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
    assert [answer.strip() for answer in data["answer"]] == ["'=1+1 \"<b>, x", "?", "?"] and data["id"][0] == shown[
        "id"
    ]


@pytest.mark.parametrize("agent", ["Mozilla/5.0 (Linux; Android 15) Chrome/150.0.0.0 Mobile Safari/537.36", None])
def test_a_phone_or_a_tablet_is_sent_to_a_computer_at_once(stimuli, browser, tmp_path, agent):
    factory.oddity_trials(stimuli, tmp_path, observers=1, **QUICK)
    with new_context(browser, user_agent=agent, is_mobile=True, has_touch=True) as context:
        observer = Observer(context, on_disk(tmp_path))
        observer.page.get_by_text("needs a desktop or laptop computer").wait_for()
        assert not observer.faults and not observer.page.locator("button").count()


def test_no_storage_and_too_small_a_screen_are_said_before_the_first_trial(stimuli, context, tmp_path):
    factory.abx_trials(stimuli, tmp_path, degrees=30, observers=1, **QUICK)
    context.add_init_script("Object.defineProperty(window, 'localStorage', { get() { throw new Error('refused'); } })")
    observer = Observer(context, on_disk(tmp_path))
    assert observer.go_on(until="do not fit on this screen") == "text"
    assert len(observer.read) == 1 and "do not close or reload this page" in observer.read[0]


@pytest.mark.skipif(not shutil.which("php"), reason="needs PHP")
def test_a_php_server_has_each_answer_once_through_a_closed_tab_and_a_second_one(stimuli, context, tmp_path):
    factory.naming_trials(stimuli, tmp_path, host="php", **QUICK)
    with Server(lambda port: ["php", "-S", f"127.0.0.1:{port}", "-t", str(tmp_path / "site")]) as server:
        address = f"{server.url}/?PROLIFIC_PID=p1&STUDY_ID=study&SESSION_ID=submission"
        first = Observer(context, address)
        first.go_on()
        first.type("one")
        first.go_on()
        (file,) = wait_until(lambda: [path for path in tmp_path.glob("data/*.csv") if "one" in path.read_text()])
        first.page.close()

        second = Observer(context, address)
        second.go_on()
        assert "Welcome back" in second.read[0]
        second.type("two")
        second.go_on()
        wait_until(lambda: "two" in file.read_text())
        third = Observer(context, address)
        second.page.get_by_text("now open in another tab").wait_for()
        file.unlink()  # as if the server had been set up anew
        third.name_all("three")
        assert "are saved" in third.text() and "Prolific" in third.text() and not third.downloads

        data = pd.read_csv(file)
        assert list(data["answer"]) == ["one", "two", "three"] and sorted(data["trial"]) == [1, 2, 3]
        assert data.loc[0, ["list", "prolific_study", "prolific_submission"]].tolist() == [1, "study", "submission"]
        assert (tmp_path / f"data/.turn-{data['experiment'][0]}").read_text() == "1"


def test_only_a_confirmed_save_counts(stimuli, context, tmp_path):
    with serving(tmp_path / "site") as server:
        factory.naming_trials(stimuli, tmp_path, save_url="json", completion_url=server.url + "completed", **QUICK)
        server.mood = "without pictures"
        observer = Observer(context, server.url + "?PROLIFIC_PID=p1")
        observer.go_on(until="could not be loaded")
        server.mood = "hanging"
        for _ in range(3):
            observer.go_on()
            observer.type("cat")
        observer.page.wait_for_selector("#saving")
        prompts = []
        observer.page.on("dialog", lambda dialog: (prompts.append(dialog.type), dialog.accept()))
        server.mood = "signed out"
        observer.page.reload()
        assert observer.go_on() == "end" and "has not confirmed" in observer.text() and prompts == ["beforeunload"]
        assert len(table(observer.downloaded())) == 3 and not server.files

        server.mood = "silent"  # as the script in jsPsych's manual, which replies alike whether or not it could write
        observer.page.get_by_text("Try again", exact=True).click()
        assert observer.go_on() == "end" and "has not confirmed" in observer.text()
        assert list(server.files.values()) == [observer.downloaded()]

        server.mood = "well"
        observer.page.get_by_text("Try again", exact=True).click()
        observer.page.wait_for_url("**/completed")


def test_a_form_server_gets_what_was_answered_before_the_observer_left(stimuli, context, tmp_path):
    factory.naming_trials(stimuli, tmp_path, host="form", save_url="form", **QUICK)
    with serving(tmp_path / "site") as server:
        observer = Observer(context, server.url)
        observer.go_on()
        observer.type("cat")
        observer.go_on()
        observer.page.on("dialog", lambda dialog: dialog.accept())
        observer.page.goto("about:blank")
        (part,) = wait_until(lambda: list(server.files.values()))
        assert list(table(part)["answer"]) == ["cat"]

        # Without a code in the address, it may be someone else who comes next.
        observer = Observer(context, server.url)
        observer.page.get_by_text("Start a new session").click()
        assert observer.downloaded() == part


def test_datapipe_hands_out_the_list_and_gets_parts_and_the_whole(stimuli, context, tmp_path, monkeypatch):
    monkeypatch.setattr("factory.trials.runners.script.TRIALS_BETWEEN_BREAKS", 2)
    factory.naming_trials(stimuli, tmp_path, datapipe_id="abc123", **QUICK)
    datapipe = DataPipe(condition=1)
    context.route("https://pipe.jspsych.org/**", lambda route: datapipe(route))
    observer = Observer(context, on_disk(tmp_path))
    observer.name_all()
    assert "are saved" in observer.text()
    part, whole = datapipe.files.values()
    assert whole.startswith(part) and len(table(part)) == 2 and list(table(whole)["list"]) == [2, 2, 2]
    assert "trial_type" in table(whole)  # which DataPipe requires by default


def test_a_study_for_jatos_runs_from_its_archive(stimuli, context, tmp_path):
    with serving(tmp_path / "served") as server:
        options = {"host": "jatos", "completion_url": server.url + "completed"}
        factory.naming_trials(stimuli, tmp_path / "trials", **options, **QUICK)
        with zipfile.ZipFile(tmp_path / "trials/study.jzip") as archive:
            (description,) = [name for name in archive.namelist() if "/" not in name]
            study = json.loads(archive.read(description))["data"]
            assert description.endswith(".jas") and not [name for name in archive.namelist() if ".csv" in name]
            archive.extractall(tmp_path)
        (tmp_path / study["dirName"]).rename(tmp_path / "served")

        server.batch = b'{"next_turn": 1}'
        observer = Observer(context, server.url + study["componentList"][0]["htmlFilePath"] + "?PROLIFIC_PID=p1")
        for count, answer in enumerate(["one", "two"], 1):
            observer.go_on()
            observer.type(answer)
            wait_until(lambda count=count: [text for text in server.files.values() if len(table(text)) == count])
        observer.name_all("three")
        observer.page.wait_for_url("**/completed")
    data, ended = server.files.values()
    assert table(data)[["participant", "list"]].drop_duplicates().to_numpy().tolist() == [["p1", 2]] and ended == ""
    assert list(table(data)["answer"]) == ["one", "two", "three"] and json.loads(server.batch) == {"next_turn": 2}


def test_the_files_of_a_real_study_give_back_the_accuracy_that_was_simulated(context, tmp_path):
    typed = {"zebra.png": "Zebras", "otter.png": "?", "camel.png": "camle"}
    for seed, name in enumerate(typed):
        save(tmp_path / name, texture(seed))
    pd.DataFrame({"path": typed.keys(), "names": [name[:-4] for name in typed]}).to_csv(tmp_path / "t.csv", index=False)
    factory.run(write_manifest(tmp_path, 0, images=["t.csv"], seeds=1), workers=1)
    stimuli = factory.pick(tmp_path / "out", tmp_path / "set").folder

    trials = factory.naming_trials(stimuli, tmp_path / "naming", **QUICK)
    observer = Observer(context, on_disk(tmp_path / "naming"))
    while observer.go_on() == "trial":
        observer.type(typed[trials[int(observer.trial()) - 1]["source"]])
    (tmp_path / "named.csv").write_text(observer.downloaded())
    factory.screen(tmp_path / "out", tmp_path / "named.csv")
    named = {row["source"]: row["recognized_fraction"] for row in rows(tmp_path / "out")}
    assert named == {"zebra.png": 1, "otter.png": 0, "camel.png": 1}

    options = {"duration_ms": 50, "response_ms": 200, "practice": 1, "observers": 2}
    trials = factory.oddity_trials(stimuli, tmp_path / "oddity", 2, **QUICK, **options)
    plan = {name: [[0, ARROWS[1]]] for name in pd.read_csv(tmp_path / "oddity/practice.csv")["trial"]}
    for trial in trials[6:]:
        slip = trial["source"] == "otter.png"
        plan[str(trial["trial"])] = [[0, ARROWS[(trial["oddball_position"] - 1 + slip) % 3 + 1]]]
    observer = Observer(context, on_disk(tmp_path / "oddity") + "?list=2", plan)
    assert observer.go_on() == "end" and "p1" in observer.downloaded()
    data = tmp_path / "far/away/from/the/key/data.csv"
    data.parent.mkdir(parents=True)
    data.write_text(observer.downloaded())
    assert "factory results" in problems(factory.screen, tmp_path / "out", data)
    assert "--trials" in problems(factory.results, data, tmp_path / "results")
    summary = factory.results(data, tmp_path / "results", by="source", trials=tmp_path / "oddity").summary
    assert {row["source"]: row["proportion_correct"] for row in summary} == named
