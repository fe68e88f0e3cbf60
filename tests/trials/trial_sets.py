"""Picked sets that are written directly, so that trials can be tested at any size without synthesis."""

import hashlib
import itertools
import json
from typing import NamedTuple

import numpy as np
import pandas as pd
from PIL import Image
from scipy import ndimage

from factory.sets.folder import checksums
from harness.studies import save, texture

ANIMALS = ["zebra", "tiger", "otter", "camel"]
SCENES = {"model": "fs-metamer", "params": {"fixation_x": 0.25, "fixation_y": 0.5}}  # options for `write_set`


def write_set(folder, sources=4, variants=("easy", "hard"), seeds=2, shape=(64, 64), **options):
    """The options are `gamma`, `bits`, `color`, `model` and `params`."""
    numbers = itertools.count()

    def picture(path):
        pixels = texture(next(numbers), shape)
        if options.get("color"):
            pixels = np.dstack([pixels, pixels[::-1], pixels[:, ::-1]])
        if options.get("bits") == 16:
            pixels = pixels.astype(np.uint16) * 257
        save(folder / path, pixels)
        return path

    rows = []
    for index in range(sources):
        source = ANIMALS[index] if index < len(ANIMALS) else f"animal{index}"
        original = picture(f"originals/{source}.png")
        for variant, seed in itertools.product(variants, range(seeds)):
            image = picture(f"stimuli/{source}_{variant}_{seed}.png")
            digest = hashlib.sha256(image.encode()).hexdigest()
            row = {"image": image, "original": original, "id": digest[:32], "source": f"{source}.png"}
            row |= {"variant": variant, "model": options.get("model", "ps"), "seed": seed, "image_sha256": digest}
            rows.append(row | {"params": json.dumps(options.get("params", {})), "label_names": source})
    pd.DataFrame(rows).to_csv(folder / "stimuli.csv", index=False)
    facts = {"kind": "set", "display": {"gamma": options.get("gamma", 1)}}
    (folder / "stimulus-factory.json").write_text(json.dumps(facts))
    checksums.write(folder)
    return folder


def levels(path):
    """As (height, width, 3), from 0 to 255."""
    pixels = np.asarray(Image.open(path))
    pixels = pixels / 257 if pixels.dtype == np.uint16 else pixels.astype(float)
    return np.dstack([pixels] * 3) if pixels.ndim == 2 else pixels[..., :3]


def expected_patch(stimulus_set, trial, position, background=128, gamma=1):
    """From the set's own file and the key, by the paper's description."""
    files = pd.read_csv(stimulus_set / "stimuli.csv", index_col="id").loc[trial["id"]]
    is_original = (position == trial["oddball_position"]) == (trial["oddball"] == "original")
    top = trial[f"top_{position}"]
    left = trial[f"left_{position}"]
    side = trial["patch_px"]
    crop = levels(stimulus_set / files["original" if is_original else "image"])[top : top + side, left : left + side]
    radius = np.hypot(*np.mgrid[:side, :side] - (side - 1) / 2)
    contrast = np.sin(np.pi / 2 * ((side / 2 - radius) / 6).clip(0, 1))[..., None] ** 2
    return (contrast * crop**gamma + (1 - contrast) * background**gamma) ** (1 / gamma)


class Match(NamedTuple):
    center: tuple[float, float]  # x and y
    differences: np.ndarray


def locate(picture, screen):
    """Finds where a screenshot is most like a picture."""
    from skimage.feature import match_template

    likeness = match_template(screen[..., 0], picture[..., 0])
    top, left = np.unravel_index(likeness.argmax(), likeness.shape)
    height, width, _ = picture.shape
    differences = np.abs(screen[top : top + height, left : left + width] - picture)
    return Match((left + width / 2, top + height / 2), differences)


def assert_triangle(screen, stimulus_set, trial, pixels_per_cm, **look):
    """Each patch is on the screen pixel for pixel, in its place, and 3 degrees from the center at 60 cm."""
    for position, angle in enumerate([150, 30, 270], 1):
        (x, y), differences = locate(expected_patch(stimulus_set, trial, position, **look), screen)
        assert differences.max() < 0.51
        offset = complex(x - screen.shape[1] / 2, screen.shape[0] / 2 - y)
        gap = 60 * pixels_per_cm * np.tan(np.radians(3))
        assert abs(offset - (gap + trial["patch_px"] / 2) * np.exp(1j * np.radians(angle))) < 2


def assert_at_fixation(screen, picture, fixation_x):
    """The picture is on the screen pixel for pixel, but for a spot on its fixation point."""
    differences = locate(picture, screen).differences
    rows, columns = np.nonzero(differences.max(axis=2))
    height, width, _ = picture.shape
    assert 10 < np.ptp(rows) < 30
    assert 10 < np.ptp(columns) < 30
    assert abs((rows.min() + rows.max() + 1) / 2 - height / 2) <= 1
    assert abs((columns.min() + columns.max() + 1) / 2 - fixation_x * width) <= 1


def assert_papers_degrees(screen, pixels_per_cm):
    """The patches are 3.1 degrees wide, and the lowest begins 3 degrees under the center, at 60 cm."""
    areas, _ = ndimage.label(ndimage.binary_closing(np.abs(screen[..., 0] - 128) > 1, iterations=4))
    boxes = [box for box in ndimage.find_objects(areas) if box[0].stop - box[0].start > 50]
    assert len(boxes) == 3
    assert np.ptp([side.stop - side.start for box in boxes for side in box]) <= 3
    edges = np.array([boxes[-1][0].start, boxes[-1][0].stop]) - screen.shape[0] / 2
    assert np.allclose(np.degrees(np.arctan(edges / pixels_per_cm / 60)), [3, 6.1], atol=0.07)
