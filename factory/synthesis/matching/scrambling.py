"""Phase scrambling: noise with a picture's Fourier amplitudes. Images are (batch, channels, height, width)."""

import torch
from torch import Tensor

from factory.synthesis.matching.palette import match
from factory.synthesis.targets import per_image

_AMPLITUDE_TOLERANCE = 0.01  # further rounds would only make the phases less random
_MOST_ROUNDS = 400
# This share of what one round's matching took away is carried into the next. Without it the rounds converge slowly.
_CARRIED_SHARE = 0.8
_EXTRA_RESEMBLANCE = 0.1  # how much more an image may resemble its source than it does with purely random phases


def amplitudes(images: Tensor) -> Tensor:
    """The Fourier amplitudes, laid out as `rfft2` gives them.

    In color they are complex: the channels keep their phases relative to their sum, or gray would turn colored.
    """
    spectrum = torch.fft.rfft2(images)
    if images.shape[1] == 1:
        return spectrum.abs()
    return spectrum * _phases(spectrum.sum(1, keepdim=True)).conj()


def nearest_with(target_amplitudes: Tensor, images: Tensor) -> Tensor:
    """The images that have the target amplitudes and are nearest to `images`."""
    spectrum = torch.fft.rfft2(images)
    if images.shape[1] > 1:  # all channels share one phase, which is fitted to them together
        spectrum = (spectrum * target_amplitudes.conj()).sum(1, keepdim=True)
    return torch.fft.irfft2(target_amplitudes * _phases(spectrum), images.shape[2:])


def amplitude_error(images: Tensor, target_amplitudes: Tensor) -> Tensor:
    """For each image, the RMS error of its amplitudes as a share of the target's SD."""
    nearest = nearest_with(target_amplitudes, images)
    # The mean is left out of the divisor, as it would outweigh all other amplitudes.
    contrast = _norms(nearest - nearest.mean((2, 3), keepdim=True))
    return _norms(images - nearest) / contrast


def scrambled(sources: Tensor, noise: Tensor, matching: str = "none") -> Tensor:
    """Images in 0..1 with the sources' amplitudes and the noise's phases, matched to the sources as `match` does.

    Clipping and matching both change the amplitudes, so they alternate with restoring them. That is also how phase
    retrieval finds lost phases, so a member stops before it comes to resemble its source.
    """
    target = amplitudes(sources)
    random_phases = _phases(torch.fft.rfft2(noise[:, :1]))
    random_phases[..., 0, 0] = 1  # the mean keeps its sign
    unclipped = torch.fft.irfft2(target * random_phases, sources.shape[2:])
    resemblance_limit = _resemblance(unclipped, sources) + _EXTRA_RESEMBLANCE

    trial = match(matching, unclipped, sources, noise)
    carried = torch.zeros_like(trial)
    best = trial
    best_error = amplitude_error(best, target)
    is_active = best_error > _AMPLITUDE_TOLERANCE
    for _ in range(_MOST_ROUNDS):
        if not is_active.any():
            break
        restored = nearest_with(target, trial - carried) + carried
        trial = match(matching, restored, sources, noise)
        carried = _CARRIED_SHARE * (restored - trial)

        error = amplitude_error(trial, target)
        is_active &= _resemblance(trial, sources) < resemblance_limit
        is_better = is_active & (error < best_error)
        best = torch.where(per_image(is_better), trial, best)
        best_error = torch.where(is_better, error, best_error)
        is_active &= best_error > _AMPLITUDE_TOLERANCE
    return best


def _phases(spectrum: Tensor) -> Tensor:
    """Complex numbers of length 1, with the spectrum's angles."""
    return torch.polar(torch.ones_like(spectrum.real), spectrum.angle())


def _norms(images: Tensor) -> Tensor:
    return images.flatten(1).norm(dim=1)


def _edges(images: Tensor) -> Tensor:
    """The differences between diagonal neighbors, summed over the channels, as (batch, height, width)."""
    gray = images.sum(1)
    return gray - gray.roll((1, 1), (1, 2))


def _resemblance(images: Tensor, sources: Tensor) -> Tensor:
    """The highest correlation between the edges of each image and its source, at any shift, upright or upside down."""
    image_edges = _edges(images)
    source_edges = _edges(sources)
    image_spectrum = torch.fft.rfft2(image_edges)
    source_spectrum = torch.fft.rfft2(source_edges)
    upright = image_spectrum * source_spectrum.conj()
    upside_down = image_spectrum * source_spectrum
    products = torch.fft.irfft2(torch.stack([upright, upside_down], 1), images.shape[2:])
    return products.flatten(1).amax(1) / (_norms(image_edges) * _norms(source_edges))
