"""Studies that are made once. The files that use them share the xdist group "sets", so one process runs them all."""

import shutil

import pandas as pd
import pytest

import factory
from harness.studies import TINY, save, texture, write_manifest
from tests.sets.studies import KINDS_BY_SOURCE, distinct_texture


@pytest.fixture(scope="session")
def pristine_study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    for seed, name in enumerate(KINDS_BY_SOURCE):
        save(folder / name, texture(seed, (200, 200)))
    table = pd.DataFrame({"path": KINDS_BY_SOURCE.keys(), "Kind": KINDS_BY_SOURCE.values()})
    table.to_csv(folder / "t.csv", index=False)
    models = [TINY | {"size": 176}, TINY | {"size": 176, "name": "</script>$x", "scales": 1}]
    factory.run(write_manifest(folder, 0, images=["t.csv"], models=models, seeds=3), workers=1)
    return folder


@pytest.fixture
def study(pristine_study, tmp_path):
    """A folder that a test may change, with manifest.yaml and `out`: four sources, two variants and three seeds."""
    return shutil.copytree(pristine_study, tmp_path / "study")


@pytest.fixture(scope="session")
def five_textures(tmp_path_factory):
    """The manifest of a study with two labels, one variant and two seeds. Tests must not change it."""
    folder = tmp_path_factory.mktemp("five_textures")
    paths = [f"photos/é{index}.png" for index in range(5)]
    for index, path in enumerate(paths):
        save(folder / path, distinct_texture(index))
    labels = {"Animacy": ["animate"] * 3 + ["=inanimate"] * 2, "Size": ["big", "small", "small", "big", "small"]}
    pd.DataFrame({"path": paths} | labels).to_csv(folder / "t.csv", index=False)
    manifest = write_manifest(folder, 0, images=["t.csv"], models=[TINY | {"size": 64}])
    factory.run(manifest, workers=1)
    return manifest
