"""The pictures and labels of the studies that several tests of sets share."""

import numpy as np
import pandas as pd
from scipy import ndimage

import factory
from harness.studies import TINY, save, texture, write_manifest

# A spreadsheet, a browser or a plot would each take some of this for code.
HOSTILE_LABEL = "=1+1 <img src=x onerror=document.title='hit'> $\\frac$ \"q\""
KINDS_BY_SOURCE = {"a/cat.png": "animal", "b/cat.png": "animal", "b/Dog é.png": "animal", "-it's.png": HOSTILE_LABEL}


def distinct_texture(index):
    """Each index gives a picture of 64 px with its own mean, contrast, skew and spectrum."""
    noise = np.random.default_rng(index).normal(size=(64, 64))
    blurred = ndimage.gaussian_filter(noise, 0.6 + 0.4 * index)
    skewed = np.exp(0.1 * (1 + index) * blurred / blurred.std())
    mean = 70 + 20 * index
    sd = 8 + 3 * index
    return (mean + sd * (skewed - skewed.mean()) / skewed.std()).clip(0, 255).astype(np.uint8)


def make_four_source_study(folder):
    for seed, name in enumerate(KINDS_BY_SOURCE):
        save(folder / name, texture(seed, (200, 200)))
    table = pd.DataFrame({"path": KINDS_BY_SOURCE.keys(), "Kind": KINDS_BY_SOURCE.values()})
    table.to_csv(folder / "t.csv", index=False)
    models = [TINY | {"size": 176}, TINY | {"size": 176, "name": "</script>$x", "scales": 1}]
    factory.run(write_manifest(folder, 0, images=["t.csv"], models=models, seeds=3), workers=1)
    return folder
