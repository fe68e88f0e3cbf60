"""Drivers interleaved at every store operation, with crashes, skewed clocks and listings that are no snapshot."""

import io
import random
import threading
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from pyarrow import parquet

from factory.errors import Damaged
from factory.store import catalog, files, logs, tables
from factory.store.base import Store, StoredFile
from factory.store.local import LocalStore
from factory.store.schema import CATALOG, JOURNAL, LABELS

IDS = [f"stimulus{index}" for index in range(4)]


def row(name, driver=0, minute=0, **more):
    finished = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(minutes=minute)
    return (
        dict.fromkeys(JOURNAL.columns)
        | {"id": name, "image_sha256": f"{driver}", "generation": 0, "finished_at": finished}
        | more
    )


class Crash(BaseException):
    pass


class Turns:
    """Lets one driver run at a time, and draws whose turn it is at every operation."""

    def __init__(self, seed, count):
        self.chance, self.alive = random.Random(seed), list(range(count))
        self.gates = [threading.Semaphore(index == 0) for index in range(count)]

    def pass_on(self):
        if self.alive:
            self.gates[self.chance.choice(self.alive)].release()


class SharedStore(Store):
    location = "simulation"

    def __init__(self, objects, before_operation=lambda: None):
        self.objects, self.turn = objects, before_operation

    def get(self, key):
        self.turn()
        if key not in self.objects:
            raise FileNotFoundError(key)
        return self.objects[key]

    def get_range(self, key, start, stop):
        return self.get(key)[start:stop]

    def put(self, key, data):
        self.turn()
        self.objects[key] = data

    def put_file(self, key, path):
        self.put(key, path.read_bytes())

    def entry(self, key):
        return StoredFile(key, len(data := self.get(key)), 0, str(hash(data)))

    def entries(self, folder, depth=None):
        last = ""
        while True:
            self.turn()
            page = [
                StoredFile(k, len(v), 0, "")
                for k, v in sorted(self.objects.items())
                if k.startswith(folder) and k > last
            ][:2]
            yield from page
            if len(page) < 2:
                return
            last = page[-1].key

    def delete(self, key):
        self.turn()
        self.objects.pop(key, None)


def made(store):
    return tables.read(store, lambda database: database.rows("SELECT id, image_sha256 FROM made ORDER BY id"))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12))
def test_no_row_is_lost_or_doubled(seed, monkeypatch):
    for module in "logs", "originals":
        monkeypatch.setattr(f"factory.store.{module}.in_threads", map)
    names = random.Random(seed)
    monkeypatch.setattr(
        files, "uuid", SimpleNamespace(uuid4=lambda: SimpleNamespace(hex=f"{names.getrandbits(64):016x}"))
    )
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    objects, committed, crashed, errors, turns = {}, [], [], [], Turns(seed, 3)

    def drive(driver):
        def before_operation():
            turns.pass_on()
            turns.gates[driver].acquire()
            if seed % 2 and turns.chance.random() < 0.02:
                raise Crash

        turns.gates[driver].acquire()
        store = SharedStore(objects, before_operation)
        try:
            before = {one["id"] for one in committed}
            seen = {one["id"] for one in made(store)}
            assert seen >= before
            for name in turns.chance.sample([name for name in IDS if name not in seen], len(IDS) - len(seen)):
                files.append(store, JOURNAL, [new := row(name, driver, turns.chance.randrange(9))])
                committed.append(new)
                if turns.chance.random() < 0.4:
                    logs.merge(store, JOURNAL)
            catalog.publish(store)
        except Crash:
            crashed.append(driver)
        except Exception as error:
            errors.append(error)
        turns.alive.remove(driver)
        turns.pass_on()

    threads = [threading.Thread(target=drive, args=[driver]) for driver in range(3)]
    for step in threading.Thread.start, threading.Thread.join:
        list(map(step, threads))
    assert not errors
    winners = {
        one["id"]: one["image_sha256"]
        for one in sorted(committed, key=lambda r: (r["finished_at"], r["image_sha256"]), reverse=True)
    }
    expected = [{"id": name, "image_sha256": winners[name]} for name in sorted(winners)]
    assert made(SharedStore(objects)) == expected
    if crashed:
        catalog.publish(SharedStore(objects))
    assert (
        parquet.read_table(io.BytesIO(objects[CATALOG]), columns=["id", "image_sha256"]).sort_by("id").to_pylist()
        == expected
    )


def test_large_files_are_read_in_ranges_and_left_alone_by_small_merges(tmp_path, monkeypatch):
    for module in "database", "logs":
        monkeypatch.setattr(f"factory.store.{module}.SMALL", 50_000)
    store, chance = LocalStore(tmp_path), random.Random(0)
    for part in range(2):
        files.append(
            store, JOURNAL, [row(f"{part}-{index}", minute=5, host=chance.randbytes(40).hex()) for index in range(3000)]
        )
    catalog.publish(store)
    (segment,) = files.listed(store, "journal")
    for late in row("0-7", 1, minute=1), row("0-8", 1, minute=9), row("0-9", 1, minute=9, generation=1), row("new", 1):
        files.append(store, JOURNAL, [late])
    catalog.publish(store)
    assert segment in files.listed(store, "journal") and len(files.listed(store, "journal")) == 2
    published = parquet.read_table(tmp_path / CATALOG)
    assert len(published) == 6001 and published.schema.metadata[b"stimulus_factory_format"] == b"2"
    assert sorted(one["id"] for one in published.to_pylist() if one["image_sha256"] == "1") == ["0-7", "0-9", "new"]


def test_a_deleted_catalog_is_published_again_and_a_current_one_is_left(tmp_path):
    store = LocalStore(tmp_path)
    files.append(store, JOURNAL, [row("a", source="s", source_sha256="h")])
    files.append(store, LABELS, [{"source": "s", "source_sha256": "h", "labels": '{"größe": "1"}', "edit": 0}])
    catalog.publish(store)
    first = store.entry(CATALOG)
    catalog.publish(store)
    assert store.entry(CATALOG) == first
    store.delete(CATALOG)
    catalog.publish(store)
    assert parquet.read_table(tmp_path / CATALOG)["label_größe"].to_pylist() == ["1"]


def test_a_damaged_journal_file_is_named(tmp_path):
    LocalStore(tmp_path).put("journal/part-1.parquet", b"not parquet at all")
    with pytest.raises(Damaged, match="journal/part-1.parquet is damaged; run `factory verify --repair`"):
        made(LocalStore(tmp_path))
