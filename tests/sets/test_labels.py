"""Labels reach a set's table and its trial lists as the text that they were."""

import pandas as pd
import pytest

import factory
from factory.catalog.csv_files import for_experiments, unguarded
from tests.sets.studies import KINDS_BY_SOURCE

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("sets")]


LABELS = ["[unknown]", "[1, 2]", "None", "NA", "007", "1,000", "1e5", "inf", "=1+1", "-x", "≥5 cm", "'90s", 'a"b, c']


def test_labels_stay_text_for_psychopy_and_spreadsheets(study):
    cells = (
        {"path": list(KINDS_BY_SOURCE)} | {f"k{index}": label for index, label in enumerate(LABELS)} | {"n": "-1.50"}
    )
    pd.DataFrame(cells).to_csv(study / "t.csv", index=False)
    factory.pick(study / "manifest.yaml", study / "set", best=1)
    factory.naming_trials(study / "set", study / "naming")
    factory.oddity_trials(study / "set", study / "oddity", repeats=1, observers=1)
    for table in "set/stimuli.csv", "naming/trials.csv", "oddity/trials.csv":
        row = pd.read_csv(study / table).iloc[0]  # as PsychoPy does, before it runs what stands in brackets
        found = [row[f"label_k{index}"] for index in range(len(LABELS))]
        assert list(map(unguarded, found)) == LABELS
        assert not any(text[0] in "[=-" for text in found)
        assert row["label_n"] == -1.5
    assert [for_experiments(text) for text in ("cat", "", "12", "0.5", "1e-05")] == ["cat", "", "12", "0.5", "1e-05"]
