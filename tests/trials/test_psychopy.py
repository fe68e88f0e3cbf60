"""The PsychoPy runner on a virtual screen, judged by its frames and its files."""

import json
import math
import os
import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest

import factory
from harness.studies import ROOT
from tests.trials.trial_sets import (
    SCENES,
    assert_at_fixation,
    assert_papers_degrees,
    assert_triangle,
    levels,
    locate,
    write_set,
)

PSYCHOPY = Path(os.environ.get("FACTORY_TEST_PSYCHOPY", ROOT / ".ci/psychopy/bin/python"))
pytestmark = [
    pytest.mark.slow,
    pytest.mark.usefixtures("short_pauses"),
    pytest.mark.skipif(not (shutil.which("xvfb-run") and PSYCHOPY.exists()), reason="needs Xvfb and PsychoPy"),
]
LAB = {"runner": "psychopy", "screen_cm": 40}
KEYS = {1: "left", 2: "right", 3: "down"}


def run(folder, actions, participant="=Ada", **plan):
    """Returns the texts that the observer was shown."""
    (folder / "plan.json").write_text(json.dumps(plan | {"actions": actions}))
    screen = ["xvfb-run", "--auto-servernum", "--server-args=-screen 0 1280x720x24 -nolisten tcp"]
    command = [*screen, PSYCHOPY, ROOT / "tests/trials/psychopy_observer.py", "plan.json", participant]
    environment = os.environ | {"HOME": str(folder)}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == (9 if None in actions else 0), done.stdout + done.stderr
    return done.stdout


def test_oddity_of_16_bits_on_a_retina_screen_goes_on_after_a_crash(tmp_path, monkeypatch):
    monkeypatch.setattr("factory.trials.runners.script.TRIALS_BETWEEN_BREAKS", 4)
    stimuli = write_set(tmp_path / "set", 3, shape=(130, 150), bits=16, gamma=2.2)
    folder = tmp_path / "trials"
    options = {"duration_ms": 300, "response_ms": 200, "practice": 0, "observers": 2}
    trials = factory.oddity_trials(stimuli, folder, 1, **LAB, **options)[:6]
    right = [KEYS[trial["oddball_position"]] for trial in trials]
    wrong = "left" if right[2] == "down" else "down"

    read = run(folder, [[], [], [wrong, right[2]], None], retina=True, late=["down"])
    assert read.count("Too slow") == 2
    assert_triangle(levels(folder / "shown0.png"), stimuli, trials[0], 1280 / 40, background=186, gamma=2.2)
    (file,) = (folder / "data").iterdir()
    with file.open("a") as cut_off:
        cut_off.write("oddity,x12")

    read = run(folder, [[key] for key in right[3:]])
    assert "Welcome back" in read
    assert "So far, 50 %" in read
    assert "4 of 6 trials" in read
    assert_triangle(levels(folder / "shown0.png"), stimuli, trials[3], 1280 / 40, background=186, gamma=2.2)
    data = pd.read_csv(file)
    assert list(data["trial"]) == [1, 2, 3, 4, 5, 6]
    assert data["session"].nunique() == 1
    assert list(data["response"].map(KEYS).fillna("")) == ["", "", *right[2:]]
    assert list(data["interruptions"]) == [0, 0, 0, 1, 0, 0]
    assert list(data["zoom"]) == [2, 2, 2, 1, 1, 1]
    assert set(data["participant"]) == {"'=Ada"}
    assert set(data["shown_px"]) == {65}
    centimeters = 60 * math.tan(math.radians(3)) + 65 / (1280 / 40)
    assert data["shown_degrees"].tolist() == pytest.approx(
        [math.degrees(math.atan(centimeters / 60)) - 3] * 6, abs=0.002
    )
    assert (data["shown_ms"] > 240).all()  # although each key came in the first frame


def test_degrees_hold_on_a_retina_screen(tmp_path):
    stimuli = write_set(tmp_path / "set", 3, seeds=1, shape=(256, 256))
    factory.oddity_trials(stimuli, tmp_path / "trials", degrees=3.1, observers=1, **LAB)
    run(tmp_path / "trials", [None], retina=True)
    assert_papers_degrees(levels(tmp_path / "trials/shown0.png"), 1280 / 40)


def test_abx_takes_no_key_before_the_third_picture(tmp_path):
    stimuli = write_set(tmp_path / "set", 1, ["near"], shape=(121, 200), color=True, **SCENES)
    trials = factory.abx_trials(stimuli, tmp_path / "abx", repeats=2, duration_ms=50, practice=0, observers=1, **LAB)
    run(tmp_path / "abx", [["right"], ["right"], ["left"], ["left"], [], ["right"]])
    for number, letter in enumerate("abx"):
        picture = levels(tmp_path / "abx" / trials[0][f"image_{letter}"])
        assert_at_fixation(levels(tmp_path / f"abx/shown{number}.png"), picture, 0.25)
    (file,) = (tmp_path / "abx/data").iterdir()
    assert list(pd.read_csv(file)["response"]) == [1, 2]


def test_naming_takes_the_next_list_and_no_empty_answer(tmp_path):
    folder = tmp_path / "naming"
    trials = factory.naming_trials(write_set(tmp_path / "set", 2, shape=(63, 80), bits=16), folder, **LAB)
    experiment = json.loads((folder / "stimulus-factory.json").read_text())["experiment"]
    (folder / "data").mkdir()
    earlier = folder / "data/naming_s1.csv"
    earlier.write_text(f"experiment,participant,session,list\n{experiment},other,s1,1\n")

    run(folder, ["Zebras\r", '\r\r=1+1 "<b>, é\r'])
    (file,) = set((folder / "data").iterdir()) - {earlier}
    data = pd.read_csv(file)
    assert list(data["answer"]) == ["Zebras", "'=1+1 \"<b>, é"]
    assert list(data["list"]) == [2, 2]
    (first,) = [trial for trial in trials if trial["id"] == data["id"][0]]
    assert locate(levels(folder / first["image"]), levels(folder / "shown0.png")).differences.max() == 0
