"""A texform keeps its object's coarse form, hides what it is, and leaves the background calm."""

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from skimage import color, data

import factory
from factory.inputs.pictures.files import Picture, as_floats
from factory.inputs.pictures.preparation import prepare, prepare_sample
from factory.inputs.study.model_files import download
from factory.synthesis.models.neurofovea.setting import NeuroFovea
from factory.synthesis.networks.observer import CLASSIFIER, EMBEDDER, Observer, likeness
from factory.synthesis.registry import MODELS
from factory.synthesis.settings.parameters import Size
from harness.measures import coarse_form, unrest
from harness.studies import texture

Y, X = np.mgrid[:400, :600]
CUP = np.dstack([data.coffee() / 255, np.hypot((X - 279) / 202, (Y - 205) / 185) < 1])


@pytest.fixture(scope="module")
def observer():
    return Observer(load_file(download(CLASSIFIER, "")), load_file(download(EMBEDDER, "")), torch.device("cpu"))


def alike(observer, *images):
    return likeness(*(observer.embedding(torch.from_numpy(image.copy())[None]) for image in images))


@pytest.mark.slow
def test_the_observer_names_a_cat_and_knows_it_in_a_mirror(observer):
    cat, cup = color.rgb2gray(data.chelsea()), color.rgb2gray(data.coffee())
    chances = observer.probabilities(torch.from_numpy(cat)[None])
    assert chances.argmax() in range(281, 286) and float(chances.sum()) == pytest.approx(1)
    assert alike(observer, cat, cat) == pytest.approx(1, abs=1e-5)
    assert alike(observer, cat, cat[:, ::-1]) > 0.9 and alike(observer, cat, cup) < 0.2


@pytest.mark.slow
@pytest.mark.parametrize("name", ["fs-texform", "fast-fs-texform", "neurofovea-texform"])
def test_a_default_texform_is_a_calm_unrecognizable_form(observer, name):
    setting = MODELS[name]()
    frame = as_floats(prepare(Picture.from_array(CUP), setting.preparation()))[0]
    original, image = frame[setting.crop(Size(*frame.shape))], factory.synthesize(CUP, name).image
    assert alike(observer, image, original) < 0.2
    assert coarse_form(image, original) > 0.75
    assert unrest(image, original)[1] < 25
    corners = image[np.ix_(*[np.r_[:10, -10:0]] * 2)]
    assert np.abs(255 * corners - 130).max() < 8


def test_neurofovea_has_its_originals_mean_and_contrast():
    setting = NeuroFovea.read({"size": 256})
    original = as_floats(prepare(Picture.from_array(CUP), setting.preparation()))
    image = factory.synthesize(CUP, setting.model, size=256).image
    assert (image.mean(), image.std()) == pytest.approx((original.mean(), original.std()), abs=0.002)


def test_the_default_alpha_goes_with_the_decoder():
    published = {"network": "vgg19", "weights": "vgg_normalised.pth", "decoder": "decoder.pth"}
    given = [{}, {"decoder": "mine.safetensors"}, published, published | {"alpha": 1}]
    assert [NeuroFovea.read(one).alpha for one in given] == [1, 1, 0.8, 1]


@pytest.mark.slow
@pytest.mark.parametrize("turns", [(0, 16), (12, 20), (0, 48)])
@pytest.mark.parametrize("wave", [lambda phase: phase % 1, lambda phase: 1.0 * (phase % 1 < 0.5)], ids=["saw", "bars"])
def test_stripes_come_out_as_stripes(wave, turns):
    source = wave((turns[0] * Y[:192, :192] + turns[1] * X[:192, :192]) / 192)
    image = factory.synthesize(source, "fast-fs-texform", prepare="none").image
    power = np.abs(np.fft.fft2(image - image.mean())) ** 2
    near = np.roll(power, (6 - turns[0], 6 - turns[1]), (0, 1))[:13, :13]
    assert image.std() > 0.85 * source.std() and 2 * near.sum() > 0.45 * power.sum()


@pytest.mark.slow
@pytest.mark.parametrize("color", [False, True])
def test_a_scenes_metamer_keeps_its_fovea_and_the_statistics_of_the_rest(color):
    given = {"size": 128, "scales": 2, "neighborhood": 5, "iterations": 60, "color": color, "fixation_x": 0.25}
    given |= {"pixels_per_degree": 8, "fovea_degrees": 1.5}
    image, scores = factory.synthesize("sample:coffee", "fs-metamer", **given)
    original = prepare_sample("coffee", MODELS["fs-metamer"].read(given).preparation())
    error = np.abs(np.atleast_3d(image) - original.transpose(1, 2, 0)).max(2)
    radius = np.hypot(*(np.mgrid[:128, :128] + 0.5 - [[[64]], [[32]]]))
    assert error[radius < 11.8].max() < 1e-4 < np.median(error[(radius > 14) & (radius < 18)])
    assert error[radius > 60].mean() > 0.02 and scores["loss_after_matching"] < 0.03 * scores["loss_initial"]


def test_a_red_object_is_not_ringed_with_green():
    y, x = np.mgrid[:128, :128]
    shading = texture(0, (128, 128))[..., None] / 255
    picture = np.dstack([(0.4 + 0.6 * shading) * [0.9, 0.2, 0.2], np.hypot(y - 64, x - 64) < 50])
    image, _ = factory.synthesize(picture, "fast-fs-texform", size=128, scales=3, iterations=20, color=True)
    redness = image[..., 0] - image[..., 1:].mean(2)
    assert (
        redness.min() > -0.04 and redness.max() > 0.3
    )  # resizing gives the original -0.02; a free descent reaches -0.3
