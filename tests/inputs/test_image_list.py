"""Which files a manifest's `images` and `exclude` stand for."""

from contextlib import suppress

import pytest

import factory
from factory.errors import Problems
from factory.inputs.manifest.image_list import find_sources
from factory.inputs.manifest.reading import read_manifest
from factory.inputs.study.building import load_study
from factory.store.storage.opening import open_store
from harness.studies import TINY, save, texture, write_manifest
from tests.support import DATA, problems


def names(folder, *images, **keys):
    """Returns the names of the sources of a manifest with these `images`."""
    study = load_study(write_manifest(folder, 0, images=images, **keys))
    return [source.file.name for source in study.sources]


def test_scans_find_pictures_and_skip_clutter_and_outputs(tmp_path):
    folder = tmp_path / "study [2]"
    pictures = ["a/x.png", "b/x.png", "b/IMG.JPG", "b/deep/y [1].png", "out/stray.png", "a/.cache/z.png"]
    for index, name in enumerate(pictures):
        save(folder / name, texture(index))
    for name in "._baseline.jpg", ".DS_Store", "Thumbs.db":
        (folder / "a" / name).write_bytes((DATA / "inputs/images" / name).read_bytes())
    with suppress(OSError):  # Windows keeps links for administrators
        (folder / "a/loop").symlink_to(folder / "a")
    assert names(folder, ".") == ["a/x.png", "b/IMG.JPG", "b/deep/y [1].png", "b/x.png"]
    assert names(folder, "*/x.png", "a\\x.png", "./a") == ["a/x.png", "b/x.png"]
    assert names(folder, "**/*.jpg", "b/deep/y [1].png") == ["b/IMG.JPG", "b/deep/y [1].png"]
    assert names(folder, str(folder / "a")) == [(folder / "a/x.png").as_posix()]


def test_an_output_in_the_scanned_folder_itself_is_not_taken_in(tmp_path):
    manifest = write_manifest(tmp_path, images=["."], output=".", models=[TINY], seeds=1)
    factory.run(manifest)
    factory.pick(manifest, tmp_path / "set")
    assert factory.plan(manifest).total == 2


@pytest.mark.parametrize(
    ("exclude", "left"),
    [
        ("photos/a.png", "b[1] old/a old/c sample"),
        (["A.PNG", "sample:gravel"], "b[1] old/c"),
        (["./photos/old/"], "a b[1] sample"),
        (["photos\\*.png"], "old/a old/c sample"),
        (["b[1].png", "**/c.*"], "a old/a sample"),
        ("photos", "sample"),
        ("old", "a b[1] sample"),
        ("photos/*[!0]*.png", "old/a old/c sample"),
        ([], "a b[1] old/a old/c sample"),
    ],
)
def test_exclude_takes_files_folders_patterns_and_samples(tmp_path, exclude, left):
    for name in "a", "b[1]", "old/a", "old/c":
        save(tmp_path / f"Study [2]/photos/{name}.png", texture(0))
    manifest = write_manifest(tmp_path / "Study [2]", 0, images=["photos", "sample:gravel"], exclude=exclude)
    expected = ["sample:gravel" if name == "sample" else f"photos/{name}.png" for name in left.split()]
    assert [source.file.name for source in factory.plan(manifest).study.sources] == expected


def test_an_excluded_file_is_never_read_and_a_wrong_name_is_refused(tmp_path):
    (tmp_path / "photos").mkdir()
    (tmp_path / "photos/broken.png").write_bytes(b"x")
    assert factory.plan(write_manifest(tmp_path, exclude="broken.png")).left == 4
    assert "matches none" in problems(factory.plan, write_manifest(tmp_path, exclude=["broken.png", "p9.png"]))
    assert "leaves no image" in problems(factory.plan, write_manifest(tmp_path, exclude="*.png"))


@pytest.mark.slow
def test_a_scan_of_a_bucket_skips_only_an_output_in_that_same_bucket(tmp_path, any_bucket):
    store = open_store(any_bucket)
    store.put("faces/a.png", b"")
    store.put("stimuli/b.png", b"")

    def keys_with(output):
        collected = Problems()
        manifest = read_manifest(write_manifest(tmp_path, 0, images=[any_bucket], output=output), collected)
        return [file.entry.key for file in find_sources(manifest, collected).files]

    assert keys_with(f"{any_bucket}/stimuli") == ["faces/a.png"]
    assert keys_with(f"{any_bucket}-results/stimuli") == ["faces/a.png", "stimuli/b.png"]
