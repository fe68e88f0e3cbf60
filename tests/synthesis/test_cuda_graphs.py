"""Steps that are recorded once and replayed, on a stand-in for a CUDA graph."""

import contextlib
from unittest.mock import Mock

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from factory.synthesis import comparison, engine, kernels
from factory.synthesis.api import Context
from harness.studies import texture
from tests.data import lab
from tests.synthesis.pretend_gpu import FRAME, PretendGpu, context_for, small_setting


class RecordedGraph(TorchDispatchMode):
    """Like a CUDA graph, it replays operators on the tensors that they had, and none of the Python between them."""

    def __init__(self):
        super().__init__()
        self.calls, self.changed = [], []

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        assert not any(word in operator.name() for word in ("_local_scalar", "nonzero", "lift_fresh")), operator
        given = dict(zip((one.name for one in operator._schema.arguments), arguments, strict=False)) | (options or {})
        for one in operator._schema.arguments:
            if one.alias_info and one.alias_info.is_write:
                self.changed += [(tensor, tensor.clone()) for tensor in tree_leaves(given[one.name])]
        result = operator(*arguments, **options or {})
        self.calls.append((operator, arguments, options or {}, result))
        return result

    def __exit__(self, *error):
        super().__exit__(*error)
        for tensor, before in reversed(self.changed):  # capturing computes nothing
            tensor.data.copy_(before)

    def replay(self):
        now = {}

        def current(tensor):
            return now.get(id(tensor), tensor)

        for operator, arguments, options, result in self.calls:
            arguments, options = tree_map_only(torch.Tensor, current, (arguments, options))
            now.update(zip(map(id, tree_leaves(result)), tree_leaves(operator(*arguments, **options)), strict=True))


@pytest.fixture
def recorded_graphs(monkeypatch):
    for function in "Stream", "current_stream":
        monkeypatch.setattr(torch.cuda, function, Mock())
    monkeypatch.setattr(torch.cuda, "stream", contextlib.nullcontext)
    monkeypatch.setattr(torch.cuda, "CUDAGraph", RecordedGraph)
    monkeypatch.setattr(torch.cuda, "graph", lambda graph, **options: graph)
    with kernels.switched_off():
        yield


@pytest.mark.slow
@pytest.mark.parametrize("name", ["conv2", "gram", "powerspec", "ps", "fast-fs-texform", "fs-texform"])
def test_a_recorded_step_replays_as_the_descent_goes(recorded_graphs, monkeypatch, name):
    replay = Mock(side_effect=RecordedGraph.replay)
    monkeypatch.setattr(RecordedGraph, "replay", lambda graph: replay(graph))
    setting, source = (
        small_setting(name, iterations=18, grid=2),
        engine.PreparedSource(texture(0, FRAME)[None].astype("u2") * 257, b""),
    )
    with kernels.switched_off():
        eager, replayed = (
            engine.make(engine.build_model(setting, FRAME, context_for(setting, device)), [(source, 0)])[0]
            for device in (PretendGpu(), PretendGpu(cuda_graphs=True))
        )
    assert replayed.measures["loss_curve"] == pytest.approx(eager.measures["loss_curve"], rel=1e-3)
    assert replay.called


def test_a_module_that_needs_the_host_takes_plain_steps(recorded_graphs):
    from torchvision.transforms import Normalize

    setting, module = small_setting("custom"), torch.nn.Sequential(Normalize([0.45], [0.22]), lab.build())
    source = engine.PreparedSource(texture(0, FRAME)[None].astype("u2") * 257, b"")
    plain, tuned = (
        engine.make(engine.build_model(setting, FRAME, Context(device, module=module)), [(source, 0)])[0]
        for device in (PretendGpu(), PretendGpu(cuda_graphs=True))
    )
    assert (tuned.pixels == plain.pixels).all()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["conv2", "ps", "fast-fs-texform"])
def test_the_check_notices_a_graph_that_replays_nothing(recorded_graphs, monkeypatch, name):
    setting = small_setting(name, iterations=100)
    context = context_for(setting, PretendGpu(cuda_graphs=True))
    assert comparison.compare(setting, FRAME, context).is_small
    monkeypatch.setattr(RecordedGraph, "replay", lambda graph: None)
    found = comparison.compare(setting, FRAME, context)
    assert found.loss == found.gradient == 0 and not found.is_small
