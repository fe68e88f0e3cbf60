"""The FFT of several columns at once, one in each lane of a vector, and the transposition between the two axes.

A buffer holds one slot for each sample of the columns: a vector of real parts, then one of imaginary parts. Samples go
in at their `slots`, and come out in order. Exchanging the two parts on the way in and out gives the inverse.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types

from factory.synthesis.kernels.common import Floats, Integers, inlined, vectorized
from factory.synthesis.kernels.registers import LANES, load, zeros
from factory.synthesis.kernels.simd import intrinsic, store

SLOT = 2 * LANES
_CACHED_SLOTS = 8192 // SLOT  # that fit the first-level cache
_COS1, _COS2, _SIN1, _SIN2 = (np.float32(wave(2 * np.pi * k / 5)) for wave in (np.cos, np.sin) for k in (1, 2))


class Plan(NamedTuple):
    radices: Integers
    roots: Floats  # of unity, as pairs of real and imaginary parts
    slots: Integers  # the offset of each sample; up to a whole vector, those past the end share a spare one


def room(length: int) -> int:
    """The floats of one buffer: whole vectors of slots, the spare one, and some for `_odd` to work in."""
    return (length + LANES + 1 + _odd_part(length)) * SLOT


def _odd_part(length: int) -> int:
    return length // (length & -length)


@cache
def plan(length: int) -> Plan:
    radices: list[int] = []
    rest = length
    for radix in 4, 2, *range(3, length + 1, 2):
        while rest % radix == 0:
            radices.insert(0, radix)
            rest //= radix
    slots, rest, digits = np.zeros(length, np.intp), length, np.arange(length)
    for radix in reversed(radices):
        rest //= radix
        slots, digits = slots + digits % radix * rest, digits // radix
    slots = np.pad(slots, (0, -length % LANES), constant_values=length + LANES)
    roots = np.exp(-2j * np.pi * np.arange(length) / length).astype(np.complex64).view(np.float32)
    return Plan(np.array(radices, np.intp), roots, SLOT * slots)


@inlined
def _turned(buffer: Floats, at: int, cos: float, sin: float) -> Any:
    real, imaginary = load(buffer, at), load(buffer, at + LANES)
    return real * cos - imaginary * sin, real * sin + imaginary * cos


@inlined
def put(buffer: Floats, at: int, real: Any, imaginary: Any) -> None:
    store(buffer, at, real)
    store(buffer, at + LANES, imaginary)


@inlined
def _two(buffer: Floats, first: int, end: int, step: int, roots: Floats, root: int) -> None:
    cos, sin = roots[root], roots[root + 1]
    for at in range(first, end, 2 * step):
        ar, ai = load(buffer, at), load(buffer, at + LANES)
        br, bi = _turned(buffer, at + step, cos, sin)
        put(buffer, at, ar + br, ai + bi)
        put(buffer, at + step, ar - br, ai - bi)


@inlined
def _four(buffer: Floats, first: int, end: int, step: int, roots: Floats, root: int) -> None:
    cos1, cos2, cos3 = roots[root], roots[2 * root], roots[3 * root]
    sin1, sin2, sin3 = roots[root + 1], roots[2 * root + 1], roots[3 * root + 1]
    at = first
    while at < end:
        ar, ai = load(buffer, at), load(buffer, at + LANES)
        cr, ci = _turned(buffer, at + 2 * step, cos2, sin2)
        ar, ai, cr, ci = ar + cr, ai + ci, ar - cr, ai - ci
        br, bi = _turned(buffer, at + step, cos1, sin1)
        dr, di = _turned(buffer, at + 3 * step, cos3, sin3)
        br, bi, dr, di = br + dr, bi + di, br - dr, bi - di
        put(buffer, at, ar + br, ai + bi)
        put(buffer, at + step, cr + di, ci - dr)
        put(buffer, at + 2 * step, ar - br, ai - bi)
        put(buffer, at + 3 * step, cr - di, ci + dr)
        at += 4 * step


@inlined
def _five(buffer: Floats, first: int, end: int, step: int, roots: Floats, root: int) -> None:
    """`_odd`, written out for the texforms' 640 px."""
    at = first
    while at < end:
        zr, zi = load(buffer, at), load(buffer, at + LANES)
        ar, ai = _turned(buffer, at + step, roots[root], roots[root + 1])
        dr, di = _turned(buffer, at + 4 * step, roots[4 * root], roots[4 * root + 1])
        ar, ai, dr, di = ar + dr, ai + di, ar - dr, ai - di
        br, bi = _turned(buffer, at + 2 * step, roots[2 * root], roots[2 * root + 1])
        cr, ci = _turned(buffer, at + 3 * step, roots[3 * root], roots[3 * root + 1])
        br, bi, cr, ci = br + cr, bi + ci, br - cr, bi - ci
        put(buffer, at, zr + ar + br, zi + ai + bi)
        even_r, even_i = zr + _COS1 * ar + _COS2 * br, zi + _COS1 * ai + _COS2 * bi
        odd_r, odd_i = _SIN1 * dr + _SIN2 * cr, _SIN1 * di + _SIN2 * ci
        put(buffer, at + step, even_r + odd_i, even_i - odd_r)
        put(buffer, at + 4 * step, even_r - odd_i, even_i + odd_r)
        even_r, even_i = zr + _COS2 * ar + _COS1 * br, zi + _COS2 * ai + _COS1 * bi
        odd_r, odd_i = _SIN2 * dr - _SIN1 * cr, _SIN2 * di - _SIN1 * ci
        put(buffer, at + 2 * step, even_r + odd_i, even_i - odd_r)
        put(buffer, at + 3 * step, even_r - odd_i, even_i + odd_r)
        at += 5 * step


@inlined
def _odd(buffer: Floats, first: int, end: int, step: int, roots: Floats, root: int, radix: int, unit: int) -> None:
    """Any odd radix. Samples and results come in mirrored pairs, which share their cosines and sines."""
    work, at = (len(roots) // 2 + LANES + 1) * SLOT, first
    while at < end:
        zr, zi = load(buffer, at), load(buffer, at + LANES)
        sum_r, sum_i = zr, zi
        for j in range(1, radix // 2 + 1):
            mirror = radix - j
            ar, ai = _turned(buffer, at + j * step, roots[j * root], roots[j * root + 1])
            br, bi = _turned(buffer, at + mirror * step, roots[mirror * root], roots[mirror * root + 1])
            put(buffer, work + j * SLOT, ar + br, ai + bi)
            put(buffer, work + mirror * SLOT, ar - br, ai - bi)
            sum_r, sum_i = sum_r + (ar + br), sum_i + (ai + bi)
        put(buffer, at, sum_r, sum_i)
        for k in range(1, radix // 2 + 1):
            even_r, even_i, odd_r, odd_i, angle = zr, zi, zeros(), zeros(), 0
            for j in range(1, radix // 2 + 1):
                angle += k if angle + k < radix else k - radix
                cos, sin, mirror = roots[angle * unit], roots[angle * unit + 1], work + (radix - j) * SLOT
                even_r = even_r + cos * load(buffer, work + j * SLOT)
                even_i = even_i + cos * load(buffer, work + j * SLOT + LANES)
                odd_r, odd_i = odd_r + sin * load(buffer, mirror), odd_i + sin * load(buffer, mirror + LANES)
            put(buffer, at + k * step, even_r - odd_i, even_i + odd_r)
            put(buffer, at + (radix - k) * step, even_r + odd_i, even_i - odd_r)
        at += radix * step


@vectorized
def _stages(buffer: Floats, first: int, end: int, span: int, radices: Integers, roots: Floats) -> None:
    """Each joins `radix` transforms of length `span` into one."""
    for radix in radices:
        stride, step = len(roots) // (radix * span), span * SLOT
        for j in range(span):
            if radix == 4:
                _four(buffer, first + j * SLOT, end, step, roots, j * stride)
            elif radix == 2:
                _two(buffer, first + j * SLOT, end, step, roots, j * stride)
            elif radix == 5:
                _five(buffer, first + j * SLOT, end, step, roots, j * stride)
            else:
                _odd(buffer, first + j * SLOT, end, step, roots, j * stride, radix, stride * span)
        span *= radix


@vectorized
def transform(buffer: Floats, radices: Integers, roots: Floats) -> None:
    """In place, by decimation in time. The early stages are done for one cached piece after another."""
    end, piece, early = len(roots) // 2 * SLOT, 1, 0
    while early < len(radices) and piece * radices[early] <= _CACHED_SLOTS:
        piece, early = piece * radices[early], early + 1
    for first in range(0, end, piece * SLOT):
        _stages(buffer, first, first + piece * SLOT, np.intp(1), radices[:early], roots)
    _stages(buffer, np.intp(0), end, piece, radices[early:], roots)


@intrinsic
def _transpose_square(_typing: Any, source: Any, at: Any, target: Any, to: Any, slots: Any, first: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        source, target, slots = (
            context.make_array(signature.args[k])(context, builder, arguments[k]).data for k in (0, 2, 4)
        )
        at, to, first = arguments[1::2]
        vector, indices = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(ir.IntType(32), LANES)

        def address(array: Any, offset: Any) -> Any:
            return builder.bitcast(builder.gep(array, [offset]), vector.as_pointer())

        rows = [
            builder.load(address(source, builder.add(at, at.type(row * SLOT))), align=4, typ=vector)
            for row in range(LANES)
        ]
        # Each round exchanges the two off-diagonal quarters of every square with twice that side.
        for side in (1 << power for power in range(LANES.bit_length() - 1)):
            upper = indices([LANES + lane - side if lane & side else lane for lane in range(LANES)])
            lower = indices([LANES + lane if lane & side else lane + side for lane in range(LANES)])
            rows = [
                builder.shuffle_vector(rows[row & ~side], rows[row | side], lower if row & side else upper)
                for row in range(LANES)
            ]
        for row, value in enumerate(rows):
            slot = builder.load(builder.gep(slots, [builder.add(first, first.type(row))]), typ=first.type)
            builder.store(value, address(target, builder.add(to, slot)), align=4)

    return types.void(source, types.intp, target, types.intp, slots, types.intp), emit


@vectorized
def transpose(source: Floats, sample: int, target: Floats, slots: Integers, first: int) -> None:
    """Results from `sample` on become the lanes of `target`, and their lanes its samples from `first` on."""
    for part in range(0, SLOT, LANES):
        _transpose_square(source, sample * SLOT + part, target, part, slots, first)
