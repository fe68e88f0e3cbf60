"""Simulated observers do both tasks in both runners. Their files give back the accuracy that was simulated."""

import functools
import json
import math
import os
import re
import shutil
import subprocess
import threading
from email import message_from_bytes
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy import ndimage

import factory
from harness.studies import ROOT, TINY, rows, save, texture, write_manifest
from tests.support import chromium, problems

pytestmark = pytest.mark.xdist_group("runners")
JSPSYCH = Path(os.environ.get("FACTORY_TEST_JSPSYCH", ROOT / ".ci/jspsych/node_modules"))
PSYCHOPY = Path(os.environ.get("FACTORY_TEST_PSYCHOPY", ROOT / ".ci/psychopy/bin/python"))
in_a_browser = pytest.mark.skipif(
    not (shutil.which("chromium") and JSPSYCH.is_dir()), reason="needs Chromium and jsPsych"
)
in_psychopy = pytest.mark.skipif(not (shutil.which("xvfb-run") and PSYCHOPY.exists()), reason="needs Xvfb and PsychoPy")
NAMES = {"zebra.png": "zebra", "tiger.png": "tiger; </script>'\"", "otter.png": "otter", "camel.png": "camel"}
TYPED = {"zebra.png": "Zebras", "tiger.png": '=1+1 "<b>, x', "otter.png": "", "camel.png": "camle"}  # half are right
PER_DEGREE = 60 * math.tan(math.radians(1)) * 1280 / 40  # for a screen of 1,280 px and 40 cm


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runners")
    for seed, name in enumerate(NAMES):
        save(folder / name, texture(seed, (64, 64)))
    pd.DataFrame({"path": NAMES.keys(), "names": NAMES.values()}).to_csv(folder / "t.csv", index=False)
    models = [TINY | {"size": 64, "name": name, "scales": scales} for name, scales in (("easy", 1), ("hard", 2))]
    factory.run(write_manifest(folder, 0, images=["t.csv"], models=models, seeds=1), workers=1)
    factory.pick(folder / "out", folder / "set")
    return folder


@pytest.fixture
def study(made, tmp_path):
    return shutil.copytree(made, tmp_path / "study")


def oddity_keys(trials):
    """By each trial's first image. Of the hard trials, one goes unanswered and one is right."""
    hard = [trial["trial"] for trial in trials if trial["variant"] == "hard"]

    def key(trial):
        is_right = trial["trial"] not in hard[2:]
        return (
            "" if trial["trial"] == hard[0] else ["Left", "Right", "Down"][(trial["oddball_position"] - is_right) % 3]
        )

    return {Path(trial["image_1"]).name: key(trial) for trial in trials}


def typed_texts(trials):
    return {Path(trial["image"]).name: TYPED[trial["source"]] for trial in trials}


def assert_oddity_results(data, to, observers):
    found = factory.results(data, to)
    assert [(row["variant"], row["proportion_correct"], row["n_trials"]) for row in found.summary] == [
        ("easy", 1, 4 * observers),
        ("hard", pytest.approx(1 / 3), 3 * observers),
    ]
    assert (to / "accuracy_by_loss.png").exists() and "Ada" not in (to / "responses.csv").read_text().title()
    for _, own in pd.read_csv(to / "responses.csv").query("variant == 'easy'").groupby("observer"):
        assert own["trial"].is_unique and set(own["duration_ms"]) == {1500}


def assert_naming_results(study, data):
    assert factory.screen(study / "out", data) == (4, 0)
    named = rows(study / "out", "SELECT source FROM stimuli WHERE recognized_fraction = 1 ORDER BY 1")
    assert [row["source"] for row in named] == ["camel.png", "zebra.png"]
    found = factory.results(data, study / "results", by="task")
    assert (found.summary[0]["proportion_correct"], found.summary[0]["n_trials"]) == (0.5, 4)
    assert "'" + TYPED["tiger.png"] in set(pd.read_csv(next(data.glob("naming*.csv")))["answer"])


def assert_triangle(screenshot):
    """Its patches are 3.1 degrees wide, and begin 3 degrees from the spot."""
    screen = np.asarray(Image.open(screenshot).convert("L"), int)
    areas, count = ndimage.label(ndimage.binary_closing(np.abs(screen - 128) > 1, iterations=6))
    boxes = sorted(ndimage.find_objects(areas), key=lambda box: box[1].start + box[0].start / 9)
    sides = [(box[1].stop - box[1].start) / PER_DEGREE for box in boxes]
    centers = [
        [(part.start + part.stop - side) / 2 / PER_DEGREE for part, side in zip(box, screen.shape, strict=True)]
        for box in boxes
    ]
    expected = np.array([[-0.5, -(0.75**0.5)], [0, 0], [1, 0], [-0.5, 0.75**0.5]]) * 4.56
    assert count == 4 and np.allclose(sorted(sides), [0.6, 3.05, 3.05, 3.05], atol=0.15)
    assert np.allclose(sorted(centers, key=lambda at: round(at[1]) + at[0] / 9), expected, atol=0.08)


class Host(SimpleHTTPRequestHandler):
    """Serves a site, and keeps what is posted to /save beside it."""

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        (part,) = message_from_bytes(f"Content-Type: {self.headers['Content-Type']}\n\n".encode() + body).get_payload()
        if self.path == "/save":
            (Path(self.directory).parent / "data" / part.get_filename()).write_bytes(part.get_payload(decode=True))
        self.send_response(200 if self.path == "/save" else 500)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def observer():
    """Does the experiment in a trial folder, whose data/ then has the file. Returns the images in the order seen."""
    from playwright.sync_api import sync_playwright

    def from_npm(route):
        name, _, rest = route.request.url.removeprefix("https://unpkg.com/").rpartition("@")
        version, _, path = rest.partition("/")
        assert json.loads((JSPSYCH / name / "package.json").read_text())["version"] == version
        route.fulfill(path=JSPSYCH / name / path, headers={"Access-Control-Allow-Origin": "*"})

    def do(folder, answers, query=""):
        (folder / "data").mkdir(exist_ok=True)
        with ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Host, directory=folder / "site")) as server:
            threading.Thread(target=server.serve_forever, daemon=True).start()
            page, faults, downloads, order = browser.new_page(viewport={"width": 1280, "height": 720}), [], [], []
            page.on("pageerror", lambda error: faults.append(error))
            page.on("download", lambda download: downloads.append(download))
            page.route(re.compile("^https://unpkg.com/"), from_npm)
            page.goto(f"http://127.0.0.1:{server.server_port}/{query}")
            shown = """order => document.querySelector('#end')?.id ?? document.querySelector('button')?.innerText ??
                [...document.querySelectorAll('img')].slice(0, 1).map(i => i.src.split('/').pop())
                .find(n => !order.includes(n))"""
            while (now := page.wait_for_function(shown, arg=order).json_value()) != "end":
                if now not in answers:
                    page.screenshot(path=folder / f"{now}.png")
                    page.click("button")
                    order += ["break"] * bool(order)
                    continue
                if not order:
                    page.screenshot(path=folder / "trial.png")
                order.append(now)
                if page.query_selector("#answer"):
                    page.keyboard.type(answers[now] + "\n")
                elif answers[now]:
                    page.keyboard.press(f"Arrow{answers[now]}")
            if page.query_selector("#end a"):
                download = downloads[0] if downloads else page.wait_for_event("download")
                download.save_as(folder / "data" / download.suggested_filename)
            page.close()
            server.shutdown()
        assert not faults
        return order

    with sync_playwright() as playwright:
        browser = chromium(playwright)
        yield do


def set_in_page(folder, old, new):
    page = folder / "site/index.html"
    assert old in page.read_text()
    page.write_text(page.read_text().replace(old, new))


@in_a_browser
def test_oddity_in_jspsych(study, observer):
    folder = study / "oddity"
    trials = factory.oddity_trials(study / "set", folder, 1, runner="jspsych", screen_cm=40, save_url="save")
    set_in_page(folder, '"break_every": 72', '"break_every": 5')
    set_in_page(folder, '"duration_ms": 200', '"duration_ms": 1500')  # for the screenshot, and a busy machine
    orders = [observer(folder, oddity_keys(trials), query) for query in ("?participant=Ada", "")]
    sources = {Path(trial["image_1"]).name: trial["source"] for trial in trials}
    for order in orders:
        assert order.pop(5) == "break" and sorted(order) == sorted(sources)
        assert all(len({sources[name] for name in order[at : at + 3]}) == 3 for at in range(6))
    assert_triangle(folder / "trial.png")
    assert_oddity_results(folder / "data", study / "results", 2)
    assert "factory results" in problems(factory.screen, study / "out", folder / "data")
    (study / "far/away/from/it").mkdir(parents=True)
    data = shutil.move(folder / "data", study / "far/away/from/it")
    assert "--trials" in problems(factory.results, data, study / "results")
    assert len(factory.results(data, study / "results", by="source", trials=folder).summary) == 4


@in_a_browser
def test_naming_in_jspsych_downloads_where_the_host_fails(study, observer):
    folder = study / "naming"
    trials = factory.naming_trials(study / "set", folder, runner="jspsych", save_url="broken")
    order = observer(folder, typed_texts(trials), "?list=2&PROLIFIC_PID=%3Dx")
    assert sorted(order) == sorted(Path(trial["image"]).name for trial in trials if trial["list"] == 2)
    assert set(pd.read_csv(next((folder / "data").iterdir()))["participant"]) == {"'=x"}
    assert_naming_results(study, folder / "data")


def run_psychopy(folder, answers):
    (folder / "answers.json").write_text(json.dumps(answers))
    observer = [PSYCHOPY, ROOT / "tests/psychopy_observer.py", "experiment.py", "answers.json", "trial.png", "Ada"]
    command = ["xvfb-run", "--auto-servernum", "--server-args=-screen 0 1280x720x24 -nolisten tcp", *observer]
    done = subprocess.run(
        command, cwd=folder, env=os.environ | {"HOME": str(folder)}, capture_output=True, text=True, timeout=200
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.count("message")


@in_psychopy
def test_oddity_in_psychopy(study):
    trials = factory.oddity_trials(
        study / "set", study / "oddity", 1, runner="psychopy", screen_cm=40, duration_ms=1500
    )
    script = study / "oddity/experiment.py"
    script.write_text(script.read_text().replace("BREAK_EVERY = 72", "BREAK_EVERY = 5"))
    assert run_psychopy(script.parent, oddity_keys(trials)) == 3
    assert_triangle(study / "oddity/trial.png")
    assert_oddity_results(study / "oddity/data", study / "results", 1)


@in_psychopy
def test_naming_in_psychopy(study):
    trials = factory.naming_trials(study / "set", study / "naming", runner="psychopy", screen_cm=40)
    run_psychopy(study / "naming", typed_texts(trials))
    assert_naming_results(study, study / "naming/data")


@pytest.mark.parametrize("runner", ["jspsych", "psychopy"])
def test_a_runner_holds_no_name_and_no_answer(study, runner):
    for task, write in ("oddity", factory.oddity_trials), ("naming", factory.naming_trials):
        write(study / "set", study / task, runner=runner)
        files = [*(study / task / "site").rglob("*.*"), *(study / task).glob("experiment.*")]
        shown = " ".join(path.name + path.read_text("latin-1") * (path.suffix != ".png") for path in files).lower()
        assert len(files) > 1 and not [
            word for word in ("zebra", "tiger", "easy", "oddball", "original") if word in shown
        ]


def test_options_are_checked_before_anything_is_written(study):
    for options, cause in [
        ({"runner": "eprime"}, "jspsych, psychopy"),
        ({"duration_ms": 2000}, "goes with --runner"),
        ({"runner": "psychopy", "save_url": "https://example.org"}, "goes with --runner jspsych"),
        ({"runner": "jspsych", "save_url": "javascript:alert(1)"}, "http or https"),
        ({"runner": "jspsych", "duration_ms": 0.2}, "whole number"),
        ({"runner": "jspsych", "degrees": 30, "gap_degrees": 1}, "would overlap"),
    ]:
        assert cause in problems(factory.oddity_trials, study / "set", study / "no", **options)
    assert not (study / "no").exists()
