import numpy as np
import pandas as pd
import pytest

import factory
from factory.errors import SynthesisFailed
from factory.synthesis import engine
from harness.studies import TINY, save, texture, write_manifest
from tests.report.report_page import HOSTILE_LABEL, TEXFORM
from tests.support import chromium

KINDS_BY_SOURCE = {"cat.png": "animate", "cup.png": "inanimate", "-it's.png": HOSTILE_LABEL}


@pytest.fixture(scope="session")
def made(tmp_path_factory):
    """A folder with `out` and its `report`: three sources, two variants and eight seeds. Seed 7 of `tiny` fails."""
    folder = tmp_path_factory.mktemp("report")
    for seed, name in enumerate(KINDS_BY_SOURCE):
        save(folder / name, np.dstack([texture(seed + channel, (64, 64)) for channel in range(3)]))
    table = pd.DataFrame({"path": KINDS_BY_SOURCE.keys(), "Kind": KINDS_BY_SOURCE.values()})
    table.to_csv(folder / "t.csv", index=False)
    manifest = write_manifest(folder, 0, images=["t.csv"], models=[TINY | {"color": True}, TEXFORM], seeds=8)

    make = engine.make

    def make_or_fail(model, members, *rest):
        seed = members[0][1]
        if model.setting.model == "ps" and seed == 7:
            return [SynthesisFailed("no luck")]
        return make(model, members, *rest)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(engine, "make", make_or_fail)
        factory.run(manifest, workers=1)
    factory.report(folder / "out", folder / "report")
    return folder


@pytest.fixture(scope="module")
def browser():
    """Playwright's event loop must not outlive a module, as other tests in the process run loops of their own."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright, chromium(playwright) as browser:
        yield browser
