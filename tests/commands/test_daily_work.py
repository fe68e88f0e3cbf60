"""`try`, `remove`, `exclude`, estimates, `status`, and notebooks."""

import base64
import io
import pickle
import shutil
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from PIL import Image

import factory
from factory.errors import SynthesisFailed
from factory.store import files
from factory.store.activity import ActivityFile
from factory.store.local import LocalStore
from factory.store.schema import JOURNAL
from factory.synthesis import engine
from harness.studies import TINY, assert_sound, rows, save, texture, write_manifest
from tests.support import LAB_CODE, problems

SMALL = {name: value for name, value in TINY.items() if name not in ("model", "name")}


@pytest.mark.slow
def test_try_lays_out_a_sweep_with_the_pixels_of_a_run(tmp_path, cli):
    factory.run(manifest := write_manifest(tmp_path, 1))
    given = [f"{name}={value}" for name, value in SMALL.items()]
    said = cli(
        "try", "photos/p0.png", "ps,phase-scrambled", *given, "seed=0,1", "match=histogram,none", "--to", "a.png"
    )
    assert said.count("seed 1") == 4
    sheet = np.asarray(Image.open(tmp_path / "a.png"))[..., 0]
    stored = np.rint(np.asarray(Image.open(tmp_path / "out" / rows(manifest)[1]["image"])) / 257)
    assert (np.lib.stride_tricks.sliding_window_view(sheet[:200], (1, 32)) == stored[9]).all((2, 3)).any()


@pytest.mark.slow
def test_try_names_its_problems_and_shows_a_failure_as_a_tile(tmp_path):
    photo = save(tmp_path / "photo.png", texture(0))
    for options, cause in [
        ({"scael": 2}, "did you mean 'scales'"),
        ({"seed": range(65)}, "1 to 64"),
        ({"to": photo, **SMALL}, "did not write it"),
        ({"to": "sheet.jpg"}, "must end in .png"),
        ({"size": [256, 250]}, "use 224x224 or 256x256"),
    ]:
        assert cause in problems(factory.try_out, photo, "ps", **options)
    stripes = np.mgrid[:64, :64][1] % 2 > 0
    for _ in range(2):  # the second replaces the first
        sheet = factory.try_out(stripes, "ps", tmp_path / "a.png", size=64, scales=2, iterations=[3, 200])
    assert [isinstance(one, SynthesisFailed) for one in sheet.results.values()] == [False, True]
    assert len(factory.try_out(photo, "custom", code=LAB_CODE, size=32, iterations=[2, 3]).results) == 2


@pytest.mark.slow
def test_remove_lists_first_and_frees_the_name(tmp_path, cli):
    factory.run(manifest := write_manifest(tmp_path))
    out, before = tmp_path / "out", rows(manifest)
    assert "--yes would remove 4" in cli("remove", out, "--where", "variant = 'tiny'") and rows(out) == before
    other = [TINY | {"scales": 1}]
    assert "already stands for" in problems(factory.run, write_manifest(tmp_path, models=other))
    with ActivityFile(LocalStore(out), "run"):
        assert "a run is writing" in problems(factory.remove, out, "true", yes=True)
    assert len(factory.remove(out, "variant = 'tiny'", yes=True).rows) == 4
    assert_sound(out, 0)
    assert not list(out.glob("images/*/*.png")) and factory.run(manifest).made == 4
    assert {row["variant"] for row in rows(out)} == {"tiny"} and factory.verify(out, repair=True).is_whole
    assert len(rows(out)) == 4 and not factory.remove(out, "seed = 9", yes=True).is_done


@pytest.mark.slow
def test_remove_says_so_where_people_have_answered(tmp_path, cli):
    factory.run(manifest := write_manifest(tmp_path))
    answered = rows(manifest)[0]
    (tmp_path / "a.csv").write_text(f"participant,id,recognized\na,{answered['id']},1\n")
    factory.screen(manifest, tmp_path / "a.csv")
    assert "People have answered 1" in cli("remove", manifest, "--where", "seed = 0")
    assert (
        "nothing was removed" in problems(factory.remove, manifest, "seed = 0", yes=True) and len(rows(manifest)) == 4
    )
    factory.remove(manifest, "seed = 0", yes=True, with_answers=True)
    assert factory.verify(manifest, repair=True, prune=True).is_whole and len(rows(manifest)) == 2
    assert (tmp_path / "out" / answered["image"]).exists()
    assert factory.run(manifest).made == 2 and rows(manifest)[0]["recognized_fraction"] == 1


@pytest.mark.parametrize(
    ("exclude", "left"),
    [
        ("photos/a.png", "b[1] old/a old/c sample"),
        (["A.PNG", "sample:gravel"], "b[1] old/c"),
        (["./photos/old/"], "a b[1] sample"),
        (["photos\\*.png"], "old/a old/c sample"),
        (["b[1].png", "**/c.*"], "a old/a sample"),
        ("photos", "sample"),
        ([], "a b[1] old/a old/c sample"),
    ],
)
def test_exclude(tmp_path, exclude, left):
    for name in "a", "b[1]", "old/a", "old/c":
        save(tmp_path / f"Study [2]/photos/{name}.png", texture(0))
    manifest = write_manifest(tmp_path / "Study [2]", 0, images=["photos", "sample:gravel"], exclude=exclude)
    names = [source.file.name for source in factory.plan(manifest).study.sources]
    assert [name.removeprefix("photos/").removesuffix(".png").removesuffix(":gravel") for name in names] == left.split()


def test_an_excluded_file_is_never_read_and_a_wrong_name_is_refused(tmp_path):
    (save(tmp_path / "photos/broken.png", texture(0))).write_bytes(b"x")
    assert factory.plan(write_manifest(tmp_path, exclude="broken.png")).left == 4
    assert "matches none" in problems(factory.plan, write_manifest(tmp_path, exclude=["broken.png", "p9.png"]))
    assert "leaves no image" in problems(factory.plan, write_manifest(tmp_path, exclude="*.png"))


@pytest.mark.slow
def test_plan_estimates_the_disk_and_learns_the_time_from_the_output(tmp_path, cli):
    models = [TINY | {"size": 128, "color": True}, {"model": "custom", "code": LAB_CODE, "size": 64, "iterations": 3}]
    manifest = write_manifest(tmp_path, models=models, resources={"workers": 1})
    costs = factory.plan(manifest).estimate()
    assert costs.workers == 1 and all(seconds > 0 for seconds in costs.seconds_each.values())
    factory.run(manifest)
    assert 0.5 < costs.disk_bytes / sum(path.stat().st_size for path in (tmp_path / "out").rglob("*.p*")) < 2
    more = factory.plan(write_manifest(tmp_path, models=models, seeds=1000)).estimate()
    measured = np.median([row["total_seconds"] for row in rows(manifest) if row["model"] == "ps"])
    assert more.seconds_each["tiny"] == pytest.approx(measured) and more.seconds > 1996 * measured / more.workers
    assert "of memory and" in cli("plan", manifest)


def test_the_rate_counts_only_the_time_in_which_something_was_made(tmp_path):
    factory.run(write_manifest(tmp_path, 1, seeds=1))
    (row,), later = rows(tmp_path / "out"), datetime.now(UTC) + timedelta(hours=1)
    # Two workers side by side for 2 s, a pause, and a batch of four in 4 s.
    spans = [(2, 2, "a"), (2, 2, "b"), *[(300, 1, "a")] * 4]
    made = [
        row | {"id": str(index), "finished_at": later + timedelta(seconds=end), "total_seconds": seconds, "host": host}
        for index, (end, seconds, host) in enumerate(spans)
    ]
    files.append(LocalStore(tmp_path / "out"), JOURNAL, made)
    assert factory.status(tmp_path / "out").per_minute == pytest.approx(60)


def test_failures_that_no_longer_apply_are_dropped(tmp_path, monkeypatch):
    out, make = tmp_path / "out", engine.make
    monkeypatch.setattr(engine, "make", lambda model, *rest: [SynthesisFailed("no")])
    factory.run(manifest := write_manifest(tmp_path, 3, seeds=1))
    other = shutil.copy(manifest, tmp_path / "other.yaml")
    monkeypatch.setattr(engine, "make", make)
    other.write_text(other.read_text().replace('["photos"]', '["photos/p0.png"]'))
    save(tmp_path / "photos/p0.png", texture(9))
    factory.run(other)  # the edited picture works, and the other two are not this manifest's concern
    assert factory.status(out).failed == 2
    factory.run(write_manifest(tmp_path, seeds=1, exclude=["p1.png", "p2.png"]))
    assert factory.status(out).failed == 0 and not factory.status(out).errors


def test_a_result_has_its_original_and_still_unpacks():
    result = pickle.loads(pickle.dumps(factory.synthesize(texture(0, (32, 32)), "ps", **SMALL)))
    image, scores = result
    assert image is result.image and np.allclose(255 * result.original, texture(0, (32, 32)), atol=0.01)
    assert "ps_" in repr(result) and scores["iterations"] == 4


@pytest.mark.slow
def test_a_notebook_shows_progress_and_the_result(tmp_path):
    import nbformat
    from nbclient import NotebookClient

    class Recording(NotebookClient):
        def _update_display_id(self, display_id, message):
            bars.append(message["content"]["data"].get("text/html", ""))

    write_manifest(tmp_path)
    bars, cells = (
        [],
        ["import factory; factory.run('manifest.yaml');", f"factory.synthesize('photos/p0.png', 'ps', **{SMALL})"],
    )
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    Recording(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    assert any("<progress" in bar and "of 4 made" in bar for bar in bars) and any("preparing" in bar for bar in bars)
    picture = Image.open(io.BytesIO(base64.b64decode(notebook.cells[1].outputs[-1].data["image/png"])))
    assert picture.width > 2 * 32
