"""Answers of which every copy is lost are reported as lost, and are never made up from the catalog's counts."""

import shutil

import pytest

import factory
from factory.store.records import log_files, logs
from factory.store.schema import RESPONSES
from factory.store.storage.local import LocalStore
from harness.studies import rows
from tests.catalog.outputs import copy_of_study, whole_rows
from tests.support import contents, problems

pytestmark = pytest.mark.slow

UNANSWERED = {"recognized_fraction": None, "n_responses": 0}


def lose(out, folder):
    shutil.rmtree(out / folder)
    shutil.rmtree(out / "spare" / folder, ignore_errors=True)  # format 1 has none


def write_answer(out, stimulus):
    path = out.parent / "answers.csv"
    path.write_text(f"participant,id,recognized\nnew,{stimulus['id']},1\n")
    return path


@pytest.mark.parametrize(
    ("study", "folder"), [("format1", "notes/responses"), ("format1", "notes"), ("format2", "notes")]
)
def test_a_repair_reports_them_and_keeps_their_counts_and_everything_else(tmp_path, study, folder):
    out = copy_of_study(study, tmp_path) / "out"
    without_answers = [row | UNANSWERED for row in whole_rows(out)]
    published = (out / "catalog.parquet").read_bytes()
    lose(out, folder)
    assert whole_rows(out) == without_answers

    (fault,) = factory.verify(out, repair=True, prune=True).unmended
    assert "lost people's answers to 1 stimuli; import the files of answers again" in fault
    assert not (out / "notes/responses").exists()
    assert list(contents(out / "damaged").values()) == [published]
    verification = factory.verify(out)
    assert verification.is_whole
    assert "people's answers were lost" in " ".join(verification.remarks)
    (out / "catalog.parquet").unlink()
    assert whole_rows(out) == without_answers


def test_importing_again_needs_no_option_and_keeps_the_old_counts_aside(tmp_path):
    out = copy_of_study("format2", tmp_path) / "out"
    (answered,) = rows(out, "FROM stimuli WHERE n_responses = 2")
    published = (out / "catalog.parquet").read_bytes()
    lose(out, "notes/responses")
    assert not factory.verify(out).is_whole
    assert factory.screen(out, write_answer(out, answered)) == (1, 0)
    assert len(logs.rows_of(LocalStore(out), RESPONSES)) == 1
    assert list(contents(out / "damaged").values()) == [published]


def test_the_rows_that_release_0_2_0_recovered_still_count_and_are_not_doubled(tmp_path):
    out = copy_of_study("format2", tmp_path) / "out"
    stimulus = rows(out, "FROM stimuli WHERE n_responses = 0")[0]
    as_in_0_2_0 = [stimulus | {"response": f"recovered {n}", "recognized": n < 1} for n in range(4)]
    log_files.append(LocalStore(out), RESPONSES, as_in_0_2_0)
    assert rows(out, "SELECT recognized_fraction FROM stimuli WHERE n_responses = 4") == [{"recognized_fraction": 0.25}]
    assert "would count twice" in problems(factory.screen, out, write_answer(out, stimulus))
