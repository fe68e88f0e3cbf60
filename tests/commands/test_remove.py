"""`factory remove` takes stimuli out of an output."""

import pytest

import factory
from factory.store.activity import ActivityFile
from factory.store.storage.local import LocalStore
from harness.studies import TINY, assert_sound, rows, write_manifest
from tests.support import problems


@pytest.mark.slow
def test_remove_lists_first_and_frees_the_name(tmp_path, cli):
    manifest = write_manifest(tmp_path)
    factory.run(manifest)
    out = tmp_path / "out"
    before = rows(manifest)
    assert "--yes would remove 4" in cli("remove", out, "--where", "variant = 'tiny'")
    assert rows(out) == before
    other = [TINY | {"scales": 1}]
    assert "already stands for" in problems(factory.run, write_manifest(tmp_path, models=other))
    with ActivityFile(LocalStore(out), "run"):
        assert "a run is writing" in problems(factory.remove, out, "true", yes=True)
    assert len(factory.remove(out, "variant = 'tiny'", yes=True).rows) == 4
    assert_sound(out, 0)
    assert not list(out.glob("images/*/*.png"))
    assert factory.run(manifest).made == 4
    assert {row["variant"] for row in rows(out)} == {"tiny"}
    assert factory.verify(out, repair=True).is_whole
    assert len(rows(out)) == 4
    assert not factory.remove(out, "seed = 9", yes=True).is_done


@pytest.mark.slow
def test_remove_says_so_where_people_have_answered(tmp_path, cli):
    manifest = write_manifest(tmp_path)
    factory.run(manifest)
    answered = rows(manifest)[0]
    (tmp_path / "a.csv").write_text(f"participant,id,recognized\na,{answered['id']},1\n")
    factory.screen(manifest, tmp_path / "a.csv")
    assert "People have answered 1" in cli("remove", manifest, "--where", "seed = 0")
    assert "nothing was removed" in problems(factory.remove, manifest, "seed = 0", yes=True)
    assert len(rows(manifest)) == 4
    factory.remove(manifest, "seed = 0", yes=True, with_answers=True)
    assert factory.verify(manifest, repair=True, prune=True).is_whole
    assert len(rows(manifest)) == 2
    assert (tmp_path / "out" / answered["image"]).exists()
    assert factory.run(manifest).made == 2
    assert rows(manifest)[0]["recognized_fraction"] == 1
