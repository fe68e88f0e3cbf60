"""`verify` finds, repairs and prunes what is wrong with an output."""

import pytest

import factory
from factory.store.activity import ActivityFile
from factory.store.storage.local import LocalStore
from harness.studies import assert_sound, rows, save, texture

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("sets")]


def test_verify_repair_and_prune(study):
    out = study / "out"
    manifest = study / "manifest.yaml"
    first, second, *_, last = rows(out)
    (out / first["image"]).unlink()
    (out / second["image"]).write_bytes(b"x")
    (out / last["original"]).write_bytes(b"x")
    orphan = save(out / f"images/00/{'0' * 32}-{'0' * 12}.png", texture(0))
    own = save(out / "images/mine.png", texture(0))
    found = factory.verify(out)
    assert (found.checked, len(found.damaged), found.orphans, len(rows(out))) == (24, 2, 1, 24)
    assert found.faults == [f"{last['original']} is damaged"]

    factory.verify(out, repair=True)
    assert_sound(out, 22)
    assert factory.run(manifest, workers=1).made == 2
    with ActivityFile(LocalStore(out), "run"):
        assert factory.verify(out, prune=True).not_pruned_because
        assert orphan.exists()
    found = factory.verify(manifest, prune=True)
    assert (found.damaged, found.pruned, orphan.exists(), own.exists()) == ([], 1, False, True)
    assert assert_sound(out, 24)["generation"].sum() == 2
