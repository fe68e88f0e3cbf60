"""The manual's commands run, and its lists are complete."""

import re
import shlex
import subprocess
import sys

import pandas as pd
import pytest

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


def test_init_writes_a_valid_manifest_and_overwrites_nothing(cli):
    cli("init")
    assert "0 done, 4 left" in cli("plan", "manifest.yaml")
    assert "exists" in cli("init", status=2)
    assert "fixation_x" in cli("models")


@pytest.mark.parametrize("model", MODELS.values())
def test_every_parameter_and_departure_is_documented(model):
    text = " ".join(page("models.md").split())
    assert [
        item for item in (*(f"`{name}`" for name in model.parameters()), *model.departures) if item not in text
    ] == []


def test_every_column_is_documented():
    assert [
        name for name in JOURNAL.columns if f"`{name}`" not in page("catalog.md") and not name.startswith("self_")
    ] == []
