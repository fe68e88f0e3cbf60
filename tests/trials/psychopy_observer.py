"""Runs an experiment's script unchanged, and answers through the window's own events. It needs PsychoPy's Python.

python psychopy_observer.py PLAN.json PARTICIPANT

The plan's `actions` has an entry for each time that pictures appear: a list of keys, a text to type, or null for a
crash. Each such frame is saved as shownN.png, and each screen of text is printed. `retina` poses as such a screen.
"""

import json
import os
import runpy
import sys
from pathlib import Path

from psychopy import core, visual
from pyglet.window import key

plan = json.loads(Path(sys.argv[1]).read_text("utf-8"))
actions = enumerate(plan["actions"])
frames = [[], []]  # what was drawn for the last frame, and for this one
open_window, flip = visual.Window.__init__, visual.Window.flip


def watch(kind):
    draw = kind.draw

    def watched(stimulus, *arguments):
        frames[1].append(stimulus)
        draw(stimulus, *arguments)

    kind.draw = watched


def opened(window, *arguments, **options):
    open_window(window, *arguments, **options)
    if plan.get("retina"):
        window.useRetina = True
        window.clientSize = window.clientSize // 2


def flipped(window, *arguments, **options):
    before, now = frames
    new = [stimulus for stimulus in now if stimulus not in before]
    action = []
    if any(isinstance(stimulus, visual.ImageStim) for stimulus in new):
        number, action = next(actions)
        window.getMovieFrame("back").save(f"shown{number}.png")
    elif now and "space bar" in getattr(now[0], "text", ""):
        if new:
            print("read:", " ".join(now[0].text.split()), flush=True)
            window.getMovieFrame("back").save("text.png")
        else:
            action = [*plan.get("late", []), "space"]
    time = flip(window, *arguments, **options)
    frames[:] = now, []
    act(window.winHandle, action)
    core.wait(0.005, 0)  # a virtual screen does not wait for a refresh
    return time


def act(handle, action):
    if action is None:
        os._exit(9)
    for part in action:
        if isinstance(action, str):
            handle.dispatch_event("on_text", part)
        else:
            handle.dispatch_event("on_key_press", getattr(key, part.upper()), 0)


watch(visual.ImageStim)
watch(visual.TextStim)
visual.Window.__init__, visual.Window.flip = opened, flipped
sys.argv = ["experiment.py", sys.argv[2]]
sys.path.insert(0, "")
runpy.run_path("experiment.py", run_name="__main__")
