"""Phase scrambling. Its loss is the relative error of the amplitudes."""

import torch
from torch import Tensor

from factory.synthesis.api import Model
from factory.synthesis.backend import OnProgress
from factory.synthesis.models.controls.setting import PhaseScrambled
from factory.synthesis.scrambling import amplitude_error, amplitudes, scrambled
from factory.synthesis.targets import Targets

_FAILED_ERROR = 0.03


class PhaseModel(Model[PhaseScrambled]):
    def statistics(self, images: Tensor) -> dict[str, Tensor]:
        return {"amplitudes": torch.fft.rfft2(images).abs()}

    def analyze(self, sources: Tensor) -> Targets:
        return {"amplitudes": amplitudes(sources), "sources": sources}

    def loss(self, images: Tensor, targets: Targets) -> Tensor:
        return amplitude_error(images, targets["amplitudes"])

    def synthesize(self, noise: Tensor, targets: Targets, progress: OnProgress) -> Tensor:
        return scrambled(targets["sources"], noise, self.setting.match)

    def fault(self, stimulus: Tensor, original: Tensor, losses: Tensor) -> str | None:
        error = float(amplitude_error(stimulus[None], amplitudes(original[None])))
        if error <= _FAILED_ERROR:
            return None
        way_out = "use match: none" if self.setting.match == "histogram" else "lower the source's contrast"
        return f"noise cannot have this picture's amplitudes within its gray levels (off by {error:.1%}); {way_out}"
