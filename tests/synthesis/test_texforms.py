"""A pyramid texform keeps its object's coarse form and hides what it is, and a scene's metamer keeps its fovea."""

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from skimage import data
from skimage.color import rgb2gray

import factory
from factory.inputs.pictures.pixels import Picture, as_floats
from factory.inputs.pictures.preparation import prepare, prepare_sample
from factory.inputs.study.model_files import download
from factory.synthesis.geometry.windows import log_polar
from factory.synthesis.models.freeman_simoncelli.setting import FastFs
from factory.synthesis.networks.observer import CLASSIFIER, EMBEDDER, Observer, likeness
from factory.synthesis.quality.ms_ssim import ms_ssim
from factory.synthesis.registry import MODELS
from factory.synthesis.settings.parameters import Size
from harness.measures import coarse_form, unrest
from harness.studies import texture
from tests.support import DATA, read_gray
from tests.synthesis.reference import metamer_statistics, reference_windows, relative_errors
from tests.synthesis.small import small
from tests.synthesis.sources import CUP


@pytest.fixture(scope="module")
def observer():
    return Observer(load_file(download(CLASSIFIER, "")), load_file(download(EMBEDDER, "")), torch.device("cpu"))


def alike(observer, first, second):
    embeddings = [observer.embedding(torch.from_numpy(image.copy())[None]) for image in (first, second)]
    return likeness(*embeddings)


@pytest.mark.slow
def test_the_observer_names_a_cat_and_knows_it_in_a_mirror(observer):
    cat = rgb2gray(data.chelsea())
    cup = rgb2gray(data.coffee())
    probabilities = observer.probabilities(torch.from_numpy(cat)[None])
    assert probabilities.argmax() in range(281, 286)  # ImageNet's domestic cats
    assert float(probabilities.sum()) == pytest.approx(1)
    assert alike(observer, cat, cat) == pytest.approx(1, abs=1e-5)
    assert alike(observer, cat, cat[:, ::-1]) > 0.9
    assert alike(observer, cat, cup) < 0.2


@pytest.mark.slow
@pytest.mark.parametrize("name", ["fs-texform", "fast-fs-texform", "neurofovea-texform"])
def test_a_default_texform_is_a_calm_unrecognizable_form(observer, name):
    setting = MODELS[name]()
    frame = as_floats(prepare(Picture.from_array(CUP), setting.preparation()))[0]
    original = frame[setting.crop(Size(*frame.shape))]
    image, _ = factory.synthesize(CUP, name)
    assert alike(observer, image, original) < 0.2
    assert coarse_form(image, original) > 0.75
    _, background_peak = unrest(image, original)
    assert background_peak < 25
    both_ends = np.r_[:10, -10:0]
    corners = image[np.ix_(both_ends, both_ends)]
    assert np.abs(255 * corners - 130).max() < 8


@pytest.mark.slow
@pytest.mark.parametrize("cycles", [(0, 16), (12, 20), (0, 48)])
@pytest.mark.parametrize("wave", [lambda phase: phase % 1, lambda phase: 1.0 * (phase % 1 < 0.5)], ids=["saw", "bars"])
def test_stripes_come_out_as_stripes(wave, cycles):
    y, x = np.mgrid[:192, :192]
    cycles_down, cycles_across = cycles
    source = wave((cycles_down * y + cycles_across * x) / 192)
    image, _ = factory.synthesize(source, "fast-fs-texform", prepare="none")
    assert image.std() > 0.85 * source.std()

    power = np.abs(np.fft.fft2(image - image.mean())) ** 2
    around_fundamental = np.roll(power, (6 - cycles_down, 6 - cycles_across), (0, 1))[:13, :13]
    assert 2 * around_fundamental.sum() > 0.45 * power.sum()  # the spectrum has each frequency twice


@pytest.mark.slow
@pytest.mark.parametrize("color", [False, True])
def test_a_scenes_metamer_keeps_its_fovea_and_the_statistics_of_the_rest(color):
    fovea_of_12_px = {"pixels_per_degree": 8, "fovea_degrees": 1.5, "fixation_x": 0.25}
    parameters = small("fs-metamer", size=128, iterations=60, color=color, **fovea_of_12_px)
    image, scores = factory.synthesize("sample:coffee", "fs-metamer", **parameters)
    original = prepare_sample("coffee", MODELS["fs-metamer"].read(parameters).preparation())

    error = np.abs(np.atleast_3d(image) - original.transpose(1, 2, 0)).max(2)
    y, x = np.mgrid[:128, :128] + 0.5
    eccentricity = np.hypot(y - 64, x - 32)
    assert error[eccentricity < 11.8].max() < 1e-4
    assert np.median(error[(eccentricity > 14) & (eccentricity < 18)]) > 1e-4
    assert error[eccentricity > 60].mean() > 0.02
    assert scores["loss_after_matching"] < 0.03 * scores["loss_initial"]


def test_a_red_object_is_not_ringed_with_green():
    y, x = np.mgrid[:128, :128]
    shading = texture(0, (128, 128))[..., None] / 255
    picture = np.dstack([(0.4 + 0.6 * shading) * [0.9, 0.2, 0.2], np.hypot(y - 64, x - 64) < 50])
    image, _ = factory.synthesize(picture, "fast-fs-texform", size=128, scales=3, iterations=20, color=True)
    redness = image[..., 0] - image[..., 1:].mean(2)
    assert redness.min() > -0.04  # resizing gives the original -0.02, and a free descent reaches -0.3
    assert redness.max() > 0.3


@pytest.mark.slow
def test_a_texform_matches_as_well_as_the_original_software_and_no_closer_to_the_object():
    source = read_gray("fs/coffee_640.png")
    their_image = read_gray("fs/fast640_synth25.png")
    expected = np.load(DATA / "fs/fast640_stats.npz")
    windows = reference_windows("fast640")
    is_textured = expected["pixel_stats"][:, 1] > 10

    def errors_of(image):
        return relative_errors(metamer_statistics(image.float(), windows), expected, is_textured)

    our_image, scores = factory.synthesize(source.numpy(), "fast-fs-texform", prepare="none")
    ours = errors_of(torch.from_numpy(our_image))
    theirs = errors_of(their_image)
    assert {name: error for name, error in ours.items() if error > max(0.05, theirs[name])} == {}
    (their_similarity,) = ms_ssim(their_image[None], source[None])
    assert scores["ms_ssim"] == pytest.approx(their_similarity, abs=0.1)


def test_a_metamer_keeps_its_center_and_nothing_else():
    source = data.gravel()[:256, :256]
    at_center = {"fixation_x": 0.5, "fixation_y": 0.5}
    image, _ = factory.synthesize(source, "fast-fs-texform", prepare="none", iterations=6, **at_center)
    is_kept = np.abs(255 * image - source) < 0.003
    eccentricity = np.hypot(*np.mgrid[:256, :256] - 127.5)
    assert is_kept[eccentricity < 3].all()
    assert is_kept[eccentricity > 6].mean() < 0.005


def test_fixation_keeps_its_meaning_at_another_size():
    def shares_of_largest_windows(side):
        windows = log_polar(Size(side, side), 0.5, 1, FastFs().fixation)
        return sorted(window.weights.sum() / side**2 for window in windows)[-5:]

    assert shares_of_largest_windows(320) == pytest.approx(shares_of_largest_windows(640), abs=0.01)
