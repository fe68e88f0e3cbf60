"""Reading a manifest: its YAML, its problems and limits, and the variants of its sweeps."""

import json
import math
import random
import unicodedata

import pytest

import factory
from factory.errors import Problems
from factory.inputs.manifest.image_list import find_sources
from factory.inputs.manifest.reading import read_manifest
from factory.inputs.study.variants import identify
from factory.store.schema import stimulus_id
from harness.studies import ROOT, TINY, save, texture, write_manifest
from tests.support import problems

CLEAN = """\
output: out
images:
  - photos/é*.png
models:
  - {model: ps, name: no, size: 64x96, scales: 2, iterations: [10, 100]}
seeds: [7, 10]
"""


def read(folder, content):
    path = folder / "manifest.yaml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    collected = Problems()
    manifest = read_manifest(path, collected)
    collected.raise_any()
    return manifest


AS_PEOPLE_SAVE_IT = {
    "byte order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "Windows line endings": CLEAN.replace("\n", "\r\n"),
    "tabs between words": CLEAN.replace("output: out", "output:\tout\t# a comment"),
    "no-break spaces": CLEAN.replace("\n  ", "\n\xa0\xa0").replace(": ", ":\xa0"),
    "capitals": CLEAN.replace("models", "Models").replace("ps", "PS").replace("64x96", "64 X 96"),
    "spellings of numbers": CLEAN.replace("10", "010").replace("0100", "1e2"),
    "curly quotes in a comment": CLEAN + "# see: “notes”\n",
    "separate accents": unicodedata.normalize("NFD", CLEAN),
}


@pytest.mark.parametrize("content", AS_PEOPLE_SAVE_IT.values(), ids=AS_PEOPLE_SAVE_IT)
def test_a_manifest_reads_the_same_however_it_was_saved(tmp_path, content):
    manifest = read(tmp_path, content)
    assert manifest == read(tmp_path, CLEAN)
    assert [(entry.name, entry.setting.iterations) for entry in manifest.entries] == [("no", 10), ("no", 100)]
    assert manifest.seeds == [7, 10]


@pytest.mark.parametrize(
    ("typed", "mistyped", "cause"),
    [
        ("\n  ", "\n\t", "line 3: is indented with a tab; use spaces"),
        ("  - {model", " \t- {model", "line 5: is indented with a tab"),
        ("output: out", "output: “out”", "line 1: “out” is in curly quotes"),
        ("name: no", "name: ‘no’", "line 5: ‘no’ is in curly quotes"),
        ("photos/é*.png", "*.png", "a pattern that starts with * needs quotes"),
        ("photos/é*.png", '"photos\\cats"', "write Windows paths with /"),
        ("seeds:", "---\nseeds:", "remove the second ---"),
        ("[7, 10]", "[7, 10", "check the indentation and brackets"),
    ],
)
def test_a_slip_in_the_yaml_names_its_cause(tmp_path, typed, mistyped, cause):
    assert cause in problems(read, tmp_path, CLEAN.replace(typed, mistyped))


@pytest.mark.parametrize(("line", "seeds"), [("", [0]), ("seeds: 3", [0, 1, 2]), ("seeds: [3]", [3])])
def test_a_number_of_seeds_counts_from_zero_and_a_list_names_them(tmp_path, line, seeds):
    assert list(read(tmp_path, CLEAN.replace("seeds: [7, 10]", line)).seeds) == seeds


def test_a_no_break_space_stays_in_a_files_name(tmp_path):
    assert read(tmp_path, CLEAN.replace("é*", "my\xa0cat")).images == ["photos/my\xa0cat.png"]


def test_an_entry_can_take_keys_from_another_and_override_them(tmp_path):
    manifest = read(
        tmp_path,
        """
        output: out
        images: photos
        models:
          - &first {model: ps, scales: 2, iterations: 7}
          - &second {<<: *first, Scales: 3}
          - {<<: *second, iterations: 9}
        """,
    )
    values = [(entry.setting.scales, entry.setting.iterations) for entry in manifest.entries]
    assert values == [(2, 7), (3, 7), (3, 9)]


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


def aliases_of_aliases():
    """Ten lines that stand for 9**10 values."""
    lines = ["a0: &a0 [x, x, x, x, x, x, x, x, x]"]
    for level in range(1, 10):
        aliases = ", ".join([f"*a{level - 1}"] * 9)
        lines.append(f"a{level}: &a{level} [{aliases}]")
    return "\n".join(lines)


ABSURD_LINES = {
    "seeds": "seeds: 1000000000",
    "aliases": aliases_of_aliases(),
    "a list in itself": "a: &a [*a]",
    "sweep": f"models: [{{model: ps, iterations: {list(range(1, 999))}, size: {list(range(256, 9999, 32))}}}]",
    "size": "models: [{model: ps, size: 64000}]",
    "file": "#" * 2**21,
}


@pytest.mark.parametrize("line", ABSURD_LINES.values(), ids=ABSURD_LINES)
def test_absurd_input_meets_a_limit(tmp_path, line):
    assert "limit" in problems(read, tmp_path, f"output: out\nimages: [a]\n{line}")


def test_too_many_stimuli_are_refused(tmp_path):
    assert "limit of 10,000,000" in problems(factory.plan, write_manifest(tmp_path, 11, seeds=10**6))


@pytest.mark.parametrize("seed", range(10))
def test_a_sweep_is_the_product_of_its_lists_with_distinct_names_and_ids(tmp_path, seed):
    rng = random.Random(seed)
    pools = {"scale": [0.3, 0.5, 0.51], "aspect": [1, 1.5, 2], "iterations": [5, 140], "size": [256, "256x320", 640]}
    sweeps = {key: rng.sample(values, rng.randint(1, len(values))) for key, values in pools.items()}
    entry = {"model": "fast-fs-texform", **sweeps}
    if seed % 2:
        entry["name"] = "mine"
    manifest = read(tmp_path, json.dumps({"output": "o", "images": "i", "models": [entry]}))
    variants = [identify(expanded, tmp_path) for expanded in manifest.entries]
    expected = math.prod(len(values) for values in sweeps.values())
    ids = {stimulus_id({"source": "a", "source_sha256": "b", "seed": 0} | variant.recipe) for variant in variants}
    assert len(variants) == len({variant.name for variant in variants}) == len(ids) == expected


@pytest.mark.parametrize(
    "entry", ["ps", "{model: ps, scales: 4.0, size: 256x256, name: other}", "{model: PS, scales: 04}"]
)
def test_ids_are_pinned_and_do_not_depend_on_spelling(tmp_path, entry):
    (expanded,) = read(tmp_path, f"{{output: o, images: i, models: [{entry}]}}").entries
    recipe = identify(expanded, tmp_path).at_revision(1).recipe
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


N_VARIANTS = {
    "color": 3,
    "continua": 13,
    "controls": 4,
    "deza2019": 7,
    "larger": 2,
    "layers": 3,
    "naturalness": 5,
    "quickstart": 3,
    "scenes": 2,
    "texforms": 1,
    "wallis2017": 7,
}


@pytest.mark.parametrize("path", sorted((ROOT / "manifests").glob("*.yaml")), ids=lambda path: path.stem)
def test_the_shipped_manifests_are_valid(path):
    collected = Problems()
    manifest = read_manifest(path, collected)
    assert find_sources(manifest, collected).files
    collected.raise_any()
    assert len(manifest.entries) == N_VARIANTS[path.stem]


def test_two_sizes_get_a_hint(tmp_path, cli):
    manifest = write_manifest(tmp_path, models=[TINY | {"size": [32, 48]}], seeds=1)
    assert "size: 32x48" in cli("plan", manifest)
    assert "size: 32x48" in factory.run(manifest).remarks[0]


def test_other_files_are_not_manifests(tmp_path):
    save(tmp_path / "photos/p0.png", texture(0))
    (tmp_path / "t.csv").write_text("path\nphotos/p0.png")
    (tmp_path / "notes.txt").write_text("some words")
    for name in "photos/p0.png", "photos", "t.csv", "notes.txt":
        assert "not a manifest" in problems(factory.run, tmp_path / name)
