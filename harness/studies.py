"""Small studies that take a moment to make, and ways to run and inspect them."""

import atexit
import hashlib
import io
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from scipy.ndimage import gaussian_filter

import factory
from factory.store.storage.opening import open_store

ROOT = Path(__file__).parents[1]
COMMAND = [sys.executable, str(ROOT / "cli.py")]
TINY = {"model": "ps", "name": "tiny", "size": 32, "scales": 2, "neighborhood": 3, "iterations": 4}

_LONGEST_WAIT_SECONDS = 240


def texture(seed, shape=(48, 64)):
    """Returns blurred noise as 8-bit gray levels, with a mean near 128 and an SD near 40."""
    field = gaussian_filter(np.random.default_rng(seed).normal(size=shape), 1.2)
    return (128 + 40 * field / field.std()).clip(0, 255).astype(np.uint8)


def save(path, pixels, **options):
    """Writes an image, making its folder if needed, and returns its path."""
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **options)
    return path


def write_manifest(folder, pictures=2, **keys):
    """Writes `manifest.yaml`, and those of `photos/p0.png`, `photos/p1.png` and so on that are missing.

    Unless `keys` say otherwise, it asks for two seeds of `TINY` for each photo, in the folder `out`.
    """
    for index in range(pictures):
        photo = folder / f"photos/p{index}.png"
        if not photo.exists():
            save(photo, texture(index))
    defaults = {"output": "out", "images": ["photos"], "models": [TINY], "seeds": 2}
    path = folder / "manifest.yaml"
    path.write_text(json.dumps(defaults | keys))  # JSON is also YAML.
    return path


def rows(target, sql="FROM stimuli ORDER BY source, variant, seed"):
    """Queries an output or a manifest, and returns a dict for each row."""
    return factory.query(target, sql).to_pylist()


def assert_sound(output, count):
    """Reads the catalog as an outsider would, and returns it. Each stimulus must have one row and a matching image."""
    store = open_store(str(output))
    catalog = pd.read_parquet(io.BytesIO(store.get("catalog.parquet")))
    assert len(catalog) == catalog["id"].nunique() == count
    for row in catalog.itertuples():
        assert hashlib.sha256(store.get(row.image)).hexdigest() == row.image_sha256
        assert store.exists(row.original)
    return catalog


def _restore_default_signals():
    """A child would inherit it if these are ignored: SIGINT in a shell's background job, or SIGHUP under `nohup`."""
    for number in signal.SIGINT, signal.SIGHUP:
        signal.signal(number, signal.SIG_DFL)


def start_run(manifest, *options):
    """Starts `factory run` without waiting for it. All that it prints goes to the process's `stdout`."""
    process = subprocess.Popen(
        [*COMMAND, "run", str(manifest), *options],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        preexec_fn=_restore_default_signals if os.name == "posix" else None,
    )
    atexit.register(process.kill)
    return process


def wait_until(condition, process=None, pause=0.1):
    """Returns the condition's first true value. This fails after four minutes, or as soon as `process` has ended."""
    deadline = time.monotonic() + _LONGEST_WAIT_SECONDS
    while not (value := condition()):
        assert time.monotonic() < deadline, f"the condition was not met within {_LONGEST_WAIT_SECONDS} s"
        if process is not None:
            assert process.poll() is None, process.stdout.read()
        time.sleep(pause)
    return value


def wait_for_commit(output, process):
    """Waits until a worker of that process commits another batch."""
    store = open_store(str(output))
    earlier_files = set(store.entries("journal"))

    def has_new_batch():
        new_files = set(store.entries("journal")) - earlier_files
        return any("/part-" in entry.key for entry in new_files)

    wait_until(has_new_batch, process)
