"""A command that is killed at any point is finished by giving it again, and leaves nothing behind."""

import json
import re
import shutil
import subprocess
import sys

import pyarrow as pa
import pytest
from pyarrow import parquet

import factory
from factory.store.activity import ActivityFile
from factory.store.folders import new_file, new_folder
from factory.store.storage.local import LocalStore
from harness.studies import ROOT, assert_sound, rows, write_manifest
from tests.support import DATA, contents, problems

pytestmark = pytest.mark.slow

EVERYTHING = "SELECT * EXCLUDE (finished_at), epoch(finished_at) FROM stimuli ORDER BY id"


class Killed(BaseException):
    pass


def run_until_killed(monkeypatch, command, moment):
    """Kills the command at a moment such as "put journal": its first `put` of a key that begins with "journal".

    Nothing is written or deleted from then on.
    """
    operation, prefix = moment.split()
    refused_keys = []

    def killable(name, method):
        def call(store, key, *arguments):
            if refused_keys or (name.startswith(operation) and key.startswith(prefix)):
                refused_keys.append(key)
                raise Killed
            return method(store, key, *arguments)

        return call

    with monkeypatch.context() as patch, pytest.raises(Killed):
        for name in "put", "put_file", "delete":
            patch.setattr(LocalStore, name, killable(name, getattr(LocalStore, name)))
        command()


def records_without_checksums(out):
    return [path for path in out.glob("*/**/*.parquet") if not re.search(r"-\w{16}-\w{32}\.parquet$", path.name)]


@pytest.mark.parametrize("moment", ["put spare/originals", "delete journal", "put spare/notes/responses"])
def test_a_conversion_from_format_1_is_finished_after_a_kill(tmp_path, monkeypatch, moment):
    out = shutil.copytree(DATA / "format1/out", tmp_path / "out")
    before = rows(out, EVERYTHING)
    run_until_killed(monkeypatch, lambda: factory.verify(out, repair=True), moment)
    assert records_without_checksums(out)
    verdict = factory.verify(out, repair=True)
    assert verdict.is_whole
    assert "conversion from format 1 was cut short" in " ".join(verdict.faults)
    assert not records_without_checksums(out)
    assert contents(out / "spare/originals") == contents(out / "originals")
    assert contents(out / "spare/notes") == contents(out / "notes")
    assert rows(out, EVERYTHING) == before


def test_a_value_that_changes_during_a_half_done_conversion_is_not_published(tmp_path, monkeypatch):
    out = shutil.copytree(DATA / "format1/out", tmp_path / "out")
    before = rows(out, EVERYTHING)
    run_until_killed(monkeypatch, lambda: factory.verify(out, repair=True), "put spare/originals")
    (path,) = out.glob("journal/*")
    table = parquet.read_table(path)
    seeds = pa.array([seed + 8 for seed in table["seed"].to_pylist()], table["seed"].type)
    parquet.write_table(table.set_column(table.column_names.index("seed"), "seed", seeds), path)
    factory.verify(out, repair=True)
    assert rows(out, EVERYTHING) == before


def start_python(code):
    """Returns a process that has run the code up to its first printed line."""
    process = subprocess.Popen([sys.executable, "-c", code], cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    process.stdout.readline()
    return process


def start_writing(to):
    """Returns a process that has begun to write a set, and waits for a line of input."""
    code = f"""from factory.store.folders import new_folder
with new_folder({str(to)!r}, "set") as folder:
    (folder / "a.png").write_text("")
    print(flush=True)
    input()"""
    return start_python(code)


@pytest.mark.parametrize("second_name", ["set", "other"])
def test_the_hidden_folder_of_a_killed_pick_is_cleared_and_that_of_a_living_one_is_not(tmp_path, second_name):
    with start_writing(tmp_path / "living") as living, start_writing(tmp_path / "set") as killed:
        killed.kill()
        killed.wait()
        assert len(list(tmp_path.glob(".*"))) == 2
        factory.pick(DATA / "format2/out", tmp_path / second_name)
        living.communicate(b"\n")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["living", second_name]
    assert (tmp_path / "living/a.png").exists()


def test_what_0_2_0_left_is_cleared_and_a_users_hidden_folder_stays(tmp_path):
    for name in ".set-0123abcd/stimulus-factory.json", ".a.csv-0123abcd/a.csv", ".set-20260105/notes.txt":
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text("{}")
    with new_folder(tmp_path / "set", "set"), new_file(tmp_path / "a.csv", lambda path: False) as path:
        path.write_text("")
    assert sorted(path.name for path in tmp_path.iterdir()) == [".set-20260105", "a.csv", "set"]


def test_a_folder_that_another_machine_has_cleared_is_never_handed_over(tmp_path):
    def write():
        with new_folder(tmp_path / "set", "set") as folder:
            shutil.rmtree(folder.parent)
            folder.mkdir(parents=True)

    assert "another command" in problems(write)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", [".DS_Store", "Thumbs.db", "desktop.ini", "._.DS_Store"])
def test_a_folder_that_was_only_looked_at_counts_as_empty(tmp_path, name):
    to = tmp_path / "set"
    to.mkdir()
    (to / name).write_bytes(b"\0")
    (to / ".notes").write_text("mine")
    assert "is not empty" in problems(new_folder(to, "set").__enter__)
    (to / ".notes").unlink()
    with new_folder(to, "set"):
        pass
    assert json.loads((to / "stimulus-factory.json").read_text()) == {"kind": "set"}


def test_the_marker_decides_what_is_a_set(tmp_path):
    out = shutil.copytree(DATA / "format2/out", tmp_path / "out")
    picked = factory.pick(out, tmp_path / "set").folder
    for name in "SHA256SUMS", "stimuli.csv":
        shutil.copy(picked / name, out)
    verdict = factory.verify(out, repair=True)
    assert verdict.is_whole
    assert not verdict.is_set

    for folder in out, picked:
        (folder / "stimulus-factory.json").unlink()
        verdict = factory.verify(folder)
        assert verdict.is_set == (folder == picked)
        assert verdict.faults == ["stimulus-factory.json is missing"]


@pytest.fixture
def answered(tmp_path):
    """An output of four stimuli. Of the two with seed 0, one has been answered."""
    factory.run(write_manifest(tmp_path))
    out = tmp_path / "out"
    (tmp_path / "a.csv").write_text(f"participant,id,recognized\na,{rows(out)[0]['id']},1\n")
    factory.screen(out, tmp_path / "a.csv")
    return out


def images(out):
    return {path.relative_to(out).as_posix() for path in out.glob("images/*/*.png")}


@pytest.mark.parametrize("moment", ["put spare/notes/retractions", "put catalog.parquet", "delete images"])
def test_a_removal_is_finished_after_a_kill(answered, monkeypatch, moment):
    def remove():
        return factory.remove(answered, "seed = 0", yes=True, with_answers=True)

    kept_images = {row["image"] for row in rows(answered) if row["seed"] == 1 or row["n_responses"]}
    run_until_killed(monkeypatch, remove, moment)
    assert remove().finished_earlier
    assert set(assert_sound(answered, 2)["seed"]) == {1}
    assert images(answered) == kept_images
    verdict = factory.verify(answered)
    assert verdict.is_whole
    assert not verdict.remarks
    assert not remove().finished_earlier


def test_finishing_a_removal_spares_a_stimulus_that_was_made_again(answered):
    factory.remove(answered, "seed = 1", yes=True)
    assert factory.run(answered.parent / "manifest.yaml").made == 2
    factory.remove(answered, "false", yes=True)
    assert_sound(answered, 4)


def test_no_run_waits_for_a_removal_that_was_killed_on_this_machine(tmp_path):
    code = f"""import pathlib
from factory.store.storage import local
from factory.store import activity
with activity.pruning(local.LocalStore(pathlib.Path({str(tmp_path)!r}))):
    print(flush=True)
    input()"""
    with start_python(code) as process, ActivityFile(LocalStore(tmp_path), "run") as run:
        assert run.others("prune")
        process.kill()
        process.wait()
        assert not run.others("prune")


@pytest.mark.parametrize("lost", [("notes", "spare"), ("notes/retractions", "spare/notes/retractions")])
def test_what_was_removed_stays_removed_when_both_copies_of_the_notes_are_lost(answered, lost):
    factory.remove(answered, "seed = 0", yes=True, with_answers=True)
    before = rows(answered)
    kept_images = images(answered)
    for folder in lost:
        shutil.rmtree(answered / folder)
    assert rows(answered) == before
    assert "2 rows that removed/ still holds" in " ".join(factory.verify(answered, repair=True).faults)
    factory.remove(answered, "false", yes=True)
    assert set(assert_sound(answered, 2)["seed"]) == {1}
    assert images(answered) == kept_images
    assert factory.run(answered.parent / "manifest.yaml").made == 2
    assert_sound(answered, 4)


@pytest.mark.parametrize("harm", ["delete", "damage"])
def test_the_third_copy_of_the_removals_is_written_again(answered, harm):
    factory.remove(answered, "seed = 1", yes=True)
    (path,) = answered.glob("removed/*")
    if harm == "delete":
        path.unlink()
    else:
        path.write_bytes(b"x")
    assert "removed/ lacks its copy" in " ".join(factory.verify(answered).remarks)
    assert factory.verify(answered, repair=True).is_whole
    for folder in "notes", "spare":
        shutil.rmtree(answered / folder)
    assert [row["seed"] for row in rows(answered)] == [0, 0]
