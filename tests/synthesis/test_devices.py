"""What happens on and around a GPU, as far as a CPU can stand in for one."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from unittest.mock import Mock

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

import factory
from factory.execution.direct import checking
from factory.execution.plan import planning
from factory.execution.plan.jobs import Jobs
from factory.execution.worker import committing, worker
from factory.execution.worker.messages import Batch, Member, WorkerSetup
from factory.synthesis import engine, kernels
from factory.synthesis.api import Context
from factory.synthesis.devices import backend
from factory.synthesis.devices import comparison as device_check
from factory.synthesis.devices import kinds as devices
from factory.synthesis.devices.backend import Backend
from factory.synthesis.devices.kinds import Tuning
from factory.synthesis.optimize import ranking
from factory.synthesis.pyramid.filter_bank import FilterBank
from factory.synthesis.registry import MODELS
from factory.synthesis.settings.parameters import Size
from harness.studies import TINY, assert_sound, rows, texture, write_manifest
from harness.weights import weights_of
from tests.data import lab
from tests.support import posix_only, problems

FRAME = Size(64, 64)


class PretendGpu(Backend):
    def __init__(self, *_, **tuning):
        super().__init__()
        self.is_cpu, self.tuning = False, Tuning(**tuning)

    def batch_limit(self, bytes_each, share):
        return 64

    def describe(self, *_):
        return {"device": "pretend", "precision": "float32"}


def small(name, **more):
    wanted = {"size": 64, "network": "vgg16", "iterations": 12, "scales": 2, "neighborhood": 5} | more
    return MODELS[name].read({key: value for key, value in wanted.items() if key in MODELS[name].parameters()})


def context_for(setting, device):
    return Context(device, weights_of(setting) if setting.files() else {})


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Sets what NVIDIA's driver lists, and what PyTorch sees."""
    tool = tmp_path / "bin/nvidia-smi"
    tool.parent.mkdir()
    monkeypatch.setenv("PATH", str(tool.parent))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)

    def call(listed, cuda, capability=None):
        tool.write_text(f"#!/bin/sh\necho '{listed}, 470.1'" if listed else "#!/bin/sh\necho No devices; exit 6")
        tool.chmod(0o700)
        monkeypatch.setattr(torch.version, "cuda", cuda)
        answers = {"is_available": bool(capability), "device_count": 1, "get_device_capability": capability}
        answers |= {"get_device_name": listed, "get_arch_list": ["sm_75", "sm_80", "sm_90a", "sm_100", "compute_120"]}
        for name, answer in answers.items():
            monkeypatch.setattr(torch.cuda, name, Mock(return_value=answer))

    return call


@pytest.mark.slow
@posix_only
@pytest.mark.parametrize(
    ("cuda", "capability", "cause"),
    [(None, None, "built without CUDA"), ("13.0", None, "driver for CUDA 13.0"), ("13.0", (7, 0), "no kernels")],
)
def test_an_unusable_gpu_is_named_before_any_work(tmp_path, machine, cuda, capability, cause):
    machine("Tesla V100", cuda, capability)
    remarks = []
    summary = factory.run(
        write_manifest(tmp_path), on_remark=lambda text: remarks.append((text, rows(tmp_path / "manifest.yaml")))
    )
    ((remark, made_by_then),) = remarks
    assert summary.complete and not made_by_then
    refusal = problems(factory.run, write_manifest(tmp_path, seeds=3, resources={"device": "cuda"}))
    assert all(part in text for part in ("V100", "unusable", cause, "--torch-backend") for text in (remark, refusal))


@posix_only
def test_no_word_is_said_of_a_gpu_that_works_is_absent_or_is_hidden(machine, monkeypatch):
    for capability in (7, 5), (8, 9), (9, 0), (10, 3), (13, 0):
        machine("GPU", "13.0", capability)
        assert backend.gpu_count("auto", pytest.fail) == 1
    machine(None, "13.0")
    assert backend.gpu_count("auto", pytest.fail) == 0
    machine("GPU", "13.0")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert backend.gpu_count("auto", pytest.fail) == 0


def test_mps_is_refused_by_name(tmp_path):
    assert "mps is not supported" in problems(factory.plan, write_manifest(tmp_path, resources={"device": "MPS"}))
    assert "mps is not supported" in problems(factory.synthesize, texture(0), "ps", device="mps")
    assert "mps is not supported" in problems(factory.check, device="mps")


def spoil_ffts(monkeypatch):
    """Only where the kernels are allowed, which the CPU's side of a check does not."""
    apply = FilterBank.apply
    monkeypatch.setattr(FilterBank, "apply", lambda bank, x: apply(bank, x.mT if kernels.can_take(x) else x))


def test_a_wrong_device_writes_no_row(tmp_path, monkeypatch):
    monkeypatch.setattr(worker, "open_backend", PretendGpu)
    assert factory.run(write_manifest(tmp_path, seeds=1)).complete
    spoil_ffts(monkeypatch)
    summary = factory.run(write_manifest(tmp_path, seeds=3))
    assert "computes ps wrongly" in summary.stopped and summary.made == summary.failed == 0
    assert_sound(tmp_path / "out", 2)


@pytest.mark.slow
def test_check_passes_every_model_here_and_fails_a_wrong_device(monkeypatch, cli):
    given = {"size": 64, "network": "vgg16", "iterations": 3, "scales": 2, "neighborhood": 5}
    results = factory.check(**given)
    assert [one.model for one in results] == [name for name in MODELS if name != "custom"]
    assert all(one.passed and one.per_hour > 0 and one.gradient_error < 0.01 for one in results)
    assert "ps     float32" in cli("check", "ps")
    assert "no model of its own" in cli("check", "custom", status=2)
    spoil_ffts(monkeypatch)
    ((*_, passed, _, per_hour),) = factory.check("ps", **given)
    assert not passed and per_hour is None


class Tf32(TorchDispatchMode):
    """Convolutions keep 10 bits of their inputs, as cuDNN's do by default."""

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        def rounded(tensor):
            return ((tensor.view(torch.int32) + 0x1000) & ~0x1FFF).view(torch.float32)

        if "convolution" in operator.name():
            arguments = tree_map_only(torch.Tensor, rounded, arguments)
        return operator(*arguments, **options or {})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "more"), [("conv5", {}), ("conv5", {"pooling": "max"}), ("powerspec", {}), ("neurofovea-texform", {})]
)
def test_tf32_is_well_within_the_checks_limits(monkeypatch, name, more):
    def in_tf32(compute, model):
        with contextlib.nullcontext() if model.context.backend.is_cpu else Tf32():
            return compute(model)

    setting = small(name, **more)
    for part in "_losses_and_gradients", "_short_descent":
        monkeypatch.setattr(device_check, part, partial(in_tf32, getattr(device_check, part)))
    with kernels.switched_off():
        found = device_check.compare(setting, FRAME, context_for(setting, PretendGpu()))
    assert found.gradient > 0 and device_check.Disagreement(*(2 * error for error in found)).is_small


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
        small(name, iterations=18, grid=2),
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

    setting, module = small("custom"), torch.nn.Sequential(Normalize([0.45], [0.22]), lab.build())
    source = engine.PreparedSource(texture(0, FRAME)[None].astype("u2") * 257, b"")
    plain, tuned = (
        engine.make(engine.build_model(setting, FRAME, Context(device, module=module)), [(source, 0)])[0]
        for device in (PretendGpu(), PretendGpu(cuda_graphs=True))
    )
    assert (tuned.pixels == plain.pixels).all()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["conv2", "ps", "fast-fs-texform"])
def test_the_check_notices_a_graph_that_replays_nothing(recorded_graphs, monkeypatch, name):
    setting = small(name, iterations=100)
    context = context_for(setting, PretendGpu(cuda_graphs=True))
    assert device_check.compare(setting, FRAME, context).is_small
    monkeypatch.setattr(RecordedGraph, "replay", lambda graph: None)
    found = device_check.compare(setting, FRAME, context)
    assert found.loss == found.gradient == 0 and not found.is_small


def test_the_check_notices_a_wrong_histogram_stage(monkeypatch):
    """The loss and its gradient sort nothing, so only the descent can show it."""
    in_order = ranking.ordered

    def ordered_wrongly(values):
        ascending, order = in_order(values)
        return ascending, order.roll(order.shape[-1] // 3, -1) if kernels.can_take(values) else order

    monkeypatch.setattr(ranking, "ordered", ordered_wrongly)
    found = device_check.compare(small("ps"), FRAME, Context(PretendGpu()))
    assert found._replace(descent=0).is_small and not found.is_small


def test_each_setting_that_takes_other_code_is_checked_once(tmp_path, monkeypatch):
    checked = []
    monkeypatch.setattr(worker, "open_backend", PretendGpu)
    monkeypatch.setattr(device_check, "refuse_if_wrong", lambda setting, *_: checked.append(setting))
    sweep = TINY | {"color": [False, True], "iterations": [2, 3], "naturalness": [0.3, 0.6, 1]}
    assert factory.run(write_manifest(tmp_path, 1, models=[sweep], seeds=1)).made == 12
    paths = sorted((setting.color, setting.naturalness == 1) for setting in checked)
    assert paths == [(False, False), (False, True), (True, False), (True, True)]


@pytest.mark.slow
@pytest.mark.parametrize(
    "message",
    [
        "cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED",
        "cuFFT error: CUFFT_INTERNAL_ERROR",
        "GET was unable to find an engine to execute this computation",
    ],
)
def test_a_librarys_own_words_for_a_lack_of_memory_halve_the_batch(monkeypatch, message):
    make, room = engine.make, 5

    def make_within_room(model, members, *rest):
        if len(members) > room:
            raise RuntimeError(message)
        return make(model, members, *rest)

    monkeypatch.setattr(checking, "open_backend", PretendGpu)
    monkeypatch.setattr(engine, "make", make_within_room)
    given = {"size": 32, "iterations": 3, "scales": 2, "neighborhood": 3}
    assert factory.check("ps", **given)[0].batch_size == 4
    room = 0
    with pytest.raises(factory.SynthesisFailed, match="ps ran out of memory, even alone"):
        factory.check("ps", **given)


@pytest.mark.parametrize(
    ("products", "convolutions", "has_tf32", "expected"),
    [("ieee", "tf32", True, "tf32"), ("tf32", "ieee", True, "tf32"), ("ieee", "ieee", True, "float32")]
    + [("tf32", "tf32", False, "float32")],
)
def test_the_precision_is_what_the_gpu_used(request, monkeypatch, products, convolutions, has_tf32, expected):
    for switch, value in (torch.backends.cuda.matmul, products), (torch.backends.cudnn.conv, convolutions):
        request.addfinalizer(partial(setattr, switch, "fp32_precision", switch.fp32_precision))
        switch.fp32_precision = value
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda device: "GPU")
    monkeypatch.setattr(torch.cuda, "is_tf32_supported", lambda: has_tf32)
    assert Backend("cuda").describe(has_convolutions=True)["precision"] == expected


def test_one_batch_is_prepared_and_another_stored_while_a_third_has_the_device(tmp_path, monkeypatch):
    plan = factory.plan(write_manifest(tmp_path, 3, seeds=1))
    jobs, events = Jobs(plan), {name: threading.Event() for name in ("second prepared", "second on the device")}
    one = worker.Worker(WorkerSetup(str(tmp_path / "out"), "", "", "cpu", Tuning(), 1, 1, None, 0))
    batches = [
        Batch(jobs.variant(job).setting, jobs.frame(job), "", [Member(job, jobs.row(job))], {}, False) for job in (0, 1)
    ]
    files = {source.sha256: source.read() for source in plan.study.sources}
    prepare, make, commit, calls = worker.prepare, engine.make, committing.Committer.commit, []

    def preparing(*given):
        if calls:
            events["second prepared"].set()
        return prepare(*given)

    def making(*given):
        calls.append(None)
        if len(calls) == 1:
            calls.append(threads.submit(one.make, batches[1], files.get))
            assert events["second prepared"].wait(60) and not events["second on the device"].is_set()
        else:
            events["second on the device"].set()
        return make(*given)

    monkeypatch.setattr(worker, "prepare", preparing)
    monkeypatch.setattr(engine, "make", making)
    monkeypatch.setattr(
        committing.Committer, "commit", lambda *given: events["second on the device"].wait(60) and commit(*given)
    )
    with ThreadPoolExecutor(1) as threads:
        assert one.make(batches[0], files.get).made == [0] and calls[1].result().made == [1]
    assert len(list((tmp_path / "out/images").rglob("*.png"))) == 2


@pytest.mark.slow
def test_a_source_is_prepared_once_for_all_variants_that_prepare_alike(tmp_path, monkeypatch):
    prepare, calls = worker.prepare, []
    monkeypatch.setattr(worker, "prepare", lambda picture, how: calls.append(how.size) or prepare(picture, how))
    monkeypatch.setitem(devices.KINDS, "cpu", devices.CPU._replace(batch_seconds=0))
    manifest = write_manifest(tmp_path, 3, models=[TINY | {"scales": [1, 2], "iterations": [2, 3], "size": [32, 48]}])
    assert factory.run(manifest).made == 48 and sorted(calls) == [(32, 32)] * 3 + [(48, 48)] * 3

    monkeypatch.setattr("factory.execution.schedule.supplies._KEPT_BYTES", 0)
    assert factory.run(manifest, tmp_path / "again").made == 48 and len(calls) == 6 + 48
    same = "SELECT id, image_sha256, original FROM stimuli ORDER BY id"
    assert rows(tmp_path / "out", same) == rows(tmp_path / "again", same)


@pytest.mark.slow
def test_without_ray_a_fault_of_the_only_gpu_ends_the_run_with_its_cause(tmp_path, monkeypatch):
    monkeypatch.setattr(planning, "may_use_gpu", lambda device: True)
    monkeypatch.setattr(backend, "gpu_count", lambda *given: 1)
    monkeypatch.setattr(worker, "open_backend", PretendGpu)
    monkeypatch.setattr("factory.execution.ray.session.private", Mock(side_effect=factory.BadInput("no Ray")))
    assert factory.run(write_manifest(tmp_path, seeds=50)).complete
    assert sorted(set(assert_sound(tmp_path / "out", 100)["batch_size"])) == [50]
    monkeypatch.setattr(engine, "make", Mock(side_effect=torch.AcceleratorError("CUDA error: illegal access")))
    assert "the GPU has failed" in factory.run(write_manifest(tmp_path, seeds=51)).stopped
