"""A set that is corrected for a monitor, balanced, and that a colleague can check and remake."""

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
from factory.store.schema import JOURNAL
from harness.studies import TINY, rows, save, texture, write_manifest
from tests.support import DATA, problems

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("sets")]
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


def images_of(picked):
    names = dict.fromkeys(row[name] for row in picked.rows for name in ("image", "original"))
    return [np.asarray(Image.open(picked.folder / name), float) for name in names]


def test_the_catalog_has_luminance_and_contrast(made):
    row = rows(made)[0]
    stored = np.asarray(Image.open(made.parent / "out" / row["image"])) / 65535
    assert (row["mean_luminance"], row["rms_contrast"]) == pytest.approx((stored.mean(), stored.std()), abs=1e-6)


def test_gamma_corrects_the_set_and_the_trials_fade_in_light(made, tmp_path):
    linear, corrected = (factory.pick(made, tmp_path / str(gamma), bits=16, gamma=gamma) for gamma in (None, 2.2))
    assert np.abs(65535 * (images_of(corrected)[0] / 65535) ** 2.2 - images_of(linear)[0]).max() < 2
    assert "monitor gamma of 2.2" in (corrected.folder / "methods.md").read_text("utf-8")
    patches = []
    for picked in linear, corrected:
        trial = factory.oddity_trials(picked.folder, picked.folder / "trials", 1, observers=1)[0]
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


@pytest.mark.parametrize("task", [factory.oddity_trials, factory.naming_trials])
@pytest.mark.parametrize(
    ("harm", "cause"),
    [
        (lambda folder, row: (folder / row["image"]).write_bytes(b""), "has changed"),
        (lambda folder, row: shutil.copy(folder / row["original"], folder / row["image"]), "has changed"),
        (lambda folder, row: (folder / "stimulus-factory.json").unlink(), "stimulus-factory.json is missing"),
        (lambda folder, row: (folder / "SHA256SUMS").unlink(), "SHA256SUMS is missing"),
    ],
)
def test_no_trials_are_made_of_a_damaged_set(made, tmp_path, task, harm, cause):
    picked = factory.pick(made, tmp_path / "set", gamma=2.2)
    harm(picked.folder, picked.rows[0])
    assert cause in problems(task, picked.folder, tmp_path / "trials")
    assert not (tmp_path / "trials").exists()


def test_a_set_without_checksums_gives_trials_only_while_its_images_are_whole(made, tmp_path):
    picked = factory.pick(made, tmp_path / "set")
    (picked.folder / "SHA256SUMS").unlink()
    (picked.folder / "stimulus-factory.json").write_text(json.dumps({"kind": "set"}))  # as release 0.1.0 wrote it
    assert factory.naming_trials(picked.folder, tmp_path / "whole")
    image = picked.folder / picked.rows[0]["image"]
    image.write_bytes(image.read_bytes()[:-100])
    assert "not a whole PNG file" in problems(factory.naming_trials, picked.folder, tmp_path / "cut")


@pytest.mark.parametrize("options", [{"gamma": 1}, {"gamma": 2.2}, {"gamma": 1, "size": 128}])
def test_the_statistics_of_a_set_are_those_of_its_files(made, tmp_path, options):
    picked = factory.pick(made, tmp_path / "set", equate="luminance", mean=150, bits=16, **options)
    assert factory.statistics(picked.folder, tmp_path / "set.parquet", where="seed = 0") == 10
    for row in pd.read_parquet(tmp_path / "set.parquet").itertuples():
        light = (np.asarray(Image.open(picked.folder / row.image)) / 65535) ** options["gamma"]
        if "size" in options:  # the model sees it at its own scale
            light = light.reshape(64, 2, 64, 2).mean((1, 3))
        assert row.stat_pixel_moments[0] == pytest.approx(light.mean(), rel=0.001)
        assert row.stat_pixel_moments[:2] == pytest.approx(
            [light.mean(), light.var()], rel=0.1 if "size" in options else 0.001
        )


def test_by_default_the_best_texform_is_the_least_like_its_object(tmp_path):
    save(tmp_path / "photos/thing.png", np.pad(texture(1) // 2, 20, constant_values=255))
    texform = {"model": "fast-fs-texform", "size": 192, "scales": 2, "neighborhood": 3, "iterations": 3}
    manifest = write_manifest(tmp_path, 0, models=[texform, TINY], seeds=4)
    factory.run(manifest, workers=1)
    catalog = pd.DataFrame(rows(manifest)).set_index("id")
    least_alike = catalog.query("model != 'ps'")["ms_ssim"].idxmin()
    closest_match = catalog.query("model == 'ps'")["loss_after_matching"].idxmin()
    assert {row["id"] for row in factory.pick(manifest, tmp_path / "set", best=1).rows} == {least_alike, closest_match}
