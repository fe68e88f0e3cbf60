"""Small studies that take a moment to make."""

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
from factory.store.opening import open_store

ROOT = Path(__file__).parents[1]
COMMAND = [sys.executable, str(ROOT / "cli.py")]
TINY = {"model": "ps", "name": "tiny", "size": 32, "scales": 2, "neighborhood": 3, "iterations": 4}


def texture(seed, shape=(48, 64)):
    field = gaussian_filter(np.random.default_rng(seed).normal(size=shape), 1.2)
    return (128 + 40 * field / field.std()).clip(0, 255).astype(np.uint8)


def save(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **options)
    return path


def write_manifest(folder, pictures=2, **keys):
    for index in range(pictures):
        if not (folder / f"photos/p{index}.png").exists():
            save(folder / f"photos/p{index}.png", texture(index))
    path = folder / "manifest.yaml"
    path.write_text(json.dumps({"output": "out", "images": ["photos"], "models": [TINY], "seeds": 2} | keys))
    return path


def rows(target, sql="FROM stimuli ORDER BY source, variant, seed"):
    return factory.query(target, sql).to_pylist()


def assert_sound(output, count):
    """As an outside reader sees it: one row and one matching image for each stimulus."""
    store = open_store(str(output))
    catalog = pd.read_parquet(io.BytesIO(store.get("catalog.parquet")))
    assert len(catalog) == catalog["id"].nunique() == count
    for row in catalog.itertuples():
        assert hashlib.sha256(store.get(row.image)).hexdigest() == row.image_sha256
        assert store.exists(row.original)
    return catalog


def _default_signals():
    """A shell's background jobs ignore the one, and `nohup` the other."""
    for number in signal.SIGINT, signal.SIGHUP:
        signal.signal(number, signal.SIG_DFL)


def start_run(manifest, *options):
    process = subprocess.Popen(
        [*COMMAND, "run", str(manifest), *options],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        preexec_fn=_default_signals if os.name == "posix" else None,
    )
    atexit.register(process.kill)
    return process


def wait_until(condition, process=None, pause=0.1):
    deadline = time.monotonic() + 240
    while not (found := condition()):
        assert time.monotonic() < deadline
        assert process is None or process.poll() is None, process.stdout.read()
        time.sleep(pause)
    return found


def wait_for_commit(output, process):
    store = open_store(str(output))
    before = set(store.entries("journal"))
    wait_until(lambda: any("/part-" in entry.key for entry in set(store.entries("journal")) - before), process)
