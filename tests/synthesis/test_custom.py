"""`custom`: a metamer of a lab's own module."""

import json
import shutil
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

import factory
from factory.inputs.pictures.files import decode_png
from harness.studies import assert_sound, rows, texture, write_manifest
from tests.support import DATA, problems

ENTRY = {"model": "custom", "code": "lab.py:build", "size": 32, "iterations": 8}
# The braces take an expression for the response. It stands on line 5.
MODULE = """
import numpy as np, torch
class Lab(torch.nn.Module):
    def forward(self, x):
        return {}
def build():
    return Lab()
"""
MODULE_WITH_CHECKPOINT = """
import pathlib, torch, lab_layers
def build():
    layer = lab_layers.layer()
    layer.weight.data = torch.load(pathlib.Path(__file__).with_name("trained.pt"))
    return layer
"""
UNSEEDED_MODULE = MODULE.format("x * GAIN") + "GAIN = np.random.default_rng().random()"


def study(folder, code=None, seeds=2, **parameters):
    """Writes lab.py and a manifest that uses it, and returns the manifest's path."""
    folder.mkdir(exist_ok=True)
    (folder / "lab.py").write_text(code or (DATA / "lab.py").read_text())
    return write_manifest(folder, 1, seeds=seeds, models=[ENTRY | parameters])


@pytest.mark.slow
def test_a_sweep_is_made_resumed_picked_and_described(tmp_path):
    manifest = study(tmp_path / "a", filters=[4, 6])
    assert factory.run(manifest).made == 4
    catalog = assert_sound(tmp_path / "a/out", 4)
    assert set(catalog["variant"]) == {f"custom_code=lab.py:build_filters={n}_iterations=8_size=32" for n in (4, 6)}
    assert (catalog["loss_after_matching"] < catalog["loss_initial"] / 2).all()
    moved = shutil.copytree(tmp_path / "a", tmp_path / "b")
    assert factory.run(moved / "manifest.yaml").made == 0

    factory.pick(manifest, tmp_path / "set")
    text = (tmp_path / "set/methods.md").read_text()
    assert f"`lab.py:build` (SHA-256 {catalog['weights_sha256'][0][:12]}…)" in text
    assert "`filters` set to 4" in text
    assert "mean squared difference" in text


def test_an_edit_of_the_code_makes_new_stimuli_and_never_mixes_with_the_old(tmp_path):
    manifest = study(tmp_path, name="mine")
    factory.run(manifest)
    old = {row["id"] for row in rows(manifest)}
    (tmp_path / "lab.py").write_text((DATA / "lab.py").read_text().replace("square", "abs"))
    assert not rows(manifest)
    assert factory.run(manifest).made == 2
    assert old.isdisjoint(row["id"] for row in rows(manifest))
    assert "spans 2 versions" in problems(factory.pick, tmp_path / "out", tmp_path / "set")


def test_synthesize_takes_the_module_or_the_code_and_gives_the_runs_pixels(tmp_path):
    factory.run(study(tmp_path, seeds=1))
    stored = decode_png((tmp_path / "out" / rows(tmp_path / "out")[0]["image"]).read_bytes())
    namespace = {}
    exec((DATA / "lab.py").read_text(), namespace)
    torch.manual_seed(0)
    module = namespace["build"]().double()
    random_state = torch.get_rng_state()

    from_module, _ = factory.synthesize(texture(0), module, size=32, iterations=8)
    from_code, _ = factory.synthesize(texture(0), "custom", code=f"{tmp_path / 'lab.py'}:build", size=32, iterations=8)
    assert (np.rint(65535 * from_module) == stored).all()
    assert (np.rint(65535 * from_code) == stored).all()

    # The caller's module and random numbers are as they were.
    assert module.training
    assert all(weight.requires_grad and weight.dtype == torch.float64 for weight in module.parameters())
    assert torch.equal(torch.get_rng_state(), random_state)
    assert "already built" in problems(factory.synthesize, texture(0), module, filters=3)


def test_a_metamer_matches_the_response_and_knows_nothing_else_of_its_source():
    first = np.kron(np.random.default_rng(0).integers(90, 160, (8, 8)), np.ones((4, 4))) / 256
    second = first + np.tile([1, -1], (32, 16)) / 8  # the same means, but another range and histogram
    model = nn.Sequential(nn.AvgPool2d(4), nn.Dropout())
    for source in first, second:
        image, _ = factory.synthesize(source, model, size=32, iterations=30)
        assert np.abs((image - source).reshape(8, 4, 8, 4).mean((1, 3))).max() < 1e-4
        assert image.min() < source.min() - 0.02
        assert image.max() > source.max() + 0.02
    image, _ = factory.synthesize(second, model, size=32, iterations=30, match="histogram")
    assert np.allclose(np.sort(image, None), np.sort(second, None), atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("response", "cause"),
    [
        ("x.detach()", "not differentiable"),
        ("(x > 0.5).float()", "not differentiable"),
        ("x.round()", "not differentiable"),
        ("torch.from_numpy(x.numpy())", "not differentiable at line 5"),
        ("{'a': x, 'b': x.flatten(1).argmax(1)}", "from its 'b'"),
        ("(x - x).sqrt()", "gradient is not finite"),
        ("x + 1e-3 * torch.randn_like(x)", "not deterministic"),
        ("x * np.random.rand()", "not deterministic"),
        ("x - x.mean()", "mixes the batch"),
        ("x / x.max()", "mixes the batch"),
        ("x / len(x)", "mixes the batch"),
        ("x.flip(0)", "mixes the batch"),
        ("x.mean()", "mixes the batch"),
        ("x.mean((1, 2, 3)).squeeze()", "mixes the batch"),
        ("(x - 2).log()", "not finite"),
        ("None", "must return a tensor"),
        ("torch.conv2d(x, torch.ones(4, 3, 3, 3))", "cannot take images of shape (2, 1, 32, 32) at line 5"),
        ("x x", "SyntaxError"),
    ],
)
def test_a_bad_module_is_refused_before_any_work(tmp_path, response, cause):
    assert cause in problems(factory.run, study(tmp_path, MODULE.format(response)))
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("response", ["x.sub_(0.5)", "torch.fft.rfft2(x)", "[x.mean((1, 2, 3)), x.double().std(2)]"])
def test_unusual_responses_work(tmp_path, response):
    assert factory.run(study(tmp_path, MODULE.format(response), seeds=1)).complete


@pytest.mark.parametrize(
    ("code", "parameters", "cause"),
    [
        (None, {"filter": 3}, "did you mean 'filters'"),
        (None, {"iteration": 3}, "did you mean 'iterations'"),
        (None, {"code": "lab.py:make"}, "has no function make"),
        (None, {"code": "lab.py"}, "names no function"),
        (None, {"code": "gone.py:build"}, "No such file"),
        (None, {"code": "not_installed.models:build"}, "no module not_installed.models is installed"),
        ("def build(): return 3", {}, "must return a torch.nn.Module"),
        ("def build(size=5): pass", {}, "the factory's own; rename it"),
        ("import sys\nsys.exit(3)", {}, "failed at line 2: SystemExit"),
        (UNSEEDED_MODULE, {}, "built twice"),
    ],
)
def test_a_bad_entry_names_its_cause(tmp_path, code, parameters, cause):
    path = study(tmp_path, code)
    path.write_text(json.dumps(json.loads(path.read_text()) | {"models": [ENTRY | parameters]}))
    assert cause in problems(factory.plan, path)


def test_an_entry_without_code_is_refused(tmp_path):
    assert "has no `code`" in problems(factory.plan, write_manifest(tmp_path, models=["custom"]))


def test_arguments_arrive_as_they_were_typed(tmp_path):
    code = "import json\ndef build(K, image_shape, **others):\n  raise OSError(json.dumps([K, image_shape, others]))"
    path = study(tmp_path, code)
    path.write_text(
        "output: out\nimages: photos\nmodels:\n- {model: custom, code: 'lab.py:build', size: 32x48,\n"
        "   K: 3, a: 1e-3, b: '4.10', c: true, d: null, e: 010, f: layer.1, g: 2.0, h: no}"
    )
    others = {"a": 0.001, "b": "4.10", "c": True, "d": None, "e": "010", "f": "layer.1", "g": 2.0, "h": "no"}
    assert json.dumps([3, [32, 48], others]) in problems(factory.plan, path)


def test_a_changed_checkpoint_is_noticed(tmp_path):
    manifest = study(tmp_path, MODULE_WITH_CHECKPOINT)
    weight = torch.randn(2, 1, 3, 3)
    (tmp_path / "lab_layers.py").write_text("import torch\ndef layer(): return torch.nn.Conv2d(1, 2, 3)")
    torch.save(weight, tmp_path / "trained.pt")
    assert factory.run(manifest).made == 2
    assert str(tmp_path) not in sys.path
    torch.save(weight * (1 + 1e-6), tmp_path / "trained.pt")
    assert factory.run(manifest).complete
    torch.save(weight + 0.05 * torch.randn_like(weight), tmp_path / "trained.pt")
    assert "no longer responds as it did" in problems(factory.run, manifest)
    assert "no longer responds as it did" in problems(factory.statistics, manifest, tmp_path / "s.parquet")


@pytest.mark.slow
@pytest.mark.parametrize("installed", [False, True])
def test_no_command_that_reads_runs_the_code(tmp_path, monkeypatch, installed):
    trace = tmp_path / "ran"  # the code creates this file whenever it runs
    package = tmp_path / "site/watched_lab"
    code = f"open({str(trace)!r}, 'w').close()\n" + (DATA / "lab.py").read_text()
    manifest = study(tmp_path, code)
    if installed:
        package.mkdir(parents=True)
        for name in "__init__.py", "models.py":
            (package / name).write_text(code)
        monkeypatch.syspath_prepend(package.parent)
        manifest.write_text(manifest.read_text().replace("lab.py:", "watched_lab.models:"))
    assert factory.run(manifest).complete
    trace.unlink()
    for name in "watched_lab", "watched_lab.models":
        monkeypatch.delitem(sys.modules, name, raising=False)

    for number, target in enumerate([manifest, tmp_path / "out"]):
        assert factory.status(target).made == len(factory.read_catalog(target)) == 2
        for folder in "originals", "spare/originals":
            shutil.rmtree(tmp_path / "out" / folder)
        assert not factory.verify(target, repair=True).unmended
        factory.report(target, tmp_path / "report")
        picked = factory.pick(target, tmp_path / f"set{number}")
        factory.naming_trials(picked.folder, tmp_path / f"trials{number}")
        pd.DataFrame({"id": [picked.rows[0]["id"]], "recognized": [1]}).to_csv(tmp_path / "answers.csv", index=False)
        factory.screen(target, tmp_path / "answers.csv", f"p{number}")
    assert "give the manifest" in problems(factory.statistics, tmp_path / "out", tmp_path / "s.parquet")
    assert not trace.exists()
    assert factory.statistics(manifest, tmp_path / "s.parquet") == 3
    assert trace.exists()
