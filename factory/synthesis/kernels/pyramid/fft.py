"""The FFT of several columns at once, one in each lane of a vector.

A buffer holds one slot for each sample of the columns. A slot is a vector of real parts and then one of imaginary
parts. Samples go in at the plan's `slots`, and results come out in order. Exchanging the two parts on the way in and on
the way out gives the inverse transform.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from factory.synthesis.kernels.toolkit.arrays import Floats, Integers
from factory.synthesis.kernels.toolkit.compiler import inlined, vectorized
from factory.synthesis.kernels.toolkit.registers import LANES, load, zeros
from factory.synthesis.kernels.toolkit.simd import store

SLOT = 2 * LANES  # floats
_SLOTS_IN_CACHE = 8192 // SLOT  # So many fit the first-level cache.

# Radix 5 needs a fifth and two fifths of a turn.
_COS1 = np.float32(np.cos(2 * np.pi / 5))
_COS2 = np.float32(np.cos(4 * np.pi / 5))
_SIN1 = np.float32(np.sin(2 * np.pi / 5))
_SIN2 = np.float32(np.sin(4 * np.pi / 5))


class Complex(NamedTuple):
    """A complex number in each lane."""

    real: Any
    imaginary: Any


class FftPlan(NamedTuple):
    radices: Integers  # the factors of the length, one for each stage
    roots: Floats  # the roots of unity, each as its cosine and its sine
    slots: Integers  # the offset of each sample in a buffer


class _Butterflies(NamedTuple):
    """The butterflies of one stage that share their twiddle factors. All four are offsets."""

    first: int
    end: int
    step: int  # from one input of a butterfly to the next
    root: int  # of the twiddle factor of the second input; input k has that of k times this


def buffer_size(length: int) -> int:
    """In floats: whole vectors of slots, a spare slot, and the slots in which `_odd_radix` works."""
    largest_power_of_two = length & -length
    return (length + LANES + 1 + length // largest_power_of_two) * SLOT


@cache
def plan(length: int) -> FftPlan:
    radices = _radices(length)
    # Decimation in time takes its samples in the order of their reversed digits.
    slots = np.zeros(length, np.intp)
    higher_digits = np.arange(length)
    place_value = length
    for radix in reversed(radices):
        place_value //= radix
        slots += higher_digits % radix * place_value
        higher_digits //= radix
    # Callers write whole vectors of samples. Those past the end all go to the spare slot.
    slots = np.pad(slots, (0, -length % LANES), constant_values=length + LANES)
    roots = np.exp(-2j * np.pi * np.arange(length) / length).astype(np.complex64)
    return FftPlan(np.array(radices, np.intp), roots.view(np.float32), SLOT * slots)


def _radices(length: int) -> list[int]:
    """The odd factors come first, and then a 2 if there is one, and then the 4s."""
    radices: list[int] = []
    rest = length
    for radix in 4, 2, *range(3, length + 1, 2):
        while rest % radix == 0:
            radices.insert(0, radix)
            rest //= radix
    return radices


@vectorized
def transform(buffer: Floats, plan: FftPlan) -> None:
    """Transforms in place. The early stages are done for one piece after another, while that is in the cache."""
    end = len(plan.roots) // 2 * SLOT
    early_stages = 0
    piece = 1
    while early_stages < len(plan.radices) and piece * plan.radices[early_stages] <= _SLOTS_IN_CACHE:
        piece *= plan.radices[early_stages]
        early_stages += 1
    for first in range(0, end, piece * SLOT):
        _run_stages(buffer, first, first + piece * SLOT, np.intp(1), plan.radices[:early_stages], plan.roots)
    _run_stages(buffer, np.intp(0), end, piece, plan.radices[early_stages:], plan.roots)


@vectorized
def _run_stages(buffer: Floats, first: int, end: int, span: int, radices: Integers, roots: Floats) -> None:
    """Each stage joins `radix` transforms of length `span` into one."""
    for radix in radices:
        root_step = len(roots) // (radix * span)
        for frequency in range(span):
            butterflies = _Butterflies(first + frequency * SLOT, end, span * SLOT, frequency * root_step)
            if radix == 4:
                _radix_4(buffer, butterflies, roots)
            elif radix == 2:
                _radix_2(buffer, butterflies, roots)
            elif radix == 5:
                _radix_5(buffer, butterflies, roots)
            else:
                _odd_radix(buffer, butterflies, roots, radix, root_step * span)
        span *= radix


@inlined
def read_slot(buffer: Floats, offset: int) -> Complex:
    return Complex(load(buffer, offset), load(buffer, offset + LANES))


@inlined
def write_slot(buffer: Floats, offset: int, value: Complex) -> None:
    store(buffer, offset, value.real)
    store(buffer, offset + LANES, value.imaginary)


@inlined
def clear_slot(buffer: Floats, offset: int) -> None:
    write_slot(buffer, offset, Complex(zeros(), zeros()))


@inlined
def _root(roots: Floats, offset: int) -> tuple[float, float]:
    return roots[offset], roots[offset + 1]


@inlined
def _read_twiddled(buffer: Floats, offset: int, root: tuple[float, float]) -> Complex:
    cos, sin = root
    real, imaginary = read_slot(buffer, offset)
    return Complex(real * cos - imaginary * sin, real * sin + imaginary * cos)


@inlined
def _plus(a: Complex, b: Complex) -> Complex:
    return Complex(a.real + b.real, a.imaginary + b.imaginary)


@inlined
def _minus(a: Complex, b: Complex) -> Complex:
    return Complex(a.real - b.real, a.imaginary - b.imaginary)


@inlined
def _plus_i_times(a: Complex, b: Complex) -> Complex:
    return Complex(a.real - b.imaginary, a.imaginary + b.real)


@inlined
def _minus_i_times(a: Complex, b: Complex) -> Complex:
    return Complex(a.real + b.imaginary, a.imaginary - b.real)


@inlined
def _scaled(factor: float, a: Complex) -> Complex:
    return Complex(factor * a.real, factor * a.imaginary)


@inlined
def _radix_2(buffer: Floats, butterflies: _Butterflies, roots: Floats) -> None:
    first, end, step, root = butterflies
    root1 = _root(roots, root)
    for offset in range(first, end, 2 * step):
        x0 = read_slot(buffer, offset)
        x1 = _read_twiddled(buffer, offset + step, root1)
        write_slot(buffer, offset, _plus(x0, x1))
        write_slot(buffer, offset + step, _minus(x0, x1))


@inlined
def _radix_4(buffer: Floats, butterflies: _Butterflies, roots: Floats) -> None:
    offset, end, step, root = butterflies
    root1 = _root(roots, root)
    root2 = _root(roots, 2 * root)
    root3 = _root(roots, 3 * root)
    while offset < end:  # A `range` with a variable step would begin with a division.
        x0 = read_slot(buffer, offset)
        x2 = _read_twiddled(buffer, offset + 2 * step, root2)
        sum02 = _plus(x0, x2)
        difference02 = _minus(x0, x2)
        x1 = _read_twiddled(buffer, offset + step, root1)
        x3 = _read_twiddled(buffer, offset + 3 * step, root3)
        sum13 = _plus(x1, x3)
        difference13 = _minus(x1, x3)
        write_slot(buffer, offset, _plus(sum02, sum13))
        write_slot(buffer, offset + step, _minus_i_times(difference02, difference13))
        write_slot(buffer, offset + 2 * step, _minus(sum02, sum13))
        write_slot(buffer, offset + 3 * step, _plus_i_times(difference02, difference13))
        offset += 4 * step


@inlined
def _radix_5(buffer: Floats, butterflies: _Butterflies, roots: Floats) -> None:
    """This is `_odd_radix` written out, for the texforms' 640 px."""
    offset, end, step, root = butterflies
    while offset < end:
        x0 = read_slot(buffer, offset)
        x1 = _read_twiddled(buffer, offset + step, _root(roots, root))
        x4 = _read_twiddled(buffer, offset + 4 * step, _root(roots, 4 * root))
        sum14 = _plus(x1, x4)
        difference14 = _minus(x1, x4)
        x2 = _read_twiddled(buffer, offset + 2 * step, _root(roots, 2 * root))
        x3 = _read_twiddled(buffer, offset + 3 * step, _root(roots, 3 * root))
        sum23 = _plus(x2, x3)
        difference23 = _minus(x2, x3)
        write_slot(buffer, offset, _plus(_plus(x0, sum14), sum23))

        even = _plus(_plus(x0, _scaled(_COS1, sum14)), _scaled(_COS2, sum23))
        odd = _plus(_scaled(_SIN1, difference14), _scaled(_SIN2, difference23))
        write_slot(buffer, offset + step, _minus_i_times(even, odd))
        write_slot(buffer, offset + 4 * step, _plus_i_times(even, odd))

        even = _plus(_plus(x0, _scaled(_COS2, sum14)), _scaled(_COS1, sum23))
        odd = _minus(_scaled(_SIN2, difference14), _scaled(_SIN1, difference23))
        write_slot(buffer, offset + 2 * step, _minus_i_times(even, odd))
        write_slot(buffer, offset + 3 * step, _plus_i_times(even, odd))
        offset += 5 * step


@inlined
def _odd_radix(buffer: Floats, butterflies: _Butterflies, roots: Floats, radix: int, unit_root: int) -> None:
    """Inputs j and radix - j share their cosines and sines, and so do the results.

    `unit_root` is the offset of the root that is one `radix`-th of a turn.
    """
    offset, end, step, root = butterflies
    pairs = (len(roots) // 2 + LANES + 1) * SLOT  # The pairs' sums and differences lie behind the spare slot.
    while offset < end:
        x0 = read_slot(buffer, offset)
        total = x0
        for j in range(1, radix // 2 + 1):
            mirror = radix - j
            low = _read_twiddled(buffer, offset + j * step, _root(roots, j * root))
            high = _read_twiddled(buffer, offset + mirror * step, _root(roots, mirror * root))
            write_slot(buffer, pairs + j * SLOT, _plus(low, high))
            write_slot(buffer, pairs + mirror * SLOT, _minus(low, high))
            total = _plus(total, _plus(low, high))
        write_slot(buffer, offset, total)

        for k in range(1, radix // 2 + 1):
            even = x0
            odd = Complex(zeros(), zeros())
            angle = 0  # This is j * k modulo the radix, found without a division.
            for j in range(1, radix // 2 + 1):
                angle += k
                if angle >= radix:
                    angle -= radix
                cos, sin = _root(roots, angle * unit_root)
                even = _plus(even, _scaled(cos, read_slot(buffer, pairs + j * SLOT)))
                odd = _plus(odd, _scaled(sin, read_slot(buffer, pairs + (radix - j) * SLOT)))
            write_slot(buffer, offset + k * step, _plus_i_times(even, odd))
            write_slot(buffer, offset + (radix - k) * step, _minus_i_times(even, odd))
        offset += radix * step
