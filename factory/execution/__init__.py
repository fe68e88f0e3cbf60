"""From a manifest to committed stimuli. Start at `running.py`.

The process that calls `run` is the driver. It finds what is missing (`plan/`), opens a pool of workers (`placement.py`,
with `ray/` or `in_process.py`) and hands out batches (`schedule/`). Each worker makes its batches and stores them
itself (`worker/`). `direct/` makes stimuli without a manifest or an output.
"""
