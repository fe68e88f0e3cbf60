"""How large the batches are, and how busy that keeps stand-in GPUs."""

import pytest

from harness.stand_in_gpus import Cluster, Costs
from harness.studies import write_manifest
from tests.execution.scripted_pool import ScriptedPool

COSTLY_BATCHES = Costs(gpu_per_batch=13, gpu_per_member=0.1)


def texforms_of_ten_pictures(folder, seeds, **sweeps):
    model = {"model": "fast-fs-texform", "prepare": "texture"} | sweeps
    return write_manifest(folder, pictures=10, seeds=seeds, models=[model])


def test_a_cpu_gets_five_seconds_of_work_once_its_pace_is_known_and_less_at_the_end(tmp_path):
    pool = ScriptedPool(size=2)  # Its workers need a second for each stimulus.
    pool.run(write_manifest(tmp_path, pictures=2, seeds=200))
    for worker in pool.workers:
        sizes = [len(batch.members) for batch in worker.batches]
        assert set(sizes[1:-3]) == {5}
        assert sizes[-1] < 5


def test_a_gpu_gets_as_many_whole_chunks_as_it_makes_in_90_seconds(tmp_path):
    cluster = Cluster(1, Costs(gpu_per_batch=0, gpu_per_member=2), at_once=20)
    cluster.run(texforms_of_ten_pictures(tmp_path, seeds=200))
    # Its pace is known after the first two batches. In 90 s it could make 45, which is two chunks of 20 and a part.
    assert max(cluster.workers[0].batch_sizes[2:]) == 40


@pytest.mark.parametrize(
    ("gpus", "at_once", "sizes_by_gpu"),
    [(1, 64, [[50, 50]]), (4, 64, [[25]] * 4), (2, 20, [[50]] * 2), (3, 64, [[34], [33], [33]])],
)
def test_gpus_get_few_even_batches(tmp_path, gpus, at_once, sizes_by_gpu):
    cluster = Cluster(gpus, COSTLY_BATCHES, at_once=at_once)
    cluster.run(texforms_of_ten_pictures(tmp_path, seeds=10))
    assert [worker.batch_sizes for worker in cluster.workers if worker.batch_sizes] == sizes_by_gpu


@pytest.mark.slow
@pytest.mark.parametrize("gpus", [4, 64])
@pytest.mark.parametrize("costs", [Costs(13, 0.05), Costs(1.7, 0.4, 0.02, 0.01), Costs(120, 1, 0.02, 0.01)])
@pytest.mark.parametrize("scales", [[0.5], [0.3, 0.4, 0.5, 0.6]])
def test_gpus_are_kept_busy(tmp_path, gpus, costs, scales):
    cluster = Cluster(gpus, costs)
    seconds = cluster.run(texforms_of_ten_pictures(tmp_path, seeds=1000 // len(scales), scale=scales))
    assert cluster.busy_seconds / (gpus * seconds) > 0.9
    # Small batches would keep them busy too, but with little to show for it.
    batches = sum(len(worker.batch_sizes) for worker in cluster.workers)
    assert batches < 1.3 * 10_000 / 64


@pytest.mark.slow
@pytest.mark.parametrize(
    ("seeds", "most_gpus", "nodes", "rounds"), [(1000, 16, 16, 1), (9000, 64, 64, 2), (10, 16, 2, 1)]
)
def test_an_autoscaler_is_asked_for_many_nodes_at_once_if_there_is_work(tmp_path, seeds, most_gpus, nodes, rounds):
    cluster = Cluster(0, COSTLY_BATCHES, most_gpus=most_gpus, node_seconds=100)
    cluster.run(texforms_of_ten_pictures(tmp_path, seeds))
    assert len(cluster.node_arrivals) == nodes
    assert max(cluster.node_arrivals) < 100 * rounds + 10
