"""Tables of images, however they were saved."""

import random
import unicodedata

import openpyxl
import pytest

import factory
from factory.inputs.study.building import load_study
from factory.inputs.tables import read_table
from factory.inputs.text import read_text
from harness.studies import save, texture, write_manifest
from tests.support import problems

TABLE = "path,Category,Real size\nphotos/é.png,café,007\nphotos/b.png,tool,\n"


WITH_TITLE_AND_BLANK_ROW = """\
My objects, 2026

 PATH ,Category,Real size
photos/é.png,café,007
,,
photos\\b.png,tool,
"""
FROM_R = '"","path","Category","Real.size"\n"1","photos/e\u0301.png","café","007"\n"2","photos/b.png","tool",""'
AS_PEOPLE_SAVE_IT = {
    "plain": TABLE.encode(),
    "byte order mark": TABLE.encode("utf-8-sig"),
    "German Excel": TABLE.replace(",", ";").replace("\n", "\r\n").encode("cp1252"),
    "Excel's Unicode text": TABLE.replace(",", "\t").encode("utf-16"),
    "old Mac line endings": TABLE.replace("\n", "\r").encode(),
    "no-break spaces": TABLE.replace(" ", "\xa0").encode(),
    "title and blank row": WITH_TITLE_AND_BLANK_ROW.encode(),
    "sep= and empty columns": ("sep=;\n" + TABLE.replace(",", " ; ").replace("\n", ";;\n")).encode(),
    "R's row names": FROM_R.encode(),
}


@pytest.mark.parametrize("content", AS_PEOPLE_SAVE_IT.values(), ids=AS_PEOPLE_SAVE_IT)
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
    rng = random.Random(seed)
    text = "path,size\na.png," + "".join(rng.choices("≥€µ°é×–½ßЖ猫 5cm", k=rng.randint(1, 4)))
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


def test_a_path_may_start_from_the_table_or_the_manifest_but_must_not_fit_both(tmp_path):
    save(tmp_path / "lists/a.png", texture(0))
    save(tmp_path / "b.png", texture(1))
    (tmp_path / "lists/objects.csv").write_text("path\na.png\nb.png")
    manifest = write_manifest(tmp_path, 0, images=["lists/objects.csv"])
    assert [source.file.name for source in load_study(manifest).sources] == ["lists/a.png", "b.png"]
    save(tmp_path / "a.png", texture(2))
    assert "line 2: 'a.png' is both beside the table and beside the manifest" in problems(load_study, manifest)


def test_two_tables_fill_each_others_empty_cells(tmp_path):
    (tmp_path / "first.csv").write_text("path,kind,size\nphotos/p0.png,,small")
    (tmp_path / "second.csv").write_text("path,kind,size\nphotos/p0.png,tool,")
    (source,) = load_study(write_manifest(tmp_path, 1, images=["first.csv", "second.csv"])).sources
    assert source.file.labels == {"kind": "tool", "size": "small"}
