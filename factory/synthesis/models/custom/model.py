"""The statistics are whatever a lab's module returns."""

import copy
import math
from collections.abc import Mapping

import torch
from torch import Tensor

from factory.errors import BadInput
from factory.synthesis.api import Context, StatisticsModel
from factory.synthesis.models.custom.loading import blaming, build_module
from factory.synthesis.models.custom.setting import Custom
from factory.synthesis.models.custom.vetting import vet
from factory.synthesis.optimized import Optimized
from factory.synthesis.quality.faults import Attempt, missed_statistics
from factory.synthesis.settings.parameters import Size
from factory.synthesis.targets import Targets

_JUDGED_FROM = 10  # iterations
_FAILED_CORRELATION = 0.7  # the responses then share under half of their variance
_FAILED_SHARE = 0.5  # of the starting loss; responses that hardly depend on the image correlate well from the start


def _named(response: object) -> dict[str, object]:
    if isinstance(response, Mapping):
        return {str(name): part for name, part in response.items()}
    if isinstance(response, list | tuple):
        return {f"response_{index}": part for index, part in enumerate(response)}
    return {"response": response}


def _checked(response: object, batch: int) -> Tensor:
    if not isinstance(response, Tensor):
        raise BadInput(f"the module returns {type(response).__name__}; it must return a tensor, or a dict of tensors")
    if response.shape[:1] != (batch,):
        raise BadInput(
            f"the module mixes the batch: for {batch} images it returns shape {tuple(response.shape)}, whose first "
            "axis must be the batch"
        )
    return (torch.view_as_real(response.resolve_conj()) if response.is_complex() else response).float()


def _correlations(first: Tensor, second: Tensor) -> Tensor:
    """Pearson's r for each member of the batch. It is NaN for a single response, or for equal ones."""
    first = first - first.mean(1, keepdim=True)
    second = second - second.mean(1, keepdim=True)
    return ((first * second).sum(1) / (first.norm(dim=1) * second.norm(dim=1))).clamp(-1, 1)


class CustomModel(StatisticsModel[Custom]):
    has_convolutions = True  # as far as is known

    def __init__(self, setting: Custom, frame: Size, context: Context) -> None:
        super().__init__(setting, frame, context)
        if context.module is None:
            module = build_module(setting, context.weights, frame)
        elif setting.code or setting.arguments != "{}":
            raise BadInput(f"a module that is already built takes only {', '.join(Optimized.parameters())}")
        else:
            with blaming("the module cannot be copied", None):
                module = copy.deepcopy(context.module)  # the caller's stays as it is
        self._module = module.cpu().float().eval()
        for parameter in module.parameters():
            parameter.requires_grad_(False)
        vet(self.statistics, (setting.channels, *frame), setting.location)
        self._module.to(context.device)

    def statistics(self, images: Tensor) -> dict[str, Tensor]:
        responses = _named(self._module(images.clone()))  # it may work in place
        if not responses:
            raise BadInput("the module returns nothing; it must return a tensor, or a dict of tensors")
        return {name: _checked(response, len(images)) for name, response in responses.items()}

    def scores(self, images: Tensor, targets: Targets) -> list[dict[str, float | None]]:
        correlations = _correlations(self._vector(images), targets["statistics"]).tolist()
        return [{"response_correlation": r if math.isfinite(r) else None} for r in correlations]

    def fault(self, attempt: Attempt) -> str | None:
        if self.setting.iterations < _JUDGED_FROM:  # a shorter run is unfinished on purpose
            return None
        correlation = attempt.own_scores["response_correlation"]
        if correlation is not None and correlation < _FAILED_CORRELATION:
            return (
                f"it is no metamer: the module's responses to it and to the original correlate at only "
                f"{correlation:.2f}; try more iterations, a larger size, or an earlier or smoother stage of the model"
            )
        return missed_statistics(attempt, attempt.stored_loss, _FAILED_SHARE)
