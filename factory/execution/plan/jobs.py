"""What each job of a plan is. A job is its index there."""

from typing import Any

from factory.execution.plan.planning import Plan
from factory.inputs.study.sources import Source
from factory.inputs.study.variants import Variant
from factory.store.schema import stimulus_id
from factory.synthesis.settings.parameters import Size


class Jobs:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.study = plan, plan.study
        self.total_cost = sum(self._cost(*pair) * count for pair, count in plan.groups.items())

    def place(self, job: int) -> tuple[int, int]:
        """The indices of its variant and its source."""
        return int(self.plan.jobs["variant_index"][job]), int(self.plan.jobs["source_index"][job])

    def variant(self, job: int) -> Variant:
        return self.study.variants[self.place(job)[0]]

    def source(self, job: int) -> Source:
        return self.study.sources[self.place(job)[1]]

    def frame(self, job: int) -> Size:
        return self.study.frame(*self.place(job))

    def _cost(self, variant: int, source: int) -> float:
        return self.study.variants[variant].setting.seconds(self.study.frame(variant, source))

    def cost(self, job: int) -> float:
        """Rough seconds on one core."""
        return self._cost(*self.place(job))

    def row(self, job: int) -> dict[str, Any]:
        variant = self.variant(job)
        row = self.source(job).identity | variant.recipe | {"variant": variant.name}
        row["cutout_doubt"] = self.source(job).doubt if variant.setting.prepare == "object" else None
        row["module_fingerprint"] = self.plan.fingerprints.get(variant.name)
        row["seed"] = int(self.plan.jobs["seed"][job])
        row["id"] = stimulus_id(row)
        return row | {"generation": self.plan.retracted.get(row["id"], -1) + 1}
