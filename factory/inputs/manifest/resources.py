"""The `resources` of a manifest."""

from dataclasses import dataclass, fields

from factory.errors import Problems, unknown
from factory.inputs.manifest.yaml_tree import Tree, as_mapping, as_text
from factory.synthesis.settings.devices import AUTO, Tuning, read_device
from factory.synthesis.settings.parameters import parameter, read_integer, read_value


@dataclass(frozen=True)
class Resources:
    """How the work is done. None of it changes what a stimulus is. docs/manifest.md has a row for each field."""

    workers: int | None = parameter(None, "Worker processes", read=read_integer, between=(1, 10_000))
    device: str = parameter(AUTO, "Where to compute", read=read_device)
    batch_size: int | None = parameter(None, "Most stimuli at once in a worker", read=read_integer, between=(1, 4096))
    gpus_per_worker: float = parameter(1.0, "Below 1, workers share a GPU", between=(0.05, 1))
    worker_patience: float = parameter(600.0, "Seconds without progress before a worker is replaced", between=(1, 1e6))
    store_patience: float = parameter(300.0, "Seconds for which an S3 outage is waited out", between=(0, 600))
    cuda_graphs: bool = parameter(False, "Whether a GPU replays each step as one graph")
    half_precision: bool = parameter(False, "Whether a GPU descends through a network in bfloat16")

    @property
    def tuning(self) -> Tuning:
        return Tuning(cuda_graphs=self.cuda_graphs, half_precision=self.half_precision)


def read_resources(tree: Tree) -> Resources:
    """Reads the value of a manifest's `resources`. Any resource may be `auto`, which stands for its default."""
    declared = {field.name: field for field in fields(Resources)}
    problems = Problems()
    values = {}
    for name, value in as_mapping(tree).items():
        if name not in declared:
            problems.add(unknown("key", name, declared))
        elif str(value).lower() != "auto":
            with problems.collect(name):
                values[name] = read_value(declared[name], as_text(value))
    problems.raise_any()
    return Resources(**values)
