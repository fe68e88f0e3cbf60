"""Studies that are made once. The files that use them share the xdist group "sets", so one process runs them all."""

import pandas as pd
import pytest

import factory
from harness.studies import TINY, save, write_manifest
from tests.sets.studies import distinct_texture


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
