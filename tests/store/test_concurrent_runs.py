"""Drivers interleaved at every store operation, with crashes, skewed clocks and listings that are no snapshot."""

import io
import random
import threading
from types import SimpleNamespace

import pytest
from pyarrow import parquet

from factory.store.records import log_files, logs, publishing
from factory.store.schema import CATALOG, JOURNAL
from factory.store.storage.base import Store, StoredFile
from tests.store.journal_rows import journal_row, winning_rows

IDS = [f"stimulus{index}" for index in range(4)]
N_DRIVERS = 3
PAGE_LENGTH = 2  # of a listing


class Crash(BaseException):
    pass


class SharedStore(Store):
    """A store in a dict. It calls `before_operation` before each operation, and before each page of a listing."""

    location = "simulation"

    def __init__(self, objects, before_operation=lambda: None):
        self.objects = objects
        self.before_operation = before_operation

    def get(self, key):
        self.before_operation()
        if key not in self.objects:
            raise FileNotFoundError(key)
        return self.objects[key]

    def get_range(self, key, start, stop):
        return self.get(key)[start:stop]

    def put(self, key, data):
        self.before_operation()
        self.objects[key] = data

    def put_file(self, key, path):
        self.put(key, path.read_bytes())

    def entry(self, key):
        data = self.get(key)
        return StoredFile(key, len(data), modified=0, stamp=str(hash(data)))

    def entries(self, folder, depth=None):
        last_key = ""
        while True:
            self.before_operation()
            keys = sorted(key for key in self.objects if key.startswith(folder) and key > last_key)
            page = [StoredFile(key, len(self.objects[key]), modified=0, stamp="") for key in keys[:PAGE_LENGTH]]
            yield from page
            if len(page) < PAGE_LENGTH:
                return
            last_key = page[-1].key

    def delete(self, key):
        self.before_operation()
        self.objects.pop(key, None)


class Simulation:
    """Each driver has a thread, but only one runs at a time. Whose turn it is, is drawn at every store operation."""

    def __init__(self, seed, has_crashes):
        self.chance = random.Random(seed)
        self.has_crashes = has_crashes
        self.alive = list(range(N_DRIVERS))
        self.turns = [threading.Semaphore(0) for _ in range(N_DRIVERS)]
        self.objects = {}
        self.committed = []
        self.crashed = []
        self.errors = []

    def run(self):
        threads = [threading.Thread(target=self.live, args=[driver]) for driver in range(N_DRIVERS)]
        for thread in threads:
            thread.start()
        self.turns[0].release()
        for thread in threads:
            thread.join()

    def live(self, driver):
        self.turns[driver].acquire()
        try:
            self.drive(driver, SharedStore(self.objects, lambda: self.wait_for_next_turn(driver)))
        except Crash:
            self.crashed.append(driver)
        except Exception as error:
            self.errors.append(error)
        self.alive.remove(driver)
        self.pass_turn_on()

    def drive(self, driver, store):
        """Does what a run does: it commits the missing stimuli, merges now and then, and publishes."""
        committed_before = {row["id"] for row in self.committed}
        seen = {row["id"] for row in winning_rows(store)}
        assert seen >= committed_before
        missing = [stimulus_id for stimulus_id in IDS if stimulus_id not in seen]
        self.chance.shuffle(missing)
        for stimulus_id in missing:
            row = journal_row(stimulus_id, driver, minute=self.chance.randrange(9))
            log_files.append(store, JOURNAL, [row])
            self.committed.append(row)
            if self.chance.random() < 0.4:
                logs.merge(store, JOURNAL)
        publishing.publish(store)

    def wait_for_next_turn(self, driver):
        self.pass_turn_on()
        self.turns[driver].acquire()
        if self.has_crashes and self.chance.random() < 0.02:
            raise Crash

    def pass_turn_on(self):
        if self.alive:
            self.turns[self.chance.choice(self.alive)].release()


def earliest_of_each(rows):
    earliest = {}
    for row in sorted(rows, key=lambda row: (row["id"], row["finished_at"], row["image_sha256"])):
        earliest.setdefault(row["id"], {"id": row["id"], "image_sha256": row["image_sha256"]})
    return list(earliest.values())


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12))
def test_no_row_is_lost_or_doubled(seed, monkeypatch):
    # With no threads of the store's own and with seeded file names, a failure can be repeated.
    for module in "records.logs", "originals":
        monkeypatch.setattr(f"factory.store.{module}.in_threads", map)
    names = random.Random(seed)
    seeded_uuid = SimpleNamespace(uuid4=lambda: SimpleNamespace(hex=f"{names.getrandbits(64):016x}"))
    monkeypatch.setattr(log_files, "uuid", seeded_uuid)
    monkeypatch.setattr("time.sleep", lambda seconds: None)

    simulation = Simulation(seed, has_crashes=seed % 2 == 1)
    simulation.run()
    assert not simulation.errors
    store = SharedStore(simulation.objects)
    expected = earliest_of_each(simulation.committed)
    assert winning_rows(store) == expected

    if simulation.crashed:
        publishing.publish(store)
    published = parquet.read_table(io.BytesIO(store.get(CATALOG)), columns=["id", "image_sha256"])
    assert published.sort_by("id").to_pylist() == expected
