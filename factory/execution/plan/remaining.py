"""Asks an output which of a study's stimuli it has, and lists the others in the order in which to make them."""

from typing import TYPE_CHECKING, NamedTuple

from factory.inputs.study.building import Study, within_study
from factory.store.sql.database import Database

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

_JOB_COLUMNS = "variant_index, source_index, seed"


class Group(NamedTuple):
    """The stimuli of one variant and one source, which differ only in their seeds."""

    variant_index: int
    source_index: int


class JobList(NamedTuple):
    """The stimuli that are left to make, as three arrays of one length. A job is an index into them."""

    variant_indices: NDArray[np.int32]
    source_indices: NDArray[np.int32]
    seeds: NDArray[np.int64]

    def group_sizes(self) -> dict[Group, int]:
        """Counts the jobs of each group."""
        import numpy as np

        # With both indices in one integer, `unique` is faster than it is over pairs.
        packed = self.variant_indices.astype(np.int64) * 2**32 + self.source_indices
        keys, counts = np.unique(packed, return_counts=True)
        return {Group(*divmod(key, 2**32)): count for key, count in zip(keys.tolist(), counts.tolist(), strict=True)}


def count_done(database: Database, study: Study) -> dict[str, int]:
    """Counts the finished stimuli of each variant, by its name. This defines the table `done` for `list_jobs`."""
    database.execute(f"CREATE TABLE done AS {within_study('made', _JOB_COLUMNS)}")
    counts = dict(database.execute("SELECT variant_index, count(*) FROM done GROUP BY ALL").fetchall())
    return {variant.name: counts.get(index, 0) for index, variant in enumerate(study.variants)}


def list_jobs(database: Database, study: Study) -> JobList:
    """Lists the stimuli that are not in the table `done`, with the jobs of each group side by side.

    Costly variants come first, so that the run ends on short jobs. Groups that have failed before come last.
    """
    _define_costs(database, study)
    failed_before = within_study("unmade", "DISTINCT variant_index, source_index, true AS failed")
    columns = database.execute(f"""
        SELECT {_JOB_COLUMNS}
        FROM (SELECT {_JOB_COLUMNS}, cost FROM costs, study_sources, study_seeds)
        ANTI JOIN done USING ({_JOB_COLUMNS})
        LEFT JOIN ({failed_before}) USING (variant_index, source_index)
        ORDER BY failed NULLS FIRST, cost DESC, {_JOB_COLUMNS}""").fetchnumpy()
    return JobList(columns["variant_index"], columns["source_index"], columns["seed"])


def _define_costs(database: Database, study: Study) -> None:
    """Defines the table `costs`, with each variant's rough seconds for one stimulus."""
    first_source_size = next((source.size for source in study.sources if source.size), None)
    rows = []
    for index, variant in enumerate(study.variants):
        frame = variant.setting.size or first_source_size
        rows.append({"variant_index": index, "cost": variant.setting.seconds(frame) if frame else 0})
    database.create("costs", {"variant_index": "INTEGER", "cost": "DOUBLE"}, rows)


def retracted_generations(database: Database) -> dict[str, int]:
    """Returns, by id, the last generation of each stimulus that has been taken out of the output."""
    return dict(database.execute("SELECT id, generation FROM retractions_log").fetchall())
