"""A colleague can check a set and make it again, and a damaged set is refused."""

import json
import shutil
import subprocess

import pandas as pd
import pytest

import factory
from factory.store.schema import JOURNAL
from harness.studies import TINY, rows, save, texture, write_manifest
from tests.support import DATA, problems

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("sets")]


def test_a_colleague_checks_a_set_and_makes_it_again(tmp_path, cli):
    study = tmp_path / "study"
    shutil.copy(DATA / "lab.py", save(study / "second.png", texture(7)).parent)
    models = [
        TINY | {"mix_with": "second.png", "color": True},
        {"model": "custom", "code": "lab.py:build", "size": 32, "iterations": 3},
        {"model": "fs-texform", "size": 192, "scales": 2, "neighborhood": 3, "iterations": 3, "object_mean": "keep"},
        {"model": "phase-scrambled", "prepare": "none"},
    ]
    manifest = write_manifest(study, 1, models=models, seeds=[3, 8])
    factory.run(manifest, workers=1)
    assert "needs the manifest" in problems(factory.pick, study / "out", tmp_path / "set", with_sources=True)
    picked = factory.pick(manifest, tmp_path / "set", "seed = 8", equate="luminance", with_sources=True)
    shutil.rmtree(study)
    folder = picked.folder.rename(tmp_path / "elsewhere")

    assert factory.run(folder / "manifest.yaml", workers=1).made == 4
    assert "4 of the 4 masters, byte for byte" in cli("verify", folder)
    assert {row["variant"] for row in rows(folder / "remade")} == {row["variant"] for row in picked.rows}
    meanings = pd.read_csv(folder / "columns.csv", index_col="column")["meaning"]
    assert list(meanings.index) == list(picked.rows[0])
    assert not meanings.str.contains("later release").any()
    assert set(JOURNAL.columns) - set(meanings.index) == {"loss_curve", "loss_curve_iterations"}
    if shutil.which("sha256sum"):
        subprocess.run(["sha256sum", "--check", "--quiet", "SHA256SUMS"], cwd=folder, check=True)
    assert picked.rows[0]["id"] in factory.report(folder, tmp_path / "report").read_text("utf-8")

    (folder / picked.rows[0]["image"]).write_bytes(b"x")
    (folder / picked.rows[0]["source_file"]).unlink()
    assert [fault.split()[-1] for fault in factory.verify(folder).faults] == ["missing", "changed"]
    assert "frozen" in problems(factory.verify, folder, repair=True)


def test_a_set_of_an_earlier_release_is_checked_as_far_as_it_can_be(five_textures, tmp_path):
    folder = factory.pick(five_textures, tmp_path / "set").folder
    (folder / "SHA256SUMS").unlink()
    assert not factory.verify(folder).is_whole
    (folder / "stimulus-factory.json").write_text(json.dumps({"kind": "set"}))
    found = factory.verify(folder)
    assert found.is_whole
    assert "no checksums" in found.remarks[0]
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
def test_no_trials_are_made_of_a_damaged_set(five_textures, tmp_path, task, harm, cause):
    picked = factory.pick(five_textures, tmp_path / "set", gamma=2.2)
    harm(picked.folder, picked.rows[0])
    assert cause in problems(task, picked.folder, tmp_path / "trials")
    assert not (tmp_path / "trials").exists()


def test_a_set_without_checksums_gives_trials_only_while_its_images_are_whole(five_textures, tmp_path):
    picked = factory.pick(five_textures, tmp_path / "set")
    (picked.folder / "SHA256SUMS").unlink()
    (picked.folder / "stimulus-factory.json").write_text(json.dumps({"kind": "set"}))  # as release 0.1.0 wrote it
    assert factory.naming_trials(picked.folder, tmp_path / "whole")
    image = picked.folder / picked.rows[0]["image"]
    image.write_bytes(image.read_bytes()[:-100])
    assert "not a whole PNG file" in problems(factory.naming_trials, picked.folder, tmp_path / "cut")
