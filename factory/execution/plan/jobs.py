"""Looks up what each job of a plan is. A job is one stimulus to make, and is known by its index in the plan's list."""

from factory.execution.plan.planning import Plan
from factory.execution.plan.remaining import Group
from factory.inputs.study.sources import Source
from factory.inputs.study.variants import Variant
from factory.store.schema import stimulus_id
from factory.store.sql.database import Row
from factory.synthesis.settings.parameters import Size


class Jobs:
    def __init__(self, plan: Plan) -> None:
        assert plan.job_list, "a finished study has no jobs"
        self.plan = plan
        self.study = plan.study
        self.arrays = plan.job_list
        self.total_cost = sum(self._cost_of_one(group) * count for group, count in plan.groups.items())

    def __len__(self) -> int:
        return len(self.arrays.seeds)

    def group(self, job: int) -> Group:
        return Group(int(self.arrays.variant_indices[job]), int(self.arrays.source_indices[job]))

    def variant(self, job: int) -> Variant:
        return self.study.variants[self.arrays.variant_indices[job]]

    def source(self, job: int) -> Source:
        return self.study.sources[self.arrays.source_indices[job]]

    def frame(self, job: int) -> Size:
        return self.study.frame(*self.group(job))

    def cost(self, job: int) -> float:
        """Returns the model's own rough guess of the job's seconds on one core. It serves to weigh jobs."""
        return self._cost_of_one(self.group(job))

    def _cost_of_one(self, group: Group) -> float:
        return self.study.variants[group.variant_index].setting.seconds(self.study.frame(*group))

    def row(self, job: int) -> Row:
        """Returns those columns of the job's catalog row that are known before it is made."""
        variant = self.variant(job)
        source = self.source(job)
        row: Row = {
            **source.identity,
            **variant.recipe,
            "variant": variant.name,
            "cutout_doubt": source.doubt if variant.setting.prepare == "object" else None,
            "module_fingerprint": self.plan.fingerprints.get(variant.name),
            "seed": int(self.arrays.seeds[job]),
        }
        row["id"] = stimulus_id(row)
        # A stimulus that was taken out is made again as the next generation, which the retraction does not cover.
        retracted_generation = self.plan.retracted.get(row["id"])
        row["generation"] = 0 if retracted_generation is None else retracted_generation + 1
        return row
