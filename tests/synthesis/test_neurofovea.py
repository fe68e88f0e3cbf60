"""`neurofovea-texform`: its mixed features, its decoder, and the decoder's training."""

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from scipy.ndimage import distance_transform_edt
from skimage import data

import factory
from factory.inputs.pictures.pixels import Picture, as_floats
from factory.inputs.pictures.preparation import prepare, prepare_sample
from factory.inputs.pictures.samples import sample_path
from factory.synthesis.models.neurofovea.setting import NeuroFovea
from factory.synthesis.settings.parameters import Size
from harness import plain
from harness.weights import weights_of
from tests.support import built, read_gray
from tests.synthesis.sources import CUP


def test_the_mixed_features_are_those_of_a_loop_over_windows():
    setting = NeuroFovea(size=Size(128, 192))
    weights = weights_of(setting)
    source = read_gray("ps/gravel_128x192.png").float()
    noise = torch.randn(128, 192, generator=torch.Generator().manual_seed(0))

    model = built(setting, setting.size, weights)
    mixed = model.mix(noise[None, None], model.analyze(source[None, None]))[0].T
    expected = plain.NeuroFovea(setting, weights, torch.device("cpu")).mix(source, noise).flatten(1)
    assert (mixed - expected).norm() < 1e-3 * expected.norm()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["camera", "chelsea", "coffee"])
def test_the_decoder_brings_an_unseen_picture_back_on_a_flat_background(name):
    original = prepare_sample(name, NeuroFovea().preparation())[0]
    image, _ = factory.synthesize(sample_path(name), "neurofovea-texform", alpha=0)

    is_object = np.abs(original - 130 / 255) > 1e-6
    psnr = -10 * np.log10(np.mean((image - original)[is_object] ** 2))
    assert psnr > 22
    is_far_from_object = distance_transform_edt(~is_object) > 32
    assert np.abs(255 * image - 130)[is_far_from_object].max() < 2


@pytest.mark.slow
def test_ms_ssim_falls_steadily_as_alpha_rises():
    scores = [
        factory.synthesize(data.chelsea(), "neurofovea-texform", size=256, alpha=alpha).scores["ms_ssim"]
        for alpha in (0, 0.3, 0.6, 0.8, 1)
    ]
    assert (np.diff(scores) < 0).all()


def test_neurofovea_has_its_originals_mean_and_contrast():
    setting = NeuroFovea.read({"size": 256})
    original = as_floats(prepare(Picture.from_array(CUP), setting.preparation()))
    image = factory.synthesize(CUP, setting.model, size=256).image
    assert (image.mean(), image.std()) == pytest.approx((original.mean(), original.std()), abs=0.002)


@pytest.mark.slow
def test_the_fovea_keeps_the_sources_own_features():
    """At this size, the middle one of 57 x 57 cells lies wholly inside the fovea."""
    setting = NeuroFovea.read({"size": 456, "scale": 1, "aspect": 1, "fixation_x": 0.5, "fixation_y": 0.5})
    model = built(setting, setting.size, weights_of(setting))
    source = torch.from_numpy(data.gravel()[:456, :456] / 255).float()[None, None]
    noise = torch.randn(source.shape, generator=torch.Generator().manual_seed(0))
    targets = model.analyze(source)
    change = (model.mix(noise, targets) - targets["features"])[0].norm(dim=1).view(57, 57)
    assert change[28, 28] < 0.01 * change.median()


def test_the_default_alpha_goes_with_the_decoder():
    published = {"network": "vgg19", "weights": "vgg_normalised.pth", "decoder": "decoder.pth"}
    assert NeuroFovea.read({}).alpha == 1
    assert NeuroFovea.read({"decoder": "mine.safetensors"}).alpha == 1
    assert NeuroFovea.read(published).alpha == 0.8
    assert NeuroFovea.read(published | {"alpha": 1}).alpha == 1


@pytest.mark.slow
def test_decoder_training_learns_and_resumes(tmp_path, capsys):
    from training.train_decoder import main

    path = tmp_path / "decoder.safetensors"
    main(path, steps=2, texture_from=0.5)
    first = load_file(path)["exit"]
    main(path, steps=3, texture_from=0.5)
    second = load_file(path)["exit"]

    reports = capsys.readouterr().out.splitlines()
    assert [report.split()[0] for report in reports] == ["2", "3"]
    for report in reports:  # an untrained decoder is off by about a tenth of the range, or by more
        assert float(report.partition("pixels ")[2].split()[0]) > 0.05
    assert 0 < (second - first).float().norm() < 0.1 * first.float().norm()
    image, _ = factory.synthesize(data.coffee(), "neurofovea-texform", size=64, decoder=path)
    assert image.std() > 0
