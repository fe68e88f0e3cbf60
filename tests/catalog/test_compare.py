"""`factory compare`, on rows whose MS-SSIM is set by hand."""

import pytest

import factory
from factory.store.records import log_files
from factory.store.schema import JOURNAL
from factory.store.storage.local import LocalStore
from tests.support import problems


def store_scores(out, variant, scores_by_source):
    """Each source has one score for each seed."""
    rows = []
    for source, scores in scores_by_source.items():
        for seed, score in enumerate(scores):
            identity = {"id": f"{variant} {source} {seed}", "model": "ps", "variant": variant, "source": source}
            rows.append(identity | {"seed": seed, "original": source, "ms_ssim": score})
    log_files.append(LocalStore(out), JOURNAL, rows)


def test_seeds_are_averaged_first_and_only_shared_sources_count(tmp_path):
    store_scores(tmp_path, "fine", {"cat": [0.9, 0.8, 0.4], "dog": [0.5], "mug": [0.0]})
    store_scores(tmp_path, "coarse", {"cat": [0.3], "dog": [0.2, 0.4]})
    (pair,) = factory.compare(tmp_path, "fine", "coarse").pairs
    # The means are 0.7 and 0.3 for the cat, and 0.5 and 0.3 for the dog. So the squares are 0.16 and 0.04.
    assert pair == {
        "variant_a": "fine",
        "variant_b": "coarse",
        "sources": 2,
        "mean": pytest.approx(0.1),
        "sd": pytest.approx(0.12 / 2**0.5),
        "ms_ssim_a": pytest.approx(0.6),
        "ms_ssim_b": pytest.approx(0.3),
    }


def test_a_pair_is_refused_if_either_side_lacks_a_score(tmp_path):
    store_scores(tmp_path, "fine", {"cat": [0.9], "dog": [0.5]})
    store_scores(tmp_path, "coarse", {"cat": [0.3], "dog": [None]})
    for a, b in ("fine", "coarse"), ("coarse", "fine"):
        assert "have no MS-SSIM for dog" in problems(factory.compare, tmp_path, a, b)
