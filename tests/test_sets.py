"""A set that is equated, corrected for a monitor, balanced, and that a colleague can check and remake."""

import json
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy import ndimage

import factory
from factory.sets.display import read_display
from factory.sets.equating import Equalizer, luminance, profile
from factory.store.schema import JOURNAL
from harness.studies import TINY, rows, save, texture, write_manifest
from tests.support import DATA, problems

pytestmark = pytest.mark.xdist_group("sets")
LABELS = {"Animacy": ["animate"] * 3 + ["=inanimate"] * 2, "Size": ["big", "small", "small", "big", "small"]}


def picture(index):
    """Each has its own mean, contrast, skew and spectrum."""
    field = ndimage.gaussian_filter(np.random.default_rng(index).normal(size=(64, 64)), 0.6 + 0.4 * index)
    field = np.exp(0.1 * (1 + index) * field / field.std())
    return (70 + 20 * index + (8 + 3 * index) * (field - field.mean()) / field.std()).clip(0, 255).astype(np.uint8)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sets")
    paths = [save(folder / f"photos/é{index}.png", picture(index)).relative_to(folder) for index in range(5)]
    pd.DataFrame({"path": paths} | LABELS).to_csv(folder / "t.csv", index=False)
    factory.run(write_manifest(folder, 0, images=["t.csv"], models=[TINY | {"size": 64}]), workers=1)
    return folder / "manifest.yaml"


def images_of(picked, under=""):
    names = dict.fromkeys(row[name] for row in picked.rows for name in ("image", "original"))
    return [np.asarray(Image.open(picked.folder / under / name), float) for name in names]


def test_the_catalog_has_luminance_and_contrast(made):
    row = rows(made)[0]
    stored = np.asarray(Image.open(made.parent / "out" / row["image"])) / 65535
    assert (row["mean_luminance"], row["rms_contrast"]) == pytest.approx((stored.mean(), stored.std()), abs=1e-6)


def test_equal_luminance_with_its_proof(made, tmp_path, cli):
    picked = factory.pick(made, tmp_path / "set", equate="luminance")
    means, sds = np.transpose([(image.mean(), image.std()) for image in images_of(picked)])
    assert np.ptp(means) < 0.5 and np.ptp(sds) < 0.5
    assert means.mean() == pytest.approx(np.mean([picture(index).mean() for index in range(5)]), abs=0.1)
    proof = {row["group"]: row for row in picked.proof}
    assert (proof["all"]["least_mean"], proof["all"]["most_sd"]) == pytest.approx((means.min(), sds.max()), abs=0.006)
    assert proof["animacy: =inanimate"]["images"] == 6 and 255 * picked.rows[0]["mean_luminance"] == pytest.approx(
        means[0]
    )
    assert "Willenbockel et al., 2010" in (picked.folder / "methods.md").read_text("utf-8")
    assert "size: small" in cli("pick", made, "--to", "again", "--equate", "luminance", "--gamma", "2,2")


def ring_amplitudes(image):
    cycles = np.hypot(*np.meshgrid(*[np.fft.fftfreq(64, 1 / 64)] * 2))
    return ndimage.mean(np.abs(np.fft.fft2(image)), cycles.astype(int) // 4, range(1, 8))


def test_equal_histograms_and_spectra(made, tmp_path):
    plain, histogram, spectrum = (
        images_of(factory.pick(made, tmp_path / str(kind), equate=kind)) for kind in (None, "histogram", "spectrum")
    )

    def at_or_below(pixels):
        return np.bincount(np.ravel(pixels).astype(int), minlength=256).cumsum()

    average = at_or_below(plain) / len(plain)
    assert all(np.abs(at_or_below(image) - average).max() < 1 for image in histogram + spectrum)
    before, after = (np.ptp(np.log([ring_amplitudes(image) for image in some]), axis=0) for some in (plain, spectrum))
    assert before.max() > 1 and after.max() < 0.07  # the turns settle at 0.066, as the histogram has the last word


def equated(kind, images, is_object=False):
    equalizer = Equalizer.averaging(kind, (profile(image, is_object, kind) for image in images))
    return equalizer, [equalizer(image, is_object) for image in images]


@pytest.mark.parametrize("seed", range(8))
def test_equating_clips_nothing_whatever_the_sizes_and_colors(seed):
    random = np.random.default_rng(seed)
    images = [
        random.random((random.choice([1, 3]), *random.integers(20, 70, 2))) ** random.uniform(0.3, 9) for _ in range(4)
    ]
    for kind in "luminance", "histogram", "spectrum":
        equalizer, results = equated(kind, images)
        assert all(image.min() > -1e-9 and image.max() < 1 + 1e-9 for image, _ in results)
        assert (
            np.ptp([(luminance(image).mean(), luminance(image).std()) for image, _ in results], axis=0).max()
            < 0.5 / 255
        )
    equalizer, results = equated("luminance", images)
    for image, (result, _) in zip(images, results, strict=True):
        assert np.corrcoef(luminance(image).ravel(), luminance(result).ravel())[0, 1] > 1 - 1e-9


@pytest.mark.parametrize("kind", ["luminance", "histogram", "spectrum"])
def test_an_objects_background_stays_and_its_outline_gets_no_rim(kind):
    radius, gray = np.hypot(*np.mgrid[-60:60, -60:60]), 130 / 255
    shapes = (30 - radius).clip(0, 1), (45 - radius).clip(0, 1), np.exp(-((radius / 25) ** 4))
    fills = [(level + (texture(index, (120, 120)) - 128.0) / 8) / 255 for index, level in enumerate((30, 90, 70))]
    images = [(gray + shape * (fill - gray))[None] for shape, fill in zip(shapes, fills, strict=True)]
    _, results = equated(kind, images, is_object=True)
    inside = [image[0][region.inside] for image, region in results]
    assert 255 * np.ptp([(one.mean(), one.std()) for one in inside], axis=0).max() < (0.5 if kind == "luminance" else 3)
    assert all(np.abs(image[0] - gray)[radius > 50].max() < 1e-5 for image, _ in results)
    if kind == "luminance":  # all are darker than the background, so a lighter pixel would be a rim
        assert all(image.max() < gray + 2 / 255 for image, _ in results[:2])


def test_gamma_corrects_the_set_and_the_trials_fade_in_light(made, tmp_path):
    linear, corrected = (factory.pick(made, tmp_path / str(gamma), bits=16, gamma=gamma) for gamma in (None, 2.2))
    assert np.abs(65535 * (images_of(corrected)[0] / 65535) ** 2.2 - images_of(linear)[0]).max() < 2
    assert "monitor gamma of 2.2" in (corrected.folder / "methods.md").read_text("utf-8")
    patches = []
    for picked in linear, corrected:
        trial = factory.oddity_trials(picked.folder, picked.folder / "trials", 1)[0]
        patches.append(np.asarray(Image.open(picked.folder / "trials" / trial["image_1"])) / 65535)
    assert 255 * patches[1][0, 0] == pytest.approx(186) and np.abs(patches[1] ** 2.2 - patches[0]).max() < 1 / 255


def test_a_measured_table_is_inverted(tmp_path):
    def light(level):
        return 0.4 + 200 * (0.8 * level**2.4 + 0.2 * level**1.3)

    lines = [f"{level};{light(level / 255):.3f}".replace(".", ",") for level in (*range(255, -1, -17), 0)]
    (table := tmp_path / "lab.csv").write_text("Monitor 2\nGray level;Luminance (cd/m2)\n" + "\n".join(lines))
    wanted = np.linspace(0, 1, 101)
    assert np.abs((light(read_display(table).levels_for(wanted)) - 0.4) / 200 - wanted).max() < 0.001
    for text, cause in [
        ("level,luminance\n0,1\n255,9", "at least 5 levels"),
        ("level,luminance\n0,1\n50,3\n99,2\n200,7\n255,9", "does not rise at level 99"),
        ("level,luminance\n0,1\n50,dark", "line 3"),
        ("level,red\n0,1", "one column `luminance`"),
    ]:
        table.write_text(text)
        assert cause in problems(read_display, table)
    assert "not its inverse" in problems(read_display, 0.45) and "No such file" in problems(read_display, "gone.csv")


def test_two_labels_are_balanced_in_every_combination(made, tmp_path):
    picked = factory.pick(made, tmp_path / "set", balance="animacy, label_size")
    assert len(picked.balanced) == 4 and set(picked.balanced.values()) == {2}
    assert "2 `animate with big`" in (picked.folder / "methods.md").read_text("utf-8")
    refusal = problems(factory.pick, made, tmp_path / "no", "source NOT LIKE '%0.png'", balance=["animacy", "size"])
    assert "'animate' with 'big': 0" in refusal


def test_a_choice_keeps_only_the_kept_or_else_all_but_the_dropped(made, tmp_path):
    first, second, third = (row["id"] for row in rows(made)[:3])

    def chosen(text, to):
        (tmp_path / "choice.csv").write_text(text)
        return [row["id"] for row in factory.pick(made, tmp_path / to, choice=tmp_path / "choice.csv").rows]

    assert chosen(f"id,choice\n{first},keep\n{second},drop\n{third},\n", "a") == [first]
    assert chosen(f"ID;Choice\n{first};Drop\n{'0' * 32};drop\n", "b") == [row["id"] for row in rows(made)[1:]]
    for text, cause in [
        (f"id,choice\n{'0' * 32},drop", "is this the right target"),
        (f"id,choice\n{first},drop\n1.2E+31,drop", "line 3: '1.2E+31' is no stimulus's id"),
        (f"id,choice\n{first},maybe", "write keep or drop"),
        (f"id,choice\n{first},keep\n{first},drop", "the opposite"),
        (f"id,choice,image_sha256\n{first},keep,abc", "remade since"),
    ]:
        assert cause in problems(chosen, text, "c")


def test_a_colleague_checks_a_set_and_makes_it_again(tmp_path, cli):
    study = tmp_path / "study"
    shutil.copy(DATA / "lab.py", save(study / "second.png", texture(7)).parent)
    models = [
        TINY | {"mix_with": "second.png", "color": True},
        {"model": "custom", "code": "lab.py:build", "size": 32, "iterations": 3},
        {"model": "fs-texform", "size": 192, "scales": 2, "neighborhood": 3, "iterations": 3, "object_mean": "keep"},
        {"model": "phase-scrambled", "prepare": "none"},
    ]
    factory.run(manifest := write_manifest(study, 1, models=models, seeds=[3, 8]), workers=1)
    assert "needs the manifest" in problems(factory.pick, study / "out", tmp_path / "set", with_sources=True)
    picked = factory.pick(manifest, tmp_path / "set", "seed = 8", equate="luminance", with_sources=True)
    shutil.rmtree(study)
    folder = picked.folder.rename(tmp_path / "elsewhere")

    assert factory.run(folder / "manifest.yaml", workers=1).made == 4
    assert "4 of the 4 masters, byte for byte" in cli("verify", folder)
    assert {row["variant"] for row in rows(folder / "remade")} == {row["variant"] for row in picked.rows}
    meanings = pd.read_csv(folder / "columns.csv", index_col="column")["meaning"]
    assert list(meanings.index) == list(picked.rows[0]) and not meanings.str.contains("later release").any()
    assert set(JOURNAL.columns) - set(meanings.index) == {"loss_curve", "loss_curve_iterations"}
    if shutil.which("sha256sum"):
        subprocess.run(["sha256sum", "--check", "--quiet", "SHA256SUMS"], cwd=folder, check=True)
    assert picked.rows[0]["id"] in factory.report(folder, tmp_path / "report").read_text("utf-8")

    (folder / picked.rows[0]["image"]).write_bytes(b"x")
    (folder / picked.rows[0]["source_file"]).unlink()
    assert [fault.split()[-1] for fault in factory.verify(folder).faults] == ["missing", "changed"]
    assert "frozen" in problems(factory.verify, folder, repair=True)


def test_a_set_of_an_earlier_release_is_checked_as_far_as_it_can_be(made, tmp_path):
    folder = factory.pick(made, tmp_path / "set").folder
    (folder / "SHA256SUMS").unlink()
    assert not factory.verify(folder).is_whole
    (folder / "stimulus-factory.json").write_text(json.dumps({"kind": "set"}))
    found = factory.verify(folder)
    assert found.is_whole and "no checksums" in found.remarks[0]
    old = shutil.copytree(DATA / "format1", tmp_path / "old")
    assert "--remake" in problems(factory.pick, old / "manifest.yaml", tmp_path / "no", with_sources=True)
