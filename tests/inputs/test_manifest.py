import json
import random
import unicodedata
from contextlib import suppress

import openpyxl
import pytest

import factory
from factory.errors import Problems
from factory.inputs.manifest.image_list import find_sources
from factory.inputs.manifest.reading import read_manifest
from factory.inputs.study.building import load_study
from factory.inputs.study.variants import identify
from factory.inputs.tables import read_table
from factory.inputs.text import read_text
from factory.store.schema import stimulus_id
from harness.studies import ROOT, TINY, save, texture, write_manifest
from tests.support import DATA, problems

CLEAN = """\
output: out
images:
  - photos/é*.png
models:
  - {model: ps, name: no, size: 64x96, scales: 2, iterations: [10, 100]}
seeds: [7, 10]
"""


def read(folder, content):
    path, found = folder / "manifest.yaml", Problems()
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    manifest = read_manifest(path, found)
    found.raise_any()
    return manifest


def names(folder, *images, **keys):
    return [source.file.name for source in load_study(write_manifest(folder, 0, images=images, **keys)).sources]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1252"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n  ", "\n\t").replace("output: ", "output:\t"),
        CLEAN.replace("\n  ", "\n\xa0\xa0"),
        CLEAN.replace("models", "Models").replace("ps", "PS").replace("64x96", "64 X 96"),
        CLEAN.replace("10", "010").replace("0100", "1e2"),
        CLEAN.replace("out\n", "“out”\n"),
        unicodedata.normalize("NFD", CLEAN),
    ],
)
def test_a_manifest_reads_the_same_however_it_was_saved(tmp_path, content):
    manifest = read(tmp_path, content)
    assert manifest == read(tmp_path, CLEAN)
    assert [(entry.name, entry.setting.iterations) for entry in manifest.entries] == [("no", 10), ("no", 100)]
    assert manifest.seeds == [7, 10]


def test_all_problems_come_together_each_with_its_way_out(tmp_path):
    save(tmp_path / "flat.png", texture(0) * 0)
    save(tmp_path / "tiny.png", texture(0, (8, 8)))
    (tmp_path / "text.png").write_text("hello")
    (tmp_path / "manifest.yaml").write_text("""
        output: out
        seed: 3
        output: again
        images: [flat.png, tiny.png, text.png, "nothing/*.jpg", sample:gravle]
        models: [conv6, {model: ps, iteratons: 3}, {model: ps, size: 250}, ps, {model: ps, size: 256}]
    """)
    text = problems(factory.plan, tmp_path / "manifest.yaml")
    for part in (
        "did you mean 'seeds'",
        "line 4: the key 'output' appears twice",
        "flat.png: is flat",
        "tiny.png: is only 8x8",
        "text.png: is not an image",
        "nothing/*.jpg: matches no picture",
        "did you mean 'gravel'",
        "unknown model 'conv6'",
        "did you mean 'iterations'",
        "use 224x224 or 256x256",
        "listed twice",
    ):
        assert part in text
    assert not (tmp_path / "out").exists()


BOMB = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"a{i}: &a{i} [{', '.join([f'*a{i - 1}'] * 9)}]\n" for i in range(1, 10)
)
SWEEP = f"models: [{{model: ps, iterations: {list(range(1, 999))}, size: {list(range(256, 9999, 32))}}}]"


@pytest.mark.parametrize(
    "line",
    ["seeds: 1000000000", BOMB, "a: &a [*a]", SWEEP, "models: [{model: ps, size: 64000}]", "#" * 2**21],
    ids=range(6),
)
def test_absurd_input_meets_a_limit(tmp_path, line):
    assert "limit" in problems(read, tmp_path, f"output: out\nimages: [a]\n{line}")


def test_too_many_stimuli_are_refused(tmp_path):
    assert "limit of 10,000,000" in problems(factory.plan, write_manifest(tmp_path, 11, seeds=10**6))


@pytest.mark.parametrize("seed", range(10))
def test_a_sweep_is_the_product_of_its_lists_with_distinct_names_and_ids(tmp_path, seed):
    chance = random.Random(seed)
    pools = {"scale": [0.3, 0.5, 0.51], "aspect": [1, 1.5, 2], "iterations": [5, 140], "size": [256, "256x320", 640]}
    sweeps = {key: chance.sample(values, chance.randint(1, len(values))) for key, values in pools.items()}
    entry = {"model": "fast-fs-texform", **sweeps} | ({"name": "mine"} if seed % 2 else {})
    variants = [
        identify(one, tmp_path)
        for one in read(tmp_path, json.dumps({"output": "o", "images": "i", "models": [entry]})).entries
    ]
    expected = len(sweeps["scale"]) * len(sweeps["aspect"]) * len(sweeps["iterations"]) * len(sweeps["size"])
    ids = {stimulus_id({"source": "a", "source_sha256": "b", "seed": 0} | variant.recipe) for variant in variants}
    assert len(variants) == len({variant.name for variant in variants}) == len(ids) == expected


@pytest.mark.parametrize(
    "entry", ["ps", "{model: ps, scales: 4.0, size: 256x256, name: other}", "{model: PS, scales: 04}"]
)
def test_ids_are_pinned_and_do_not_depend_on_spelling(tmp_path, entry):
    (one,) = read(tmp_path, f"{{output: o, images: i, models: [{entry}]}}").entries
    recipe = identify(one, tmp_path).at_revision(1).recipe
    row = {"source": "photos/é.png", "source_sha256": "0" * 64, "seed": 3} | recipe
    assert stimulus_id(row) == "9b952adb8c1b0a5a870ea3b1722568e9"


def test_defaults_go_to_the_models_that_have_them(tmp_path):
    manifest = read(
        tmp_path,
        "{output: o, images: i, defaults: {network: vgg16, iterations: 9}, "
        "models: [ps, {model: conv1, iterations: 2}]}",
    )
    ps, conv1 = (entry.setting for entry in manifest.entries)
    assert (ps.iterations, conv1.iterations, conv1.network) == (9, 2, "vgg16")


VARIANTS = {"quickstart": 3, "wallis2017": 7, "deza2019": 7, "color": 3, "continua": 13, "controls": 4}
VARIANTS |= {"larger": 2, "layers": 3, "scenes": 2, "naturalness": 5, "texforms": 1}


@pytest.mark.parametrize("path", sorted((ROOT / "manifests").glob("*.yaml")), ids=lambda path: path.stem)
def test_the_shipped_manifests_are_valid(path):
    problems = Problems()
    manifest = read_manifest(path, problems)
    assert find_sources(manifest, problems).files and not problems.found
    assert len(manifest.entries) == VARIANTS[path.stem]


def test_scans_find_pictures_and_skip_clutter_and_outputs(tmp_path):
    folder = tmp_path / "study [2]"
    for index, name in enumerate(
        ["a/x.png", "b/x.png", "b/IMG.JPG", "b/deep/y [1].png", "out/stray.png", "a/.cache/z.png"]
    ):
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


TABLE = "path,Category,Real size\nphotos/é.png,café,007\nphotos/b.png,tool,\n"


@pytest.mark.parametrize(
    "content",
    [
        TABLE.encode(),
        TABLE.encode("utf-8-sig"),
        TABLE.replace(",", ";").replace("\n", "\r\n").encode("cp1252"),
        TABLE.replace(",", "\t").encode("utf-16"),
        TABLE.replace("\n", "\r").encode(),
        TABLE.replace(" ", "\xa0").encode(),
        ("My objects, 2026\n\n" + TABLE.replace("path", " PATH ").replace("\nphotos/b", "\n,,\nphotos\\b")).encode(),
        ("sep=;\n" + TABLE.replace(",", " ; ").replace("\n", ";;\n")).encode(),
        b'"","path","Category","Real.size"\n"1","photos/e\xcc\x81.png","caf\xc3\xa9","007"\n"2","photos/b.png","tool",""',
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, content):
    save(tmp_path / unicodedata.normalize("NFD", "photos/é.png"), texture(0))
    save(tmp_path / "photos/b.png", texture(1))
    (tmp_path / "objects.csv").write_bytes(content)
    study = load_study(write_manifest(tmp_path, 0, images=["objects.csv"]))
    assert {source.file.name: source.file.labels for source in study.sources} == {
        "photos/é.png": {"category": "café", "real_size": "007"},
        "photos/b.png": {"category": "tool", "real_size": ""},
    }


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("file,kind\nphotos/p0.png,a", "no column 'path'"),
        ("path,kind\nphotos/p0.png,a,b", "line 2: has a cell with no heading"),
        ('path,kind\nphotos/p0.png,"a\nphotos/p1.png,b', "never closed"),
        ("path,kind,Kind\nphotos/p0.png,a,b", "more than one column"),
        ("path,kind\nphotos/p0.png,a\nphotos/p0.png,b", "different labels"),
        ("path,kind\nphotos/p9.png,a", "line 2: there is no file"),
        ("PK\x03\x04", "workbook"),
    ],
)
def test_an_ambiguous_table_names_the_cause(tmp_path, content, cause):
    (tmp_path / "objects.csv").write_text(content)
    assert cause in problems(factory.plan, write_manifest(tmp_path, images=["objects.csv"]))


@pytest.mark.parametrize("seed", range(20))
def test_valid_utf_8_is_always_utf_8(seed):
    chance = random.Random(seed)
    text = "path,size\na.png," + "".join(chance.choices("≥€µ°é×–½ßЖ猫 5cm", k=chance.randint(1, 4)))
    assert read_text(text.encode()) == read_text(text.encode("utf-16")) == text
    assert read_text("path,size\na.png,€5 ½".encode("cp1252")) == "path,size\na.png,€5 ½"


def test_a_workbook_reads_like_its_csv(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes on another sheet"])
    sheet = book.create_sheet("objects")
    for cells in (
        ["My objects"],
        [],
        ["Path", "Size", "Code", "Alive"],
        ["photos/p0.png", 3, "007", True],
        ["photos/p1.png", 0.1 + 0.2],
    ):
        sheet.append(cells)
    sheet.merge_cells("D4:D5")
    book.save(tmp_path / "t.xlsx")
    assert [source.file.labels for source in load_study(write_manifest(tmp_path, images=["t.xlsx"])).sources] == [
        {"size": "3", "code": "007", "alive": "TRUE"},
        {"size": "0.3", "code": "", "alive": "TRUE"},
    ]
    book.copy_worksheet(sheet)
    book.save(tmp_path / "t.xlsx")
    assert "each of the sheets" in problems(read_table, (tmp_path / "t.xlsx").read_bytes(), ["path"])


def test_two_sizes_get_a_hint_and_other_files_are_not_manifests(tmp_path, cli):
    manifest = write_manifest(tmp_path, models=[TINY | {"size": [32, 48]}], seeds=1)
    assert "size: 32x48" in cli("plan", manifest) and "size: 32x48" in factory.run(manifest).remarks[0]
    (tmp_path / "t.csv").write_text("path\nphotos/p0.png")
    (tmp_path / "notes.txt").write_text("some words")
    for name in "photos/p0.png", "photos", "t.csv", "notes.txt":
        assert "not a manifest" in problems(factory.run, tmp_path / name)
