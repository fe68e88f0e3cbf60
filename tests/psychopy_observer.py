"""Runs an experiment's script unchanged, and answers through the window's own events. It needs PsychoPy's Python.

python psychopy_observer.py SCRIPT ANSWERS.json SCREENSHOT.png PARTICIPANT

The answers are keys or texts, by the name of the first image that a trial shows.
"""

import json
import runpy
import sys
from pathlib import Path

from psychopy import core, event, visual
from pyglet.window import key

script, answers, screenshot, participant = sys.argv[1:]
answers, drawn, answered = json.loads(Path(answers).read_text()), [], set()
draw, flip, wait_keys = visual.ImageStim.draw, visual.Window.flip, event.waitKeys


def seen(self, *arguments):
    drawn.append(Path(self.image).name)
    draw(self, *arguments)


def flipped(window, *arguments, **options):
    is_new = drawn and drawn[0] not in answered
    if is_new and not answered:
        window.getMovieFrame("back").save(screenshot)
    time = flip(window, *arguments, **options)
    if is_new and ("seen", drawn[0]) in answered:  # on the second frame
        answered.add(drawn[0])
        press(window.winHandle, answers[drawn[0]], is_typing=len(drawn) == 1)
    elif is_new:
        answered.add(("seen", drawn[0]))
    drawn.clear()
    core.wait(0.005, 0)  # a virtual screen does not wait for a refresh
    return time


def press(handle, answer, is_typing):
    if is_typing:
        for character in answer + "\r":
            handle.dispatch_event("on_text", character)
    elif answer:
        handle.dispatch_event("on_key_press", getattr(key, answer.upper()), 0)


def waited(**options):
    print("message", flush=True)
    event._onPygletKey(key.SPACE, 0)
    return wait_keys(clearEvents=False, **options)


visual.ImageStim.draw, visual.Window.flip, event.waitKeys = seen, flipped, waited
sys.argv = [script, participant]
runpy.run_path(script, run_name="__main__")
