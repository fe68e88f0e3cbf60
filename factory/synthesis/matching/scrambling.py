"""Noise with a picture's Fourier amplitudes."""

import torch
from torch import Tensor

from factory.synthesis.matching.palette import match
from factory.synthesis.targets import per_image

_CLOSE_ENOUGH = 0.01  # further rounds would only make the phases less random
_MOST_ROUNDS = 400
_CARRIED = 0.8  # of what one round's matching took away, into the next; without it the rounds creep
_MORE_ALIKE = 0.1  # than with purely random phases


def _unit(values: Tensor) -> Tensor:
    return torch.polar(torch.ones_like(values.real), values.angle())


def amplitudes(images: Tensor) -> Tensor:
    """In color they are complex: the channels keep their phases relative to their sum, or gray would turn colored."""
    spectrum = torch.fft.rfft2(images)
    return spectrum.abs() if images.shape[1] == 1 else spectrum * _unit(spectrum.sum(1, keepdim=True)).conj()


def nearest_with(wanted: Tensor, images: Tensor) -> Tensor:
    """The nearest images that have the `wanted` amplitudes."""
    spectrum = torch.fft.rfft2(images)
    phases = spectrum if images.shape[1] == 1 else (spectrum * wanted.conj()).sum(1, keepdim=True)
    return torch.fft.irfft2(wanted * _unit(phases), images.shape[2:])


def amplitude_error(images: Tensor, wanted: Tensor) -> Tensor:
    """Relative to the contrast, as the mean would outweigh all other amplitudes."""
    nearest = nearest_with(wanted, images)
    contrast = (nearest - nearest.mean((2, 3), keepdim=True)).flatten(1).norm(dim=1)
    return (images - nearest).flatten(1).norm(dim=1) / contrast


def _resemblance(images: Tensor, sources: Tensor) -> Tensor:
    """The highest correlation between their edges at any shift, upright or upside down."""
    first, second = (one.sum(1) - one.sum(1).roll((1, 1), (1, 2)) for one in (images, sources))
    ours, theirs = torch.fft.rfft2(first), torch.fft.rfft2(second)
    products = torch.fft.irfft2(torch.stack([ours * theirs.conj(), ours * theirs], 1), first.shape[1:])
    return products.flatten(1).amax(1) / (first.flatten(1).norm(dim=1) * second.flatten(1).norm(dim=1))


def scrambled(sources: Tensor, noise: Tensor, matching: str = "none") -> Tensor:
    """Clipping and matching both change the amplitudes, so they take turns with them.

    That is also how lost phases are recovered. So the turns end before the source can come back.
    """
    wanted, turns = amplitudes(sources), _unit(torch.fft.rfft2(noise[:, :1]))
    turns[..., 0, 0] = 1
    pure = torch.fft.irfft2(wanted * turns, sources.shape[2:])
    most_alike = _resemblance(pure, sources) + _MORE_ALIKE
    images = trial = match(matching, pure, sources, noise)
    error, carried = amplitude_error(images, wanted), torch.zeros_like(images)
    is_open = error > _CLOSE_ENOUGH
    for _ in range(_MOST_ROUNDS):
        if not is_open.any():
            break
        free = nearest_with(wanted, trial - carried) + carried
        trial = match(matching, free, sources, noise)
        carried = _CARRIED * (free - trial)
        trial_error = amplitude_error(trial, wanted)
        is_open &= _resemblance(trial, sources) < most_alike
        is_better = is_open & (trial_error < error)
        images, error = torch.where(per_image(is_better), trial, images), torch.where(is_better, trial_error, error)
        is_open &= error > _CLOSE_ENOUGH
    return images
