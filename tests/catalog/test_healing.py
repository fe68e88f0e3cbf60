"""Any one part of an output can be lost or damaged: `verify` says so, and `--repair` gives back what it can."""

import random
from functools import cache
from pathlib import PurePosixPath
from typing import NamedTuple

import pytest

import factory
from factory.store.records import logs
from factory.store.schema import CLASSIFIED, FAILURES, LABELS, RESPONSES, VARIANTS
from factory.store.storage.opening import open_store
from harness.studies import assert_sound
from tests.catalog.outputs import whole_rows
from tests.support import DATA, contents

pytestmark = pytest.mark.slow

WHOLE = DATA / "format2/out"


class Harm(NamedTuple):
    path: str  # of a file, or of a folder with a slash at its end
    kind: str
    new_contents: dict[str, bytes | None]  # by key; None deletes the file


def harms(whole, chance):
    """Deletes each file and each folder, and damages each file in one way that is drawn by chance."""
    for key, data in sorted(whole.items()):
        position = chance.randrange(len(data))
        flipped = bytearray(data)
        flipped[position] ^= 1 << chance.randrange(8)
        damaged = {"cut": data[:position], "zeroed": bytes(min(4096, len(data))) + data[4096:], "empty": b""}
        if not key.endswith(".json"):
            damaged[f"flipped at {position}"] = bytes(flipped)
        kind = chance.choice(sorted(damaged))
        yield Harm(key, "deleted", {key: None})
        yield Harm(key, kind, {key: damaged[kind]})

    folders = {f"{parent}/" for key in whole for parent in PurePosixPath(key).parents[:-1]}
    for folder in sorted(folders):
        yield Harm(folder, "deleted", {key: None for key in whole if key.startswith(folder)})


def single_records(store):
    """Returns each answer, label, name, score and failure as text. The catalog only sums them up."""

    def read(database):
        texts = set()
        for log in FAILURES, LABELS, VARIANTS, CLASSIFIED, RESPONSES:
            logs.load(database, log)
            texts.update(database.values(f"SELECT record::VARCHAR FROM {log.view} AS record"))
        return texts

    return logs.read_with_retries(store, read)


@cache
def unharmed():
    return whole_rows(WHOLE), single_records(open_store(str(WHOLE)))


def check_healing(location, whole, harm):
    print(harm.path, harm.kind)
    store = open_store(location)
    for key, data in (whole | harm.new_contents).items():
        if data is not None:
            store.put(key, data)
    check_that_verify_notices(location, harm)
    check_that_repair_mends(location, whole, harm)


def check_that_verify_notices(location, harm):
    before = contents(location)
    verification = factory.verify(location)
    if harm.path.startswith("inputs/") and harm.kind == "deleted":
        assert "costs only time" in " ".join(verification.remarks)
    else:
        assert not verification.is_whole
    assert contents(location) == before


def check_that_repair_mends(location, whole, harm):
    rows_before, records_before = unharmed()
    factory.verify(location, repair=True, prune=True)
    assert factory.verify(location).is_whole

    rows_with_images = [row for row in rows_before if row["image"] not in harm.new_contents]
    assert whole_rows(location) == rows_with_images
    assert_sound(location, len(rows_with_images))
    assert records_before <= single_records(open_store(location))

    after = contents(location)
    changed_pictures = {key for key, data in whole.items() if key.endswith(".png") and after.get(key) != data}
    harmed_stimuli = {row["image"] for row in rows_before if row["image"] in harm.new_contents}
    assert changed_pictures <= harmed_stimuli
    for key, damaged in harm.new_contents.items():
        if damaged is not None and not key.endswith(".png"):
            assert damaged in after.values(), "a damaged record is set aside, and not destroyed"


@pytest.mark.parametrize("quarter", range(4))
def test_each_part_in_turn_on_disk(tmp_path, quarter):
    whole = contents(WHOLE)
    every_harm = list(harms(whole, random.Random(0)))
    for number, harm in enumerate(every_harm[quarter::4]):
        check_healing(str(tmp_path / str(number)), whole, harm)


@pytest.mark.parametrize("half", range(2))
def test_each_kind_of_part_in_turn_on_s3(any_bucket, half):
    """S3 is slower, so it gets one harm to a file and one to a folder under each folder at the top."""
    whole = contents(WHOLE)
    chance = random.Random(1)
    every_harm = list(harms(whole, chance))
    chance.shuffle(every_harm)
    one_of_each = {}
    for harm in every_harm:
        top_folder = harm.path.partition("/")[0]
        one_of_each[top_folder, harm.path.endswith("/")] = harm
    for number, harm in enumerate(list(one_of_each.values())[half::2]):
        check_healing(f"{any_bucket}/{number}", whole, harm)
