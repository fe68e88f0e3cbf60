"""What `methods.md` says is true of the set's files."""

import re

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy import stats

import factory
from harness.studies import TINY, rows, save, texture, write_manifest
from tests.support import light_of_file

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("methods")]
TEXFORM = {"model": "fs-texform", "size": 192, "scales": 2, "neighborhood": 3, "iterations": 3}


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    folder = tmp_path_factory.mktemp("methods")
    skewed = (texture(0) / 255) ** 3 * 200
    save(folder / "photos/a `b` c.png", np.pad(skewed.astype(np.uint8), 20, constant_values=255))
    models = [
        TINY | {"name": "continuum", "naturalness": [0, 0.5, 1], "iterations": 12},
        TINY | {"name": "morph", "mix_with": "sample:brick"},
        TINY | {"name": "long", "iterations": 3000, "size": 16},
        TEXFORM,
    ]
    manifest = write_manifest(folder, 0, models=models, seeds=2)
    assert factory.run(manifest, workers=1).complete
    return manifest


def picked_text(manifest, folder, *arguments, **options):
    picked = factory.pick(manifest, folder / "set", *arguments, **options)
    return picked, (picked.folder / "methods.md").read_text("utf-8")


def test_the_size_is_that_of_the_files(manifest, tmp_path):
    picked, text = picked_text(manifest, tmp_path, "model = 'fs-texform'")
    (size,) = {Image.open(path).size for path in picked.folder.glob("*/*.png")}
    assert size != (192, 192)
    assert f"PNG files of {size[1]} × {size[0]} px" in text
    assert "antialiasing" in text


def test_the_iterations_are_those_that_were_run(manifest, tmp_path):
    picked, text = picked_text(manifest, tmp_path, "variant = 'long'", best=1)
    run = picked.rows[0]["iterations"]
    assert run < 3000
    assert f"ran for {run:,} iterations" in text
    assert "before its limit of 3,000" in text


def test_noise_is_not_said_to_have_the_originals_histogram(manifest, tmp_path):
    picked, text = picked_text(manifest, tmp_path, "variant = 'continuum_naturalness=0'")
    noise, original = (np.asarray(Image.open(picked.folder / picked.rows[0][name])) for name in ("image", "original"))
    assert stats.ks_2samp(noise.ravel(), original.ravel()).statistic > 0.1
    assert "histogram of its original" not in text


def test_no_sentence_is_said_twice_and_the_levels_are_listed_once(manifest, tmp_path):
    _, text = picked_text(manifest, tmp_path, "variant LIKE 'continuum%'")
    sentences = re.split(r"(?<=[a-z)]\.) (?=[A-Z])|\n+", text.partition("## References")[0])
    assert len(sentences) == len(set(sentences))
    assert "a naturalness of 0, 0.5 or 1." in text


def test_every_citation_has_its_reference_and_every_reference_is_cited(manifest, tmp_path):
    _, text = picked_text(manifest, tmp_path, equate="luminance")
    body, _, references = text.partition("## References")
    cited = set(re.findall(r"([A-Z]\w+)(?: et al\.| (?:&|and) \w+)(?:,| \()\s?(\d{4})", body))
    listed = set(re.findall(r"(?m)^(\w+), .*?\((\d{4})\)", references))
    assert cited == listed
    assert {("Freeman", "2013"), ("Briand", "2021"), ("Willenbockel", "2010")} < cited


def test_the_equating_is_told_as_the_files_have_it(manifest, tmp_path):
    picked, text = picked_text(manifest, tmp_path, equate="luminance", mean=120, sd=8, aperture=True, size=80)
    files = list(picked.folder.glob("*/*.png"))
    told = re.search(r"mean luminance is ([\d.]+)(?: to ([\d.]+))? and", text)
    means = [light_of_file(path).mean() for path in files]
    assert (float(told[1]), float(told[2] or told[1])) == pytest.approx((min(means), max(means)), abs=0.0001)
    assert {np.asarray(Image.open(path))[0, 0] for path in files} == {120}
    assert "gray level 120 of 255" in text


@pytest.mark.parametrize(
    ("where", "words"),
    [
        ("seed >= 1 AND model IN ('ps', 'gram')", "whose seed was at least 1 and whose model was `ps` or `gram`"),
        (
            "seed = 0 AND source = 'photos/a `b` c.png'",
            "whose seed was 0 and whose source was `` photos/a `b` c",
        ),
        ("seed = 0 OR seed BETWEEN 3 AND 4", "that met a criterion"),
    ],
)
def test_a_selection_is_told_in_words_and_with_its_counts(manifest, tmp_path, where, words):
    _, text = picked_text(manifest, tmp_path, where)
    kept = len(rows(manifest, f"FROM stimuli WHERE {where}"))
    assert f"Of the {len(rows(manifest))} stimuli that were made, we kept the {kept} {words}" in text
    assert where not in text


def test_stimuli_that_were_chosen_on_their_answers_are_not_praised_for_them(manifest, tmp_path):
    named, unnamed = (row["id"] for row in rows(manifest) if row["model"] == "fs-texform")
    answers = pd.DataFrame({"id": [named, unnamed] * 2, "participant": list("aabb"), "recognized": [1, 0, 0, 0]})
    answers.to_csv(tmp_path / "answers.csv", index=False)
    factory.screen(manifest, responses=tmp_path / "answers.csv")
    _, text = picked_text(manifest, tmp_path, "recognized_fraction = 0")
    assert "2 observers gave 4 answers to 2 of the stimuli" in text
    assert "25.0 %" in text
    assert " 0.0 %" not in text


def test_lowered_contrast_is_told_only_where_it_happened(tmp_path):
    save(tmp_path / "photos/faint.png", texture(0) // 2 + 60)
    save(tmp_path / "photos/harsh.png", (255 * (texture(1) > 128)).astype(np.uint8))
    manifest = write_manifest(tmp_path, 0, models=[{"model": "phase-scrambled", "size": 48}], seeds=1)
    factory.run(manifest, workers=1)
    assert "the contrast of 1 original was lowered" in picked_text(manifest, tmp_path / "both")[1]
    assert "lowered" not in picked_text(manifest, tmp_path / "faint", "source LIKE '%faint%'")[1]
