"""The contract that every model keeps, and what each kind of stimulus must be like."""

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from scipy.ndimage import distance_transform_edt
from skimage import data

import factory
from factory.inputs.pictures.preparation import prepare_sample
from factory.inputs.pictures.samples import sample_path
from factory.synthesis import engine
from factory.synthesis.api import Context
from factory.synthesis.devices.backend import Backend
from factory.synthesis.models.freeman_simoncelli.setting import FastFs
from factory.synthesis.models.neurofovea.setting import NeuroFovea
from factory.synthesis.models.portilla_simoncelli.setting import PortillaSimoncelli
from factory.synthesis.optimize.lbfgs import Lbfgs, Problem
from factory.synthesis.quality.scores import ms_ssim
from factory.synthesis.registry import MODELS
from factory.synthesis.settings.parameters import Size
from factory.synthesis.targets import bounds
from harness import plain
from harness.studies import texture
from harness.weights import weights_of
from tests.support import DATA, LAB_CODE, read_gray
from tests.synthesis.reference import metamer_statistics, reference_windows, relative_errors, texture_statistics

CPU = torch.device("cpu")


def small(name, **more):
    wanted = {"size": 64, "network": "vgg16", "iterations": 20, "scales": 2, "neighborhood": 5, "code": LAB_CODE}
    wanted["layers"] = "relu1_1+pool1"  # at this size, deeper ones have too few units to settle so soon
    return {key: value for key, value in wanted.items() if key in MODELS[name].parameters()} | more


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_seeds_repeat_and_differ_and_the_loss_falls(name):
    first, again, other = (factory.synthesize(data.coffee(), name, seed, **small(name)) for seed in (0, 0, 1))
    assert (first.image == again.image).all() and np.abs(first.image - other.image).mean() > 0.005
    assert first.image.shape == ((19, 19) if name == "fs-texform" else (64, 64))
    if "iterations" in MODELS[name].parameters():
        assert first.scores["loss_before_matching"] < first.scores["loss_initial"] / 2
        assert first.scores["iterations"] == first.scores["loss_curve_iterations"][-1] == 20


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ps", "fast-fs-texform", "fs-texform", "conv2", "powerspec", "neurofovea-texform"])
def test_awkward_pictures_give_a_finite_result(name):
    y, x = np.mgrid[:64, :64]
    dot = (y == 30) & (x == (54 if name == "fs-texform" else 30))
    for picture in (
        (y + x) % 2 > 0,
        (y // 8 + x // 8) % 2 > 0,
        x % 16 < 8,
        x > 52,
        dot,
        texture(0, (64, 64)) > 128,
        data.text()[:64, :64],
    ):
        image, scores = factory.synthesize(picture, name, **small(name, prepare="none"))
        assert np.isfinite(image).all() and image.std() > 0
        assert all(np.isfinite(value) for value in scores.values() if isinstance(value, float))


def test_noise_belongs_to_the_pixels_the_model_and_the_seed():
    frame = np.zeros((1, 64, 64), np.uint16)
    draws = [
        engine.white_noise(engine.PreparedSource(frame, digest), model, seed).flatten()
        for digest in (b"a", b"b")
        for model in ("ps", "conv1")
        for seed in (0, 1)
    ]
    assert (torch.corrcoef(torch.stack(draws)) - torch.eye(8)).abs().max() < 0.06
    assert draws[0][:2].tolist() == pytest.approx([-0.7740634, 0.9767647])  # a change would alter every stimulus


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ps", "conv1"])
def test_a_texture_keeps_nothing_of_its_sources_layout(name):
    source = data.camera()[100:228, 200:328]
    results = [
        factory.synthesize(source, name, seed, **small(name, size=128, iterations=30)).image for seed in range(6)
    ]
    assert abs(np.corrcoef(np.mean(results, 0).ravel(), source.ravel())[0, 1]) < 0.3


@pytest.mark.slow
@pytest.mark.parametrize("name", ["conv2", "ps", "fast-fs-texform"])
def test_a_batch_gives_each_member_its_own_result_and_a_bad_one_fails_alone(vgg16, name):
    model = engine.build_model(
        MODELS[name].read(small(name, iterations=3, match="none")), Size(64, 64), Context(Backend(), vgg16)
    )
    sources = [
        engine.PreparedSource(texture(seed, (64, 64))[None].astype(np.uint16) * gain, bytes([seed]))
        for seed, gain in enumerate([257, 0, 100])
    ]
    together = engine.make(model, [(source, 0) for source in sources])
    assert "flat" in str(together[1])
    for member in 0, 2:
        (alone,) = engine.make(model, [(sources[member], 0)])
        assert np.abs(alone.pixels.astype(int) - together[member].pixels).mean() < 10


@pytest.mark.parametrize("name", ["conv2", "powerspec", "ps", "fast-fs-texform", "fs-texform"])
def test_a_nan_stays_with_its_member(vgg16, name):
    model = engine.build_model(MODELS[name].read(small(name)), Size(64, 64), Context(Backend(), vgg16))
    images = torch.rand(3, 1, 64, 64, generator=torch.Generator().manual_seed(0))
    targets = model.analyze(images.flip(0))
    images[0] = torch.nan
    losses = model.loss(images.requires_grad_(), targets)
    assert losses.isnan().tolist() == [True, False, False]
    assert torch.autograd.grad(losses.sum(), images)[0][1:].isfinite().all()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["conv5", "gram", "powerspec", "ps", "fast-fs-texform"])
def test_a_step_mixes_no_devices_and_reads_nothing_back(vgg16, name):
    """The meta device has shapes but no values, so any read would raise."""
    setting, meta = MODELS[name].read(small(name)), torch.device("meta")
    targets = engine.build_model(setting, Size(64, 64), Context(Backend(), vgg16)).analyze(torch.rand(2, 1, 64, 64))
    targets = {key: value.to(meta) for key, value in targets.items()}
    model = engine.build_model(setting, Size(64, 64), Context(Backend("meta"), vgg16))
    optimizer = Lbfgs(
        Problem(lambda images: model.loss(images, targets), torch.empty(2, 1, 64, 64, device=meta), bounds(targets)), 5
    )
    optimizer.step()
    assert optimizer._pixels.is_meta


@pytest.mark.slow
def test_ps_matches_as_well_as_the_original_software():
    source, setting, expected = read_gray("ps/gravel.png"), PortillaSimoncelli(), np.load(DATA / "ps/gravel_stats.npz")
    image, _ = factory.synthesize(source.numpy(), "ps", match="none", iterations=150)
    ours, theirs = (
        relative_errors(texture_statistics(one, setting), expected)
        for one in (torch.from_numpy(image), read_gray("ps/gravel_synth50.png"))
    )
    assert {name: error for name, error in ours.items() if error > max(0.005, theirs[name])} == {}


@pytest.mark.slow
def test_a_texform_matches_as_well_as_the_original_software_and_no_closer_to_the_object():
    source, reference, expected = (
        read_gray("fs/coffee_640.png"),
        read_gray("fs/fast640_synth25.png"),
        np.load(DATA / "fs/fast640_stats.npz"),
    )
    image, scores = factory.synthesize(source.numpy(), "fast-fs-texform", prepare="none")
    levels, textured = reference_windows("fast640"), expected["pixel_stats"][:, 1] > 10
    ours, theirs = (
        relative_errors(metamer_statistics(one.float(), levels), expected, textured)
        for one in (torch.from_numpy(image), reference)
    )
    assert {name: error for name, error in ours.items() if error > max(0.05, theirs[name])} == {}
    assert scores["ms_ssim"] == pytest.approx(ms_ssim(reference, source), abs=0.1)


def test_a_metamer_keeps_its_center_and_nothing_else():
    source = data.gravel()[:256, :256]
    image, _ = factory.synthesize(
        source, "fast-fs-texform", prepare="none", fixation_x=0.5, fixation_y=0.5, iterations=6
    )
    same, radius = np.abs(255 * image - source) < 0.003, np.hypot(*np.mgrid[:256, :256] - 127.5)
    assert same[radius < 3].all() and same[radius > 6].mean() < 0.005


def test_fixation_keeps_its_meaning_at_another_size():
    from factory.synthesis.pyramid.windows import log_polar

    setting = FastFs()
    shares = [
        sorted(w.weights.sum() / side**2 for w in log_polar(Size(side, side), 0.5, 1, setting.fixation))[-5:]
        for side in (320, 640)
    ]
    assert shares[0] == pytest.approx(shares[1], abs=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["camera", "chelsea", "coffee"])
def test_the_decoder_brings_an_unseen_picture_back_on_a_flat_background(name):
    original = prepare_sample(name, NeuroFovea().preparation())[0]
    image, _ = factory.synthesize(sample_path(name), "neurofovea-texform", alpha=0)
    inside = np.abs(original - 130 / 255) > 1e-6
    assert -10 * np.log10(np.mean((image - original)[inside] ** 2)) > 22
    assert np.abs(255 * image - 130)[distance_transform_edt(~inside) > 32].max() < 2


@pytest.mark.slow
def test_ms_ssim_falls_steadily_as_alpha_rises():
    scores = [
        factory.synthesize(data.chelsea(), "neurofovea-texform", size=256, alpha=alpha).scores["ms_ssim"]
        for alpha in (0, 0.3, 0.6, 0.8, 1)
    ]
    assert (np.diff(scores) < 0).all()


def test_the_mixed_features_are_those_of_a_loop_over_windows():
    weights, setting = weights_of(NeuroFovea()), NeuroFovea(size=Size(128, 192))
    source, noise = (
        read_gray("ps/gravel_128x192.png").float(),
        torch.randn(128, 192, generator=torch.Generator().manual_seed(0)),
    )
    model = engine.build_model(setting, setting.size, Context(Backend(), weights))
    found = model.mix(noise[None, None], model.analyze(source[None, None]))[0].T
    expected = plain.NeuroFovea(setting, weights, CPU).mix(source, noise).flatten(1)
    assert (found - expected).norm() < 1e-3 * expected.norm()


@pytest.mark.slow
def test_decoder_training_learns_and_resumes(tmp_path, capsys):
    from training.train_decoder import main

    main(tmp_path / "decoder.safetensors", steps=2, texture_from=0.5)
    first = load_file(tmp_path / "decoder.safetensors")
    main(tmp_path / "decoder.safetensors", steps=3, texture_from=0.5)
    second = load_file(tmp_path / "decoder.safetensors")
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()] == ["2", "3"]
    assert 0 < (second["exit"] - first["exit"]).float().norm() < 0.1 * first["exit"].float().norm()
    assert (
        factory.synthesize(
            data.coffee(), "neurofovea-texform", size=64, decoder=tmp_path / "decoder.safetensors"
        ).image.std()
        > 0
    )
