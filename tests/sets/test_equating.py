"""Equated, windowed and resized sets. Everything is measured on the written files, and none of it by the product."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy import ndimage
from skimage import data
from skimage.color import rgb2hsv, rgb2xyz

import factory
from harness.studies import TINY, save, texture, write_manifest
from tests.sets.studies import distinct_texture
from tests.support import light_of_file, problems

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("equating")]
KINDS = "luminance", "histogram", "spectrum"


def run_study(folder, pictures, *models, seeds=1):
    for name, pixels in pictures.items():
        save(folder / f"photos/{name}.png", pixels)
    manifest = write_manifest(folder, 0, models=list(models), seeds=seeds)
    assert factory.run(manifest, workers=1).complete
    return manifest


@pytest.fixture(scope="module")
def textures(tmp_path_factory):
    pictures = {f"p{index}": distinct_texture(index) for index in range(5)}
    return run_study(tmp_path_factory.mktemp("textures"), pictures, TINY | {"size": 64})


@pytest.fixture(scope="module")
def objects(tmp_path_factory):
    radius = np.hypot(*np.mgrid[-60:60, -60:60])
    grain = (texture(0, (120, 120)) - 128.0) / 40
    fills = {"silhouette": 0 * grain, "pale": 225 + 4 * grain, "dark": 60 + 20 * grain, "middling": 130 + 40 * grain}
    cut_outs = {
        name: np.dstack([fill.clip(0, 255), 255 * (50 - radius).clip(0, 1)]).astype(np.uint8)
        for name, fill in fills.items()
    }
    texform = {"model": "fast-fs-texform", "size": 128, "scales": 2, "neighborhood": 3, "iterations": 6}
    return run_study(tmp_path_factory.mktemp("objects"), cut_outs, texform | {"object_size": 0.6})


def files_of(picked):
    return sorted(picked.folder.glob("*/*.png"))


def levels_of(picked):
    return [np.asarray(Image.open(path), float) for path in files_of(picked)]


def moments(images):
    """Returns the images' means, and their SDs."""
    return np.transpose([(image.mean(), image.std()) for image in images])


@pytest.mark.parametrize("gamma", [None, 1, 2.2])
def test_the_light_is_equal_and_the_table_tells_light_and_gray_levels(textures, tmp_path, gamma):
    picked = factory.pick(textures, tmp_path / "set", equate="luminance", gamma=gamma)
    lights = [light_of_file(path, gamma) for path in files_of(picked)]
    means, sds = moments(lights)
    assert np.ptp(means) < 0.001
    assert np.ptp(sds) < 0.001  # a quarter of an 8-bit step
    gamma_of_sources = 1 if gamma else None  # with --gamma, the masters are taken as light
    sources = [light_of_file(path, gamma_of_sources) for path in textures.parent.glob("photos/*")]
    assert means.mean() == pytest.approx(np.mean(sources), abs=0.0003)

    table = pd.read_csv(picked.folder / "equating.csv", index_col="group").loc["all"]
    gray_means, gray_sds = moments(levels_of(picked))
    assert (table.least_light_mean, table.most_light_sd) == pytest.approx((means.min(), sds.max()), abs=0.0001)
    assert (table.least_mean, table.most_sd) == pytest.approx((gray_means.min(), gray_sds.max()), abs=0.006)
    first = light_of_file(picked.folder / picked.rows[0]["image"], gamma)
    assert picked.rows[0]["mean_luminance"] == pytest.approx(first.mean())


def ring_amplitudes(light):
    cycles = np.hypot(*np.meshgrid(*[np.fft.fftfreq(len(light), 1 / len(light))] * 2))
    return ndimage.mean(np.abs(np.fft.fft2(light)), cycles.round().astype(int), range(1, len(light) // 2 + 1))


def test_equal_histograms(textures, tmp_path):
    def at_or_below(pixels):
        return np.bincount(np.ravel(pixels).astype(int), minlength=256).cumsum()

    plain = levels_of(factory.pick(textures, tmp_path / "plain"))
    average = at_or_below(plain) / len(plain)
    for kind in "histogram", "spectrum":
        images = levels_of(factory.pick(textures, tmp_path / kind, equate=kind))
        assert all(np.abs(at_or_below(image) - average).max() < 1 for image in images)


@pytest.mark.parametrize("size", [None, 320])
def test_equal_spectra_in_rings_of_one_cycle(textures, tmp_path, size):
    def ratios(picked):
        amplitudes = [ring_amplitudes(light_of_file(path)) for path in files_of(picked)]
        return np.max(amplitudes, 0) / np.min(amplitudes, 0)

    assert ratios(factory.pick(textures, tmp_path / "plain", size=size))[:7].min() > 1.5
    picked = factory.pick(textures, tmp_path / "set", equate="spectrum", size=size)
    assert ratios(picked)[:16].max() < 1.1
    assert list(pd.read_csv(picked.folder / "rings.csv")["ratio"]) == pytest.approx(ratios(picked), abs=0.001)
    assert picked.proof[0]["widest_ring_ratio"] == pytest.approx(ratios(picked).max(), abs=0.001)


def test_one_extreme_pixel_costs_no_contrast_and_a_limiting_image_is_named(tmp_path, cli):
    faint = (100 + (texture(0, (64, 64)) - 128.0) / 10).astype(np.uint8)
    speck = faint.copy()
    spots = faint.copy()
    speck[9, 9] = 255
    spots[::6, ::6] = 255
    pictures = {"a": texture(1, (64, 64)), "b": texture(2, (64, 64)), "speck": speck, "spots": spots}
    manifest = run_study(tmp_path, pictures, TINY | {"size": 64})

    picked = factory.pick(manifest, tmp_path / "set", "source NOT LIKE '%spots%'", equate="luminance", gamma=1)
    wanted = np.mean([pictures[name].std() for name in ("a", "b", "speck")])
    assert moments(levels_of(picked))[1] == pytest.approx(wanted, rel=0.01)
    assert picked.limiting_image is None

    said = cli("pick", manifest, "--to", "limited", "--equate", "luminance", "--gamma", "1")
    assert "spots_" in said
    assert "would clip with more" in said
    assert "% of the set's average" in (tmp_path / "limited/methods.md").read_text("utf-8")
    refusal = problems(factory.pick, manifest, tmp_path / "no", equate="luminance", sd=40, gamma=1)
    assert "spots_" in refusal
    offered = int(refusal.partition("use --sd ")[2].split()[0])
    assert factory.pick(manifest, tmp_path / "yes", equate="luminance", sd=offered, gamma=1).rows


def test_a_texform_and_its_original_are_equal_over_one_region(objects, tmp_path):
    picked = factory.pick(objects, tmp_path / "set", equate="luminance")
    means, sds = moments([light_of_file(path) for path in files_of(picked)])
    assert np.ptp(means) < 0.002
    assert np.ptp(sds) < 0.002  # a flat background is rounded as one
    assert not (picked.folder / "masks").exists()


@pytest.mark.parametrize("kind", ["luminance", "histogram"])
def test_objects_get_no_rim_and_no_specks(objects, tmp_path, kind):
    plain = levels_of(factory.pick(objects, tmp_path / "plain", bits=16))
    equated = levels_of(factory.pick(objects, tmp_path / "set", equate=kind, bits=16))
    for before, after in zip(plain, equated, strict=True):
        # A rim or a speck is a pixel that has passed one that was lighter than it, or has left its equals.
        in_order = after.ravel()[np.argsort(before, axis=None)]
        assert (np.diff(in_order) >= 0).all()
        assert np.ptp(after[before == before[0, 0]]) == 0


def test_equal_spectra_leave_an_objects_background_smooth(objects, tmp_path):
    picked = factory.pick(objects, tmp_path / "set", equate="spectrum")
    is_far = np.hypot(*(np.indices((128, 128)) - 63.5)) > 48
    for row in picked.rows:
        original = np.asarray(Image.open(picked.folder / row["original"]), float)
        assert np.abs(original - ndimage.median_filter(original, 5))[is_far].max() <= 6  # a disc rings most


@pytest.mark.parametrize("kind", KINDS)
def test_colors_keep_their_hue_and_gain_no_saturation(tmp_path, kind):
    pictures = {"face": data.astronaut()[:256, 100:356], "cat": data.chelsea() // 3}
    manifest = run_study(tmp_path, pictures, TINY | {"size": 64, "color": True})
    plain = factory.pick(manifest, tmp_path / "plain")
    picked = factory.pick(manifest, tmp_path / "set", equate=kind)
    assert np.ptp(moments([light_of_file(path) for path in files_of(picked)]), axis=1).max() < 0.001
    for before, after in zip(levels_of(plain), levels_of(picked), strict=True):
        lights = [rgb2xyz(image / 255) for image in (before, after)]
        tints = [np.ptp(xyz / [0.9505, 1, 1.089], axis=2) / xyz[..., 1].clip(0.02) for xyz in lights]
        assert np.percentile((tints[1] - tints[0])[lights[0][..., 1] > 0.02], 99) < 0.05
        before = rgb2hsv(before / 255)
        after = rgb2hsv(after / 255)
        is_colorful = (after[..., 1] > 0.2) & (after[..., 2] > 0.2) & (before[..., 2] > 0.1)
        turns = (after[..., 0] - before[..., 0] + 0.5) % 1 - 0.5
        assert np.percentile(np.abs(turns[is_colorful]), 95) < 0.02


@pytest.mark.parametrize("kind", KINDS)
def test_a_mean_an_sd_a_window_and_a_size(textures, tmp_path, kind):
    options = {"equate": kind, "mean": 120, "sd": 14, "aperture": True, "size": 100, "gamma": 1}
    images = np.array(levels_of(factory.pick(textures, tmp_path / "set", **options)))
    means, sds = moments(images)
    assert images.shape[1:] == (100, 100)
    assert means == pytest.approx(120, abs=0.05)
    assert sds == pytest.approx(14, abs=0.05)
    radius = np.hypot(*(np.indices((100, 100)) - 49.5))
    assert (images[:, radius >= 50] == 120).all()
    middle, half, rim = (np.std(images[:, abs(radius - at) < 2]) for at in (20, 40, 48))
    assert half / middle == pytest.approx(0.5, abs=0.1)
    assert rim < 0.1 * middle


def test_the_mean_is_the_light_of_that_gray_level(textures, tmp_path):
    picked = factory.pick(textures, tmp_path / "set", equate="luminance", mean=128, sd=12, aperture=True)
    gray = light_of_file(save(tmp_path / "gray.png", np.full((2, 2), 128, np.uint8))).mean()
    assert moments([light_of_file(path) for path in files_of(picked)])[0] == pytest.approx(gray, abs=0.0003)
    assert moments(levels_of(picked))[1] == pytest.approx(12, rel=0.15)  # the curve bends, and the pictures are skewed
    assert {image[0, 0] for image in levels_of(picked)} == {128}


def test_a_window_alone_leaves_the_middle_and_fades_objects_into_their_background(objects, tmp_path):
    plain = np.array(levels_of(factory.pick(objects, tmp_path / "plain")))
    windowed = np.array(levels_of(factory.pick(objects, tmp_path / "set", aperture=True)))
    radius = np.hypot(*(np.indices((128, 128)) - 63.5))
    assert np.abs(windowed - plain)[:, radius < 38].max() <= 1
    assert (windowed[:, radius > 64] == 130).all()


@pytest.mark.parametrize("gamma", [None, 2.2])
def test_a_photograph_that_was_made_in_light_looks_as_it_did(tmp_path, gamma):
    photograph = data.camera()[::8, ::8]
    manifest = run_study(tmp_path, {"camera": photograph}, TINY | {"size": 64, "linear": True})
    picked = factory.pick(manifest, tmp_path / "set", gamma=gamma)
    shown = light_of_file(picked.folder / picked.rows[0]["original"], gamma)
    assert np.abs(shown - light_of_file(tmp_path / "photos/camera.png")).max() < 0.005
    factory.report(manifest, tmp_path / "report")
    means = [np.asarray(Image.open(path)).mean() for path in (tmp_path / "report").glob("pictures/*.png")]
    assert means == pytest.approx([photograph.mean()] * 2, abs=0.1)


@pytest.mark.parametrize("seed", range(3))
def test_any_sizes_and_colors_come_out_equal(tmp_path, seed):
    random = np.random.default_rng(seed)
    pictures = {
        f"p{index}": (255 * random.random((*8 * random.integers(4, 9, 2), 3)) ** random.uniform(0.3, 3)).astype("uint8")
        for index in range(3)
    }
    model = {key: value for key, value in TINY.items() if key != "size"} | {"prepare": "none", "color": [False, True]}
    manifest = run_study(tmp_path, pictures, model)
    for kind in KINDS:
        picked = factory.pick(manifest, tmp_path / kind, equate=kind, aperture=bool(seed % 2))
        assert np.ptp(moments([light_of_file(path) for path in files_of(picked)]), axis=1).max() < 0.001


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"mean": 128}, "add --equate"),
        ({"equate": "luminance", "sd": 0.1}, "gray levels of 255"),
        ({"equate": "luminance", "mean": float("nan")}, "from 1 to 254"),
        ({"size": 100_000}, "from 16 to 4096"),
    ],
)
def test_bad_options_are_refused(textures, tmp_path, options, cause):
    assert cause in problems(factory.pick, textures, tmp_path / "set", **options)
