"""A simulated observer in a real browser."""

import io
import json
import os
import re
import shutil
from pathlib import Path

import pandas as pd
import pytest

from harness.studies import ROOT
from tests.trials.trial_sets import levels

JSPSYCH = Path(os.environ.get("FACTORY_TEST_JSPSYCH", ROOT / ".ci/jspsych/node_modules"))
IN_A_BROWSER = [
    pytest.mark.slow,
    pytest.mark.xdist_group("site"),
    pytest.mark.usefixtures("short_pauses"),
    pytest.mark.skipif(not (shutil.which("chromium") and JSPSYCH.is_dir()), reason="needs Chromium and jsPsych"),
]
QUICK = {"runner": "jspsych", "screen_cm": 40}  # with the width given, no card must be matched
ARROWS = {1: "ArrowLeft", 2: "ArrowRight", 3: "ArrowDown"}

# Timed keys are pressed from within the page, so that a busy machine cannot make them late. `window.plan` has for
# each trial a list of [milliseconds after its onset, key].
PRESS_PLANNED_KEYS = """
new MutationObserver((changes) => {
  for (const [delay, key] of window.plan?.[changes.at(-1).target.dataset.trial] ?? []) {
    const press = () => document.activeElement.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
    if (delay) setTimeout(press, delay);
    else press();
  }
}).observe(document, { subtree: true, attributeFilter: ["data-trial"] });
"""
# What asks for the observer's attention: a last page, a button that is new, or a trial that has no plan.
WAITING = """() => {
  const last = document.querySelector("#end, #other, #failed");
  const button = document.querySelector("button:focus:not([data-pressed], #saving *)");
  const trial = document.getElementById("stage")?.dataset.trial;
  if (last) return "end";
  if (button) return document.getElementById("item") ? "card" : "text";
  return trial && !window.plan?.[trial] && trial !== window.answered && "trial";
}"""


def from_npm(route):
    """Answers a request to unpkg.com from the installed packages."""
    name, _, rest = route.request.url.removeprefix("https://unpkg.com/").rpartition("@")
    version, _, path = rest.partition("/")
    assert json.loads((JSPSYCH / name / "package.json").read_text())["version"] == version
    route.fulfill(path=JSPSYCH / name / path, headers={"Access-Control-Allow-Origin": "*"})


def new_context(browser, **options):
    context = browser.new_context(**{"viewport": {"width": 1280, "height": 720}} | options)
    context.set_default_timeout(90_000)
    context.route(re.compile("^https://unpkg.com/"), from_npm)
    context.add_init_script(PRESS_PLANNED_KEYS)
    return context


def on_disk(folder):
    return (folder / "site/index.html").as_uri()


def table(text):
    return pd.read_csv(io.StringIO(text), dtype={"trial": str})


class Observer:
    def __init__(self, context, url, plan=None):
        self.page = context.new_page()
        self.plan = plan or {}
        self.read = []  # the screens of text so far
        self.faults = []
        self.downloads = []
        self.page.on("pageerror", lambda error: self.faults.append(error))
        self.page.on("download", lambda download: self.downloads.append(download))
        self.page.goto(url)

    def text(self):
        return self.page.inner_text("body")

    def go_on(self, until=None):
        """Presses Enter at each screen of text. It stops at the end, a card, a trial, or the words `until`."""
        self.page.evaluate("plan => window.plan = plan", self.plan)
        while (waiting := self.page.wait_for_function(WAITING).json_value()) == "text":
            if until and until in self.text():
                break
            self.read.append(self.text())
            self.page.evaluate("document.activeElement.dataset.pressed = true")
            self.page.keyboard.press("Enter")
        assert not self.faults
        return waiting

    def trial(self):
        return self.page.get_attribute("#stage", "data-trial")

    def type(self, text):
        self.page.evaluate("window.answered = stage.dataset.trial")
        self.page.keyboard.type(text + "\n")

    def name_all(self, text="cat"):
        while self.go_on() == "trial":
            self.type(text)

    def match_card(self, css_px):
        handle = self.page.locator("#jspsych-resize-handle").bounding_box()
        growth = css_px - self.page.locator("#item").bounding_box()["width"]
        self.page.mouse.move(handle["x"] + 5, handle["y"] + 5)
        self.page.mouse.down()
        self.page.mouse.move(handle["x"] + 5 + growth / 2, handle["y"] + 5)  # the box grows on both sides
        self.page.mouse.up()
        self.page.click("#end_resize_phase")

    def screen(self):
        return levels(io.BytesIO(self.page.screenshot()))

    def downloaded(self):
        download = self.downloads[-1] if self.downloads else self.page.wait_for_event("download")
        return Path(download.path()).read_text("utf-8")
