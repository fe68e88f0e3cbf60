"""The manual's examples run and do what it says, and its links lead somewhere."""

import io
import json
import re
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import yaml
from typer.testing import CliRunner

from factory.commands.app import app
from factory.errors import Problems
from factory.inputs.manifest.reading import read_manifest
from factory.inputs.study.variants import identify
from harness.studies import ROOT, assert_sound, save, texture, write_manifest
from tests.commands.manual import PAGES, blocks, commands, page, session
from tests.support import light_of_file


def write_quick_manifest(path, text):
    """Writes a manifest of the tutorial, with smaller stimuli and few iterations."""
    manifest = yaml.safe_load(text)
    manifest["defaults"] = manifest.get("defaults", {}) | {"size": 192, "iterations": 5}
    path.write_text(json.dumps(manifest))


def commands_of_tutorial():
    """Returns the commands of the part on textures, which ends with `results`, and those of the part on texforms."""
    lines = commands("tutorial.md")
    end = [line[0] for line in lines].index("results") + 1
    return lines[:end], lines[end:]


def save_answers(trial_folder, trials, folder, **answers):
    """Writes one observer's file, as a runner saves it. The tests of the runners have them do it themselves."""
    experiment = json.loads((trial_folder / "stimulus-factory.json").read_text())["experiment"]
    folder.mkdir()
    data = trials[["list", "trial", "id"]].assign(experiment=experiment, participant="a", session="s", **answers)
    data.to_csv(folder / "a.csv", index=False)


@pytest.mark.slow
def test_the_tutorial_leads_from_photographs_to_the_figure(tmp_path, cli, monkeypatch):
    for index in range(3):
        save(tmp_path / f"photos/{index}.jpg", texture(index, (260, 300)) // (index + 1))
    write_quick_manifest(tmp_path / "study.yaml", blocks("tutorial.md", "yaml")[0])
    *preparing, analyzing = commands_of_tutorial()[0]
    for command in preparing:
        cli(*command)

    catalog = assert_sound(tmp_path / "out", 3 * 2 * 3)
    assert (tmp_path / "report/index.html").exists()
    picked = pd.read_csv(tmp_path / "textures/stimuli.csv")
    best_two = catalog.sort_values("loss_after_matching").groupby(["source", "variant"]).head(2)
    assert set(picked["id"]) == set(best_two["id"])
    lights = [light_of_file(tmp_path / "textures" / image, gamma=2.2) for image in picked["image"]]
    assert np.ptp([light.mean() for light in lights]) < 0.002
    assert np.ptp([light.std() for light in lights]) < 0.002
    assert (tmp_path / "textures/methods.md").exists()
    assert (tmp_path / "textures/manifest.yaml").exists()
    assert (tmp_path / "oddity/site/index.html").exists()

    # The observer is always right for one model, and for the other only where the oddball comes first.
    trials = pd.read_csv(tmp_path / "oddity/trials.csv")
    responses = trials["oddball_position"].where(trials["variant"].str.startswith("ps"), 1)
    save_answers(tmp_path / "oddity", trials, tmp_path / "data", task="oddity", response=responses)
    cli(*analyzing)
    summary = pd.read_csv(tmp_path / "results/summary.csv", index_col="variant")
    expected = (responses == trials["oddball_position"]).groupby(trials["variant"]).mean()
    assert summary["proportion_correct"].to_dict() == pytest.approx(expected.to_dict(), abs=1e-3)
    assert (tmp_path / "results/accuracy.png").exists()

    monkeypatch.chdir(tmp_path)
    for name in "experiments.md", "online.md":
        assert_trials_print_what_is_shown(blocks(name, "console")[0])


def assert_trials_print_what_is_shown(block):
    """The manual's set is larger than the one at hand, so only the number of trials may differ."""
    shutil.rmtree("oddity")
    arguments, shown = session(block)
    printed = CliRunner().invoke(app, arguments, catch_exceptions=False).stdout
    count = re.compile(r"[\d,]+ trials")
    assert count.sub("N trials", printed).strip() == count.sub("N trials", "\n".join(shown))


@pytest.mark.slow
def test_the_tutorial_leads_from_objects_to_texforms_that_nobody_names(tmp_path, cli):
    (tmp_path / "objects.csv").write_text(*blocks("tutorial.md", "csv"))
    for index, path in enumerate(pd.read_csv(tmp_path / "objects.csv")["path"]):
        save(tmp_path / path, np.pad(texture(index) // 2, 20, constant_values=255))
    write_quick_manifest(tmp_path / "objects.yaml", blocks("tutorial.md", "yaml")[1])
    *preparing, scoring, scoring_again, picking = commands_of_tutorial()[1]
    for command in preparing:
        cli(*command)

    catalog = assert_sound(tmp_path / "out", 4 * 3)
    least_alike = catalog.sort_values("likeness").groupby("source").head(2)
    assert set(pd.read_csv(tmp_path / "candidates/stimuli.csv")["id"]) == set(least_alike["id"])

    trials = pd.read_csv(tmp_path / "naming/trials.csv")
    typed = np.where(trials["source"] == "objects/horse.png", "Ponies", "a blob")
    save_answers(tmp_path / "naming", trials, tmp_path / "answers", task="naming", answer=typed)
    cli(*scoring)
    doubts_file = tmp_path / "answers/doubtful-answers.csv"
    doubts = pd.read_csv(doubts_file)
    assert list(doubts["answer"]) == ["a blob"] * 3, "it is listed once for each of the other objects"
    doubts.assign(recognized=0).to_csv(doubts_file, index=False)
    cli(*scoring_again)
    cli(*picking)

    picked = pd.read_csv(tmp_path / "texforms/stimuli.csv")
    assert sorted(picked["label_animacy"]) == ["animate", "inanimate"]
    assert "objects/rabbit.png" in set(picked["source"])


@pytest.mark.slow
def test_the_examples_of_python_and_of_the_catalog(tmp_path, cli, monkeypatch):
    write_manifest(tmp_path)
    monkeypatch.chdir(tmp_path)
    variables = {}
    exec(*blocks("python.md", "python"), variables)
    catalog = assert_sound(tmp_path / "out", 4)
    summary = variables["summary"]
    assert (summary.made, summary.failed, summary.left, summary.complete) == (4, 0, 0, True)
    assert set(variables["rows"].to_pandas()["id"]) == set(catalog["id"])
    assert 0 <= variables["image"].min() < variables["image"].max() <= 1
    assert variables["scores"]["iterations"] == 50

    status, by_variant, copies, iterations, failures, verified = (cli(*line) for line in commands("catalog.md"))
    assert "4 made, 0 failed" in status
    variant, count, median = by_variant.splitlines()[-1].split()
    assert (variant, count) == ("tiny", "4")
    assert float(median) == pytest.approx(catalog["loss_after_matching"].median(), rel=1e-4)
    assert copies.splitlines() == ["source,variant,seed"]
    assert json.loads(iterations) == [{"variant": "tiny", "asked": "4", "iterations": 4}] * 4
    headings, _rule = failures.splitlines()
    assert headings.split() == ["source", "variant", "seed", "error", "attempts"]
    assert "Checked 4 stimuli: 0 damaged or missing; 0 other faults" in verified
    assert "4 done, 0 left" in cli("plan", "manifest.yaml")


def test_the_example_of_a_manifest_means_what_its_page_says(tmp_path):
    path = tmp_path / "manifest.yaml"
    path.write_text(blocks("manifest.md", "yaml")[0])
    problems = Problems()
    manifest = read_manifest(path, problems)
    problems.raise_any()
    assert list(manifest.seeds) == [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
    assert [identify(entry, tmp_path, lambda name: "any hash").name for entry in manifest.entries] == [
        "conv5_network=vgg16",
        "powerspec_iterations=500_network=vgg16",
        "fast-fs-texform_scale=0.3",
        "fast-fs-texform",
        "fast-fs-texform_scale=0.7",
        "ps-coarse",
    ]
    assert "`fast-fs-texform_scale=0.3`" in page("manifest.md")


def test_plan_reports_the_problems_that_its_page_shows(tmp_path, cli):
    (tmp_path / "study.yaml").write_text(blocks("manifest.md", "yaml")[1])
    arguments, shown = session(*blocks("manifest.md", "console"))
    assert cli(*arguments, status=2).splitlines() == shown


@pytest.mark.slow
def test_a_plenoptic_model_and_a_timm_layer_through_ray(tmp_path, cli):
    for name, code in zip(("resnet.py", "gain.py"), blocks("custom.md", "python"), strict=True):
        assert len(code.splitlines()) < 10
        (tmp_path / name).write_text(code)
    manifest = blocks("custom.md", "yaml")[0]
    (tmp_path / "own.yaml").write_text(manifest.replace("128, iterations: 200", "64, iterations: 20"))
    running, querying = commands("custom.md")
    cli(*running, "--workers", "2")
    catalog = assert_sound(tmp_path / "out", 3)
    assert set(catalog["variant"]) == {"gain_kernel_size=7", "gain_kernel_size=15", "resnet"}
    assert (catalog["loss_after_matching"] < catalog["loss_initial"] / 2).all()
    assert catalog["response_correlation"].between(0.8, 1).all()
    printed = pd.read_csv(io.StringIO(cli(*querying)), sep=r"\s+", skiprows=[1], index_col="variant")
    stored = catalog.set_index("variant")["response_correlation"]
    assert printed["response_correlation"].to_dict() == pytest.approx(stored.to_dict(), abs=1e-4)


@pytest.mark.slow
def test_a_new_model_is_its_folder_and_one_line(tmp_path):
    package = shutil.copytree(ROOT / "factory", tmp_path / "factory", ignore=shutil.ignore_patterns("__pycache__"))
    folder = package / "synthesis/models/spectrum"
    folder.mkdir()
    setting, model = blocks("architecture.md", "python")
    (folder / "__init__.py").touch()
    (folder / "setting.py").write_text(setting)
    (folder / "model.py").write_text(model)
    registry = package / "synthesis/registry.py"
    registry.write_text(registry.read_text().replace('    "gram",\n', '    "gram",\n    "spectrum",\n'))

    write_manifest(tmp_path, models=[{"model": "spectrum", "size": 32, "iterations": 9}])
    script = "import factory as f; f.run('manifest.yaml'); f.pick('out', 'set'); f.statistics('out', 's.parquet')"
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    catalog = assert_sound(tmp_path / "out", 4)
    assert (catalog["loss_after_matching"] < catalog["loss_initial"] / 2).all()
    assert "matched by descent" in (tmp_path / "set/methods.md").read_text()
    assert "stat_amplitudes" in pd.read_parquet(tmp_path / "s.parquet")


def test_init_writes_a_valid_manifest_and_overwrites_nothing(tmp_path, cli):
    cli("init")
    assert "0 done, 4 left" in cli("plan", "manifest.yaml")
    (tmp_path / "manifest.yaml").write_text("my study")
    assert "exists" in cli("init", status=2)
    assert (tmp_path / "manifest.yaml").read_text() == "my study"
    assert "fixation_x" in cli("models")


def anchors_in(path):
    """Returns the anchors that GitHub makes of a page's headings."""
    headings = re.findall(r"(?m)^#+ (.*)", path.read_text("utf-8"))
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_every_link_leads_somewhere(path):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", path.read_text("utf-8")):
        linked = path.parent / target if target else path
        assert linked.exists()
        if anchor:
            assert anchor in anchors_in(linked)
