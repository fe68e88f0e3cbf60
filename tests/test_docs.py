"""The manual's commands run, and its lists are complete."""

import re
import shlex
import shutil
import subprocess
import sys

import pandas as pd
import pytest

import factory
from factory.store.schema import JOURNAL
from factory.synthesis.registry import MODELS
from harness.studies import ROOT, assert_sound, save, texture, write_manifest


def page(name):
    return (ROOT / "docs" / name).read_text("utf-8")


def blocks(name, language):
    return re.findall(rf"```{language}\n(.*?)```", page(name), re.DOTALL)


def commands(name):
    return [shlex.split(line)[1:] for block in blocks(name, "sh") for line in block.splitlines()]


def test_the_tutorial_leads_from_pictures_to_trial_lists(tmp_path, cli):
    for index in range(3):
        save(tmp_path / f"photos/{index}.jpg", texture(index, (260, 300)))
    (tmp_path / "study.yaml").write_text(
        blocks("experiments.md", "yaml")[0].replace("iterations: 100", "iterations: 5")
    )
    for command in commands("experiments.md"):
        if "answers.csv" in command:
            shown = pd.read_csv(tmp_path / "naming/lists/list001.csv")
            shown.assign(participant="a", recognized=[1, 0, 0]).to_csv(tmp_path / "answers.csv")
        cli(*command)
    trials = pd.read_csv(tmp_path / "oddity/trials.csv")
    assert len(trials) == 15 and all((tmp_path / "oddity" / name).is_file() for name in trials["image_3"])
    assert set(pd.read_csv(tmp_path / "texforms/stimuli.csv")["id"]) == set(shown["id"][1:])


def test_the_catalogs_examples(tmp_path, cli):
    write_manifest(tmp_path)
    subprocess.run([sys.executable, "-c", *blocks("catalog.md", "python")], cwd=tmp_path, check=True)
    assert_sound(tmp_path / "out", 4)
    assert all(cli(*command) for command in commands("catalog.md"))
    assert "4 done, 0 left" in cli("plan", "manifest.yaml")


def test_a_plenoptic_model_and_a_timm_layer_through_ray(tmp_path, cli):
    for name, code in zip(("gain.py", "resnet.py"), blocks("custom.md", "python"), strict=True):
        assert len(code.splitlines()) < 10
        (tmp_path / name).write_text(code)
    (tmp_path / "own.yaml").write_text(
        blocks("custom.md", "yaml")[0].replace("128, iterations: 200", "64, iterations: 20")
    )
    cli("run", "own.yaml", "--workers", "2")
    catalog = assert_sound(tmp_path / "out", 3)
    assert set(catalog["variant"]) == {"gain_kernel_size=7", "gain_kernel_size=15", "resnet"}
    assert (catalog["loss_after_matching"] < catalog["loss_initial"] / 2).all()


def test_a_new_model_is_its_folder_and_one_line(tmp_path):
    package = shutil.copytree(ROOT / "factory", tmp_path / "factory", ignore=shutil.ignore_patterns("__pycache__"))
    folder, registry = package / "synthesis/models/spectrum", package / "synthesis/registry.py"
    folder.mkdir()
    for name, code in zip(("__init__", "setting", "model"), ["", *blocks("architecture.md", "python")], strict=True):
        (folder / f"{name}.py").write_text(code)
    registry.write_text(registry.read_text().replace('    "gram",\n', '    "gram",\n    "spectrum",\n'))
    write_manifest(tmp_path, models=[{"model": "spectrum", "size": 32, "iterations": 9}])
    script = "import factory as f; f.run('manifest.yaml'); f.pick('out', 'set'); f.statistics('out', 's.parquet')"
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert_sound(tmp_path / "out", 4)
    assert "matched by descent" in (tmp_path / "set/methods.md").read_text()
    assert "stat_amplitudes" in pd.read_parquet(tmp_path / "s.parquet")


def test_every_function_is_listed_and_documented():
    assert {"run", "synthesize", "statistics"} < set(dir(factory))
    assert [name for name in factory.__all__ if not re.search(rf"[`.]{name}[`(]", page("catalog.md"))] == []


def test_init_writes_a_valid_manifest_and_overwrites_nothing(cli):
    cli("init")
    assert "0 done, 4 left" in cli("plan", "manifest.yaml")
    assert "exists" in cli("init", status=2)
    assert "fixation_x" in cli("models")


@pytest.mark.parametrize("model", MODELS.values())
def test_every_parameter_and_departure_is_documented(model):
    text = " ".join((page("models.md") + page("custom.md")).split())
    assert [
        item for item in (*(f"`{name}`" for name in model.parameters()), *model.departures) if item not in text
    ] == []


def test_every_column_is_documented():
    assert [
        name for name in JOURNAL.columns if f"`{name}`" not in page("catalog.md") and not name.startswith("self_")
    ] == []
