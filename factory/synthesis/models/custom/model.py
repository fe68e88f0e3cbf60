"""The model whose statistics are whatever a lab's module returns."""

import copy
import math
from collections.abc import Mapping

import torch
from torch import Tensor

from factory.errors import BadInput
from factory.synthesis.api import Context, StatisticsModel
from factory.synthesis.models.custom.loading import build_module, reporting_errors
from factory.synthesis.models.custom.setting import Custom
from factory.synthesis.models.custom.vetting import vet
from factory.synthesis.optimized import Optimized
from factory.synthesis.quality.faults import Attempt, missed_statistics
from factory.synthesis.settings.parameters import Size
from factory.synthesis.targets import Targets

_FEWEST_JUDGED_ITERATIONS = 10  # a shorter run is unfinished on purpose, and is no failure
_LOWEST_CORRELATION = 0.7  # below it, the responses share under half of their variance
# Responses that hardly depend on the image correlate well from the start, so the loss must also fall to this share.
_HIGHEST_SHARE_OF_LOSS = 0.5


class CustomModel(StatisticsModel[Custom]):
    has_convolutions = True  # it may have, and the catalog should not claim more precision than is certain

    def __init__(self, setting: Custom, frame: Size, context: Context) -> None:
        super().__init__(setting, frame, context)
        if context.module is None:
            module = build_module(setting, context.weights, frame)
        else:
            module = _copy_of_callers_module(context.module, setting)
        self._module = module.cpu().float().eval()
        for parameter in self._module.parameters():  # TorchScript modules lack `requires_grad_`
            parameter.requires_grad_(False)
        vet(self.statistics, (setting.channels, *frame), setting.location)
        self._module.to(context.device)

    def statistics(self, images: Tensor) -> dict[str, Tensor]:
        output = self._module(images.clone())  # the module may change its input in place
        responses = _by_name(output)
        if not responses:
            raise BadInput("the module returns nothing; it must return a tensor, or a dict of tensors")
        return {name: _as_real_tensor(response, len(images)) for name, response in responses.items()}

    def scores(self, images: Tensor, targets: Targets) -> list[dict[str, float | None]]:
        correlations = _correlations(self.statistics_vector(images), targets["statistics"]).tolist()
        return [{"response_correlation": r if math.isfinite(r) else None} for r in correlations]

    def fault(self, attempt: Attempt) -> str | None:
        if self.setting.iterations < _FEWEST_JUDGED_ITERATIONS:
            return None
        correlation = attempt.model_scores["response_correlation"]
        if correlation is not None and correlation < _LOWEST_CORRELATION:
            return (
                "it is no metamer: the module's responses to it and to the original correlate at only "
                f"{correlation:.2f}; try more iterations, a larger size, or an earlier or smoother stage of the model"
            )
        return missed_statistics(attempt, attempt.stored_loss, _HIGHEST_SHARE_OF_LOSS)


def _copy_of_callers_module(module: torch.nn.Module, setting: Custom) -> torch.nn.Module:
    """The model freezes and moves its module, and the caller's must stay as it is."""
    if setting.code or setting.arguments != "{}":
        raise BadInput(f"a module that is already built takes only {', '.join(Optimized.parameters())} and start_from")
    with reporting_errors("the module cannot be copied", code_file=None):
        return copy.deepcopy(module)


def _by_name(output: object) -> dict[str, object]:
    """Gives a name to each response of a module that returns a dict, a list or a single one."""
    if isinstance(output, Mapping):
        return {str(name): response for name, response in output.items()}
    if isinstance(output, list | tuple):
        return {f"response_{index}": response for index, response in enumerate(output)}
    return {"response": output}


def _as_real_tensor(response: object, batch_size: int) -> Tensor:
    if not isinstance(response, Tensor):
        raise BadInput(f"the module returns {type(response).__name__}; it must return a tensor, or a dict of tensors")
    if response.ndim == 0 or len(response) != batch_size:
        raise BadInput(
            f"the module mixes the batch: for {batch_size} images it returns shape {tuple(response.shape)}, whose "
            "first axis must be the batch"
        )
    if response.is_complex():
        return torch.view_as_real(response.resolve_conj()).float()
    return response.float()


def _correlations(first: Tensor, second: Tensor) -> Tensor:
    """Pearson's r between the rows of two (batch, responses) tensors. It is NaN where a row is constant."""
    first = first - first.mean(1, keepdim=True)
    second = second - second.mean(1, keepdim=True)
    correlations = (first * second).sum(1) / (first.norm(dim=1) * second.norm(dim=1))
    return correlations.clamp(-1, 1)
