"""A journal file of over 2 MB is read only in parts, and still no damaged value is ever shown."""

import random
import shutil

import pytest
from pyarrow import parquet

import factory
from factory.store.records import log_files, publishing
from factory.store.schema import JOURNAL
from factory.store.storage.local import LocalStore
from harness.studies import rows
from tests.support import DATA

pytestmark = pytest.mark.slow
TOTAL = "SELECT sum(total_seconds) AS total FROM stimuli WHERE id LIKE 'new%'"


@pytest.fixture
def journal(tmp_path, monkeypatch):
    """The one journal file of the output `out`, in which 4,000 new rows took 0 to 3,999 seconds."""
    monkeypatch.setenv("FACTORY_CACHE", str(tmp_path / "cache"))
    out = shutil.copytree(DATA / "format2/out", tmp_path / "out")
    template = rows(out)[0]
    chance = random.Random(0)  # random text does not compress, and so makes the file large
    made = [
        template | {"id": f"new{n}", "seed": n + 9, "total_seconds": n, "stop_reason": chance.randbytes(400).hex()}
        for n in range(4000)
    ]
    for half in made[:2000], made[2000:]:
        log_files.append(LocalStore(out), JOURNAL, half)
    publishing.publish(LocalStore(out))
    (path,) = out.glob("journal/*")
    assert path.stat().st_size > 3e6
    return path


def flip_a_bit(path, column):
    group = parquet.read_metadata(path).row_group(0)
    chunks = {group.column(n).path_in_schema: group.column(n) for n in range(group.num_columns)}
    chunk = chunks[column]
    start = chunk.dictionary_page_offset if chunk.has_dictionary_page else chunk.data_page_offset
    data = bytearray(path.read_bytes())
    data[start + chunk.total_compressed_size // 2] ^= 4
    path.write_bytes(data)


@pytest.mark.parametrize("has_seen_it_whole", [True, False])
def test_no_command_shows_a_flipped_bit(journal, tmp_path, has_seen_it_whole):
    out = tmp_path / "out"
    assert rows(out, TOTAL) == [{"total": sum(range(4000))}]
    if not has_seen_it_whole:
        shutil.rmtree(tmp_path / "cache")
    flip_a_bit(journal, "total_seconds")
    for command in lambda: rows(out, TOTAL), lambda: factory.status(out), lambda: factory.report(out, tmp_path / "r"):
        with pytest.raises(factory.Damaged, match=journal.name):
            command()
    assert factory.verify(out, repair=True).is_whole
    assert rows(out, TOTAL) == [{"total": sum(range(4000))}]


@pytest.mark.parametrize("change", [lambda data: data[:-1], lambda data: data[:-20] + b"\xff" + data[-19:]])
def test_damage_to_the_footer_is_named_too(journal, tmp_path, change):
    journal.write_bytes(change(journal.read_bytes()))
    with pytest.raises(factory.Damaged, match=journal.name):
        factory.status(tmp_path / "out")


def test_a_machine_reads_the_file_whole_only_once(journal, tmp_path, monkeypatch):
    def share_read():
        """Returns how much of the journal file one query reads."""
        counts = []

        def counted(method):
            def call(store, key, *rest):
                data = method(store, key, *rest)
                if key.startswith("journal/"):
                    counts.append(len(data))
                return data

            return call

        with monkeypatch.context() as patch:
            for name in "get", "get_range":
                patch.setattr(LocalStore, name, counted(getattr(LocalStore, name)))
            assert rows(tmp_path / "out", TOTAL) == [{"total": sum(range(4000))}]
        return sum(counts) / journal.stat().st_size

    assert share_read() < 0.3
    (remembered,) = tmp_path.glob("cache/blocks/*")
    remembered.write_bytes(remembered.read_bytes()[::-1])  # a damaged cache only costs one more whole read
    assert share_read() == 1
    assert share_read() < 0.3
