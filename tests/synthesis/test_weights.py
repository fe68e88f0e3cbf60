"""The layouts of weights files, checked with generated ones."""

import shutil

import pytest
import torch
from safetensors.torch import save_file
from torch import nn

import factory
from factory.inputs.study import model_files
from factory.synthesis.models.neurofovea.decoder import PublishedDecoder
from factory.synthesis.networks.vgg import Vgg
from factory.synthesis.registry import MODELS
from harness.studies import texture, write_manifest
from harness.weights import weights_of
from tests.support import problems

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("weights")]
RESAMPLE = None
VGG19 = [64, 64, RESAMPLE, 128, 128, RESAMPLE, 256, 256, 256, 256, RESAMPLE, 512, 512, 512, 512, RESAMPLE, 512]
DECODER = [256, RESAMPLE, 256, 256, 256, 128, RESAMPLE, 128, 64, RESAMPLE, 64, 3]
CPU = torch.device("cpu")


def random_layers(widths, inputs, resampling, *, reflects):
    """A convolution and a ReLU for each width, numbered as in the published files."""
    layers = []
    for width in widths:
        if width == RESAMPLE:
            layers.append(resampling)
            continue
        if reflects:
            layers.append(nn.ReflectionPad2d(1))
        convolution = nn.Conv2d(inputs, width, 3, padding=0 if reflects else 1)
        nn.init.kaiming_normal_(convolution.weight)
        layers += [convolution, nn.ReLU()]
        inputs = width
    return layers


def frozen(layers):
    return nn.Sequential(*layers).requires_grad_(False)


@pytest.fixture(scope="module")
def generated(tmp_path_factory):
    torch.manual_seed(0)
    folder = tmp_path_factory.mktemp("weights")
    networks = {
        "hub": frozen(random_layers(VGG19, 3, nn.MaxPool2d(2), reflects=False)),
        "normalised": frozen([nn.Conv2d(3, 3, 1), *random_layers(VGG19, 3, nn.MaxPool2d(2), reflects=True)]),
        "decoder": frozen(random_layers(DECODER, 512, nn.Upsample(scale_factor=2), reflects=True)[:-1]),
    }
    # The decoder ends without a ReLU. This keeps its output around mid-gray.
    networks["decoder"][-1].weight *= 0.05
    networks["decoder"][-1].bias.fill_(0.5)
    save_file(
        {f"features.{key}": value for key, value in networks["hub"].state_dict().items()}, folder / "hub.safetensors"
    )
    for name in "normalised", "decoder":
        torch.save(networks[name].state_dict(), folder / f"{name}.pth")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FACTORY_CACHE", str(folder / "cache"))
        yield folder, networks


def converted(model, **files):
    return weights_of(MODELS[model].read({"network": "vgg19"} | files))


def test_the_hubs_vgg19_is_only_rescaled_to_a_mean_of_one(generated):
    folder, networks = generated
    image = torch.rand(1, 1, 48, 48)
    network = Vgg(converted("conv5", weights=folder / "hub.safetensors"), CPU)
    mean, sd = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    (features,) = network.features(image, ["relu5_1"], "max")
    expected = networks["hub"]((image[0] - mean) / sd)
    gains = features[0].sum((1, 2)) / expected.sum((1, 2)).clamp_min(1e-9)
    assert (features[0] - gains[:, None, None] * expected).norm() < 1e-3 * features.norm()
    means = torch.stack(
        [network.features(photo[None], ["relu2_1"], "max")[0].mean((0, 2, 3)) for photo in model_files._photographs()]
    )
    assert means.mean(0).median() == pytest.approx(1, abs=1e-3)


def test_the_published_pair_computes_what_its_modules_do(generated):
    folder, networks = generated
    state = converted("neurofovea-texform", weights=folder / "normalised.pth", decoder=folder / "decoder.pth")
    image = torch.rand(1, 1, 48, 64)
    (features,) = Vgg(state, CPU).features(image, ["relu4_1"], "max", "reflect")
    up_to_relu4_1 = networks["normalised"][:31]
    expected = up_to_relu4_1(image.expand(1, 3, -1, -1))
    assert (features - expected).norm() < 1e-4 * expected.norm()
    decoded = PublishedDecoder(state, CPU)(features)
    assert torch.allclose(decoded, networks["decoder"](expected).mean(1, keepdim=True), atol=1e-4)


def test_local_weights_are_known_by_content_not_by_path(generated, tmp_path):
    folder, _ = generated
    shutil.copy(folder / "normalised.pth", tmp_path / "moved.pth")
    entry = {"model": "neurofovea-texform", "size": 64, "network": "vgg19", "decoder": str(folder / "decoder.pth")}
    manifest = write_manifest(tmp_path, 1, models=[entry | {"weights": str(folder / "normalised.pth")}])
    assert factory.run(manifest).made == 2
    assert factory.plan(write_manifest(tmp_path, 1, models=[entry | {"weights": "moved.pth"}])).left == 0


class _Code:
    """Unpickling it fails the test."""

    def __reduce__(self):
        return pytest.fail, ("the file's code was run",)


def test_wrong_files_are_refused(generated, tmp_path):
    folder, _ = generated
    torch.save({"0.weight": _Code()}, tmp_path / "code.pth")
    (tmp_path / "half.safetensors").write_bytes((folder / "hub.safetensors").read_bytes()[:9999])
    hub = folder / "hub.safetensors"
    for model, options, cause in [
        ("conv1", {"weights": tmp_path / "code.pth"}, "plain tensors"),
        ("conv1", {"weights": tmp_path / "half.safetensors"}, "incomplete"),
        ("conv1", {"weights": tmp_path / "none.pth"}, "No such file"),
        ("conv1", {"weights": hub, "network": "vgg16"}, "not vgg16 weights"),
        ("neurofovea-texform", {"weights": hub, "network": "vgg19"}, "another encoder"),
        (
            "neurofovea-texform",
            {"weights": hub, "network": "vgg19", "decoder": folder / "decoder.pth"},
            "another encoder",
        ),
        ("neurofovea-texform", {"weights": hub, "network": "vgg19", "decoder": hub}, "not a decoder"),
    ]:
        assert cause in problems(factory.synthesize, texture(0), model, size=64, **options)


def test_missing_weights_name_the_ways_out(tmp_path, cli, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setenv("FACTORY_CACHE", str(tmp_path / "cache"))
    text = cli("run", write_manifest(tmp_path, models=["conv1", "conv2"]), status=2)
    assert text.count("cannot download timm/vgg19.tv_in1k") == 1
    assert "`weights`" in text
    assert "network: vgg16" in text


def test_an_empty_cache_gets_the_weights_that_release_0_1_0_cached(tmp_path, monkeypatch):
    """Otherwise one id would stand for two networks, by the age of the machine's cache."""
    monkeypatch.setenv("FACTORY_CACHE", str(tmp_path))
    weights = weights_of(MODELS["conv5"](network="vgg16"))
    norms = [weights[f"conv{block}_1.weight"].norm().item() for block in range(1, 6)]
    assert norms == pytest.approx([376.4634, 18.2925, 20.1148, 38.491, 38.6693], rel=1e-4)
