"""`factory statistics` writes each model's statistics of the stored images."""

import hashlib
import json

import numpy as np
import pandas as pd
import pytest
from pyarrow import parquet

import factory
from factory.inputs.pictures.files import encode_png
from factory.store import originals
from factory.store.records import log_files
from factory.store.schema import JOURNAL
from factory.store.storage.local import LocalStore
from factory.synthesis.registry import MODELS
from harness.studies import TINY, rows, save, texture, write_manifest
from tests.support import DATA, LAB_CODE, built, problems, read_gray


def group(row, name):
    return row[f"stat_{name}"].reshape(json.loads(row["shapes"])[name])


@pytest.mark.slow
def test_every_model_gives_a_row_for_each_stimulus_and_original(tmp_path, cli):
    small = {"size": 64, "network": "vgg16", "iterations": 3, "scales": 2, "neighborhood": 5, "code": LAB_CODE}
    manifest = write_manifest(tmp_path, 1, models=list(MODELS), defaults=small)
    assert factory.run(manifest, workers=1).complete
    assert f"{3 * len(MODELS)} images" in cli("statistics", manifest, "--to", "new/all.parquet")
    table = pd.read_parquet(tmp_path / "new/all.parquet")
    assert set(table["id"].dropna()) == {row["id"] for row in rows(manifest)}
    assert (table.groupby("model")["role"].agg(list).map(tuple) == ("original", "stimulus", "stimulus")).all()
    for _, row in table.iterrows():
        names = list(json.loads(row["shapes"]))
        assert {f"stat_{name}" for name in names} == set(row.filter(like="stat_").dropna().index)
        for name in names:
            has_value = np.isfinite(group(row, name))
            if row["model"] in ("luminance-metamer", "energy-metamer"):
                # The windows that are left out are NaN. They depend on the frame alone, and are the same in every row.
                first_row = table[table["model"] == row["model"]].iloc[0]
                assert (has_value == ~np.isnan(group(first_row, name))).all()
                assert has_value.mean() > 0.3, (row["model"], name)
            else:
                assert has_value.all(), (row["model"], name)
            assert group(row, name).any(), (row["model"], name)

    # The loss that the run recorded follows from the file alone.
    original, stimulus, _ = (row for _, row in table[table["model"] == "conv1"].iterrows())
    upper_triangle = np.zeros((64, 64))
    upper_triangle[np.triu_indices(64)] = group(stimulus, "relu1_1")[0] - group(original, "relu1_1")[0]
    gram_error = upper_triangle + np.triu(upper_triangle, 1).T
    (stored,) = rows(manifest, f"SELECT loss_after_matching AS loss FROM stimuli WHERE id = '{stimulus['id']}'")
    assert 1e9 * np.mean(gram_error**2) / 4 == pytest.approx(stored["loss"], rel=1e-3)

    # Without the manifest, the built-in models give the same values.
    assert factory.statistics(tmp_path / "out", tmp_path / "new/all.parquet", "model != 'custom'") == len(table) - 3
    again = pd.read_parquet(tmp_path / "new/all.parquet").set_index(["model", "image"])["stat_pixel_moments"].dropna()
    first = table.set_index(["model", "image"])["stat_pixel_moments"]
    assert len(again) == 12
    assert all(np.array_equal(values, first[key]) for key, values in again.items())


def test_the_groups_of_ps_are_the_original_softwares():
    expected = np.load(DATA / "ps/gravel_stats.npz")
    groups = built(MODELS["ps"](), (256, 256)).statistics(read_gray("ps/gravel.png").float()[None, None])
    ours = {name: values[0].numpy() for name, values in groups.items()}
    gains = (255 * 4.0 ** np.arange(5))[:, None, None] ** 2  # its values grow fourfold at each scale
    pairs = [
        (ours["pixel_moments"] * [255, 255**2, 1, 1], expected["pixel_stats"][:4]),
        (ours["pixel_range"] * 255, expected["pixel_stats"][4:]),
        (ours["lowpass_skew_kurtosis"].T, [expected["lowpass_skew"], expected["lowpass_kurt"]]),
        (ours["lowpass_autocovariance"] * gains, expected["autocorr_real"]),
        (ours["magnitude_autocovariance"] * gains[:4, None], expected["autocorr_mag"]),
        (ours["magnitude_across_orientations"] * gains[:4], expected["cousin_mag_corr"][:4]),
        (ours["magnitude_across_scales"] * gains[:3], expected["parent_mag_corr"][:3]),
        (ours["real_across_orientations"] * gains[:4], expected["cousin_real_corr"][:4, :4, :4]),
        (ours["phase_across_scales"] * gains[:3], expected["parent_real_corr"][:3, :4]),
    ]
    for values, reference in pairs:
        assert np.linalg.norm(values - reference) < 2e-4 * np.linalg.norm(reference)


def test_sources_that_keep_their_own_sizes(tmp_path):
    for side in 64, 96:
        save(tmp_path / f"photos/{side}.png", texture(side, (side, side)))
    entry = {"model": ["ps", "fs-texform"], "prepare": "none", "scales": 2, "neighborhood": 3, "iterations": 3}
    assert factory.run(write_manifest(tmp_path, 0, models=[entry], seeds=1)).complete
    assert factory.statistics(tmp_path / "out", tmp_path / "s.parquet") == 8
    originals = pd.read_parquet(tmp_path / "s.parquet").query("model == 'ps' and role == 'original'")
    means = [texture(side, (side, side)).mean() / 255 for side in (64, 96)]
    assert np.stack(originals["stat_pixel_moments"])[:, 0] == pytest.approx(means, abs=1e-5)


def test_it_overwrites_nothing_else_and_leaves_no_half_file(tmp_path):
    manifest = write_manifest(tmp_path, models=[TINY])
    factory.run(manifest)
    for other in "out/catalog.parquet", "manifest.yaml", "photos":
        assert "did not write it" in problems(factory.statistics, manifest, tmp_path / other)
    assert "keeps no stimuli" in problems(factory.statistics, manifest, tmp_path / "s.parquet", "seed = 9")
    (tmp_path / "out" / rows(manifest)[-1]["image"]).write_bytes(b"")
    with pytest.raises(factory.Damaged):
        factory.statistics(manifest, tmp_path / "s.parquet")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["manifest.yaml", "out", "photos"]


def test_a_color_stimulus_is_measured_beside_its_own_original_whatever_else_is_measured(tmp_path):
    store = LocalStore(tmp_path / "out")
    chance = np.random.default_rng(0)
    params = json.dumps({"color": True, "prepare": "none", "scales": 1, "neighborhood": 3})
    for source in "a", "b":
        stimulus, original = (encode_png(chance.integers(65536, size=(3, 32, 32), dtype=np.uint16)) for _ in range(2))
        store.put(f"images/{source}.png", stimulus)
        row = {"id": source, "source": source, "model": "ps", "variant": "ps", "params": params}
        row |= {"image": f"images/{source}.png", "image_sha256": hashlib.sha256(stimulus).hexdigest()}
        log_files.append(store, JOURNAL, [row | {"original": originals.keep(store, original)}])

    factory.statistics(tmp_path / "out", tmp_path / "both.parquet")
    factory.statistics(tmp_path / "out", tmp_path / "alone.parquet", "source = 'b'")
    both = parquet.read_table(tmp_path / "both.parquet")
    assert both[2:].to_pylist() == parquet.read_table(tmp_path / "alone.parquet").to_pylist()
