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
in_last_frame = []  # the stimuli that were drawn
in_this_frame = []
open_window = visual.Window.__init__
flip = visual.Window.flip


def watch(kind):
    draw = kind.draw

    def watched(stimulus, *arguments):
        in_this_frame.append(stimulus)
        draw(stimulus, *arguments)

    kind.draw = watched


def opened(window, *arguments, **options):
    open_window(window, *arguments, **options)
    if plan.get("retina"):
        window.useRetina = True
        window.clientSize = window.clientSize // 2


def flipped(window, *arguments, **options):
    new = [stimulus for stimulus in in_this_frame if stimulus not in in_last_frame]
    action = []
    if any(isinstance(stimulus, visual.ImageStim) for stimulus in new):
        number, action = next(actions)
        window.getMovieFrame("back").save(f"shown{number}.png")
    elif in_this_frame and "space bar" in getattr(in_this_frame[0], "text", ""):
        if new:
            print("read:", " ".join(in_this_frame[0].text.split()), flush=True)
            window.getMovieFrame("back").save("text.png")
        else:
            action = [*plan.get("late", []), "space"]
    time = flip(window, *arguments, **options)
    in_last_frame[:] = in_this_frame
    in_this_frame.clear()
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
visual.Window.__init__ = opened
visual.Window.flip = flipped
sys.argv = ["experiment.py", sys.argv[2]]
sys.path.insert(0, "")
runpy.run_path("experiment.py", run_name="__main__")
