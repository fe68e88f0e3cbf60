"""Phase scrambling. Its loss is the relative error of the amplitudes."""

import torch
from torch import Tensor

from factory.synthesis.api import Model
from factory.synthesis.devices.backend import OnProgress
from factory.synthesis.matching.palette import is_black_or_white
from factory.synthesis.matching.scrambling import amplitude_error, amplitudes, scrambled
from factory.synthesis.models.controls.setting import PhaseScrambled
from factory.synthesis.quality.faults import Attempt
from factory.synthesis.settings.source_levels import MOST_CLIPPED
from factory.synthesis.targets import Targets

_LARGEST_ERROR = 0.03  # of the amplitudes, as a share of the original's SD


class PhaseModel(Model[PhaseScrambled]):
    def statistics(self, images: Tensor) -> dict[str, Tensor]:
        return {"amplitudes": torch.fft.rfft2(images).abs()}

    def analyze(self, sources: Tensor) -> Targets:
        # The sources serve as the palette of `match`, and to stop the rounds before they bring a source back.
        return {"amplitudes": amplitudes(sources), "sources": sources}

    def loss(self, images: Tensor, targets: Targets) -> Tensor:
        return amplitude_error(images, targets["amplitudes"])

    def synthesize(self, noise: Tensor, targets: Targets, progress: OnProgress) -> Tensor:
        if self.setting.match != "none":  # the catalog shows what the matching cost
            targets["unmatched"] = scrambled(targets["sources"], noise)
        return scrambled(targets["sources"], noise, self.setting.match)

    def fault(self, attempt: Attempt) -> str | None:
        way_out = "use match: none" if self.setting.match == "histogram" else "set a lower source_sd"
        error = float(amplitude_error(attempt.stimulus[None], amplitudes(attempt.original[None])))
        if error > _LARGEST_ERROR:
            return f"noise cannot have this picture's amplitudes within its gray levels (off by {error:.1%}); {way_out}"
        clipped = float(is_black_or_white(attempt.stimulus).float().mean())
        if self.setting.needs_room_for_noise() and clipped > MOST_CLIPPED:
            return f"{clipped:.1%} of the pixels are clipped, so the noise is not Gaussian; {way_out}"
        return None
