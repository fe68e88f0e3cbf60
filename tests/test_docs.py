"""The manual's commands run, and its lists are complete."""

import json
import re
import shlex
import shutil
import subprocess
import sys

import numpy as np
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


def answer(trials, folder, **answers):
    """Writes what a runner saves. test_runners.py has the runners do it."""
    experiment = json.loads((trials / "stimulus-factory.json").read_text())["experiment"]
    key = pd.read_csv(trials / "trials.csv")
    shown = key[[name for name in ("list", "trial", "id") if name in key and (name == "trial" or "list" in key)]]
    folder.mkdir()
    shown.assign(experiment=experiment, participant="a", session="s", **{k: v(key) for k, v in answers.items()}).to_csv(
        folder / "a.csv", index=False
    )


@pytest.mark.slow
def test_the_tutorial_leads_from_pictures_to_the_figure(tmp_path, cli):
    for index in range(3):
        save(tmp_path / f"photos/{index}.jpg", texture(index, (260, 300)))
    (tmp_path / "objects.csv").write_text(*blocks("tutorial.md", "csv"))
    for index, path in enumerate(pd.read_csv(tmp_path / "objects.csv")["path"]):
        save(tmp_path / path, np.pad(texture(index) // 2, 20, constant_values=255))
    for name, text in zip(("study", "objects"), blocks("tutorial.md", "yaml"), strict=True):
        defaults = "defaults: {size: 192, iterations: 5, "
        text = text.replace("defaults: {", defaults) if "defaults" in text else text + defaults + "}"
        (tmp_path / f"{name}.yaml").write_text(text)
    for command in commands("tutorial.md"):
        if command[0] == "results":
            answer(
                tmp_path / "oddity",
                tmp_path / "data",
                task=lambda key: "oddity",
                response=lambda key: key["oddball_position"],
            )
        if "--responses" in command and (tmp_path / "answers").exists():
            doubts = tmp_path / "answers/doubtful-answers.csv"
            pd.read_csv(doubts).assign(recognized=0).to_csv(doubts, index=False)
        elif "--responses" in command:
            named = lambda key: np.where(key["source"] == "objects/horse.png", "Ponies", "a blob")  # noqa: E731
            answer(tmp_path / "naming", tmp_path / "answers", task=lambda key: "naming", answer=named)
        cli(*command)
    summary = pd.read_csv(tmp_path / "results/summary.csv")
    assert list(summary["proportion_correct"]) == [1, 1] and (tmp_path / "results/accuracy.png").exists()
    kept = set(pd.read_csv(tmp_path / "texforms/stimuli.csv")["source"])
    assert len(kept) == 2 and "objects/rabbit.png" in kept


@pytest.mark.slow
def test_the_examples_of_the_catalog_and_of_python(tmp_path, cli):
    write_manifest(tmp_path)
    subprocess.run([sys.executable, "-c", *blocks("python.md", "python")], cwd=tmp_path, check=True)
    assert_sound(tmp_path / "out", 4)
    assert all(cli(*command) for command in commands("catalog.md"))
    assert "4 done, 0 left" in cli("plan", "manifest.yaml")


def test_every_link_leads_somewhere():
    for path in ROOT / "README.md", *(ROOT / "docs").glob("*.md"):
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", path.read_text("utf-8")):
            linked = path.parent / target if target else path
            assert linked.exists(), (path, target)
            headings = re.findall(r"(?m)^#+ (.*)", linked.read_text("utf-8")) if anchor else []
            assert not anchor or anchor in [
                re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings
            ], (path, anchor)


@pytest.mark.slow
def test_a_plenoptic_model_and_a_timm_layer_through_ray(tmp_path, cli):
    for name, code in zip(("resnet.py", "gain.py"), blocks("custom.md", "python"), strict=True):
        assert len(code.splitlines()) < 10
        (tmp_path / name).write_text(code)
    (tmp_path / "own.yaml").write_text(
        blocks("custom.md", "yaml")[0].replace("128, iterations: 200", "64, iterations: 20")
    )
    cli("run", "own.yaml", "--workers", "2")
    catalog = assert_sound(tmp_path / "out", 3)
    assert set(catalog["variant"]) == {"gain_kernel_size=7", "gain_kernel_size=15", "resnet"}
    assert (catalog["loss_after_matching"] < catalog["loss_initial"] / 2).all()
    assert catalog["response_correlation"].between(0.8, 1).all()
    assert "response_correlation" in cli(*commands("custom.md")[1])


@pytest.mark.slow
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
    assert [name for name in factory.__all__ if not re.search(rf"[`.]{name}[`(]", page("python.md"))] == []


def test_init_writes_a_valid_manifest_and_overwrites_nothing(cli):
    cli("init")
    assert "0 done, 4 left" in cli("plan", "manifest.yaml")
    assert "exists" in cli("init", status=2)
    assert "fixation_x" in cli("models")


@pytest.mark.parametrize("model", MODELS.values())
def test_every_parameter_and_departure_is_documented(model):
    text = " ".join((page("models.md") + page("options.md") + page("custom.md")).split())
    assert [
        item for item in (*(f"`{name}`" for name in model.parameters()), *model.departures) if item not in text
    ] == []


def test_every_column_is_documented():
    assert [
        name for name in JOURNAL.columns if f"`{name}`" not in page("catalog.md") and not name.startswith("self_")
    ] == []
