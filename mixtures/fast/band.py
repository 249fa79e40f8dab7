"""log EL and KL between diagonal Gaussians, for only the pairs that a window holds.

EL is no matrix product here: it takes a division for each pair and dimension. The Python loops
unroll, and XLA fuses each into one pass. On a CPU such a pass has only one output, so two results
travel as the parts of a complex number.
"""

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array

from embedcore.sparse_adagrad import take_rows
from mixtures.gaussians import LOG_2PI, Gaussian

_LANES = 8  # The floats in a CPU's vector.
_BLOCK = 256  # Pairs whose rows stay in a CPU's cache.

Fields = Sequence[Array]  # Means, variances and precisions, each [runs, places, C, D].
Shifts = tuple[int, ...]  # Word w faces each place w + shift. With none, it faces every place.
Two = tuple[Array, Array]


def facing(values: Array, shifts: Shifts, words: int) -> Array:
    """From [runs, places, ...] to [runs, shifts, words, ...], or to [runs, places, 1, ...]."""
    if not shifts:
        return values[:, :, None]
    return jnp.stack([values[:, shift : shift + words] for shift in shifts], 1)


@functools.partial(jax.custom_vjp, nondiff_argnums=(2, 3, 4))
def log_el_and_kl(x: Gaussian, y: Gaussian, shifts: Shifts, x_first: bool, is_sparse: bool) -> Two:
    """log EL, and KL(x ‖ y) or KL(y ‖ x), as [runs, shifts or places, words, C of x, C of y].

    `is_sparse` says that most pairs will have no gradient.
    """
    (runs, words, _, dim), a, b = x.mean.shape, _fields(x), _fields(y)

    def sums(lanes: int, shift: Array | int) -> Array:
        """Of log s + δ²/s, and of (σ²_first + δ²)/σ²_second. δ = μ_x − μ_y and s = σ²_x + σ²_y."""
        quotient, spread, exponent, mantissa = map(jnp.asarray, (0.0, 0.0, 0, 1.0))
        size = runs, words if shifts else b[0].shape[1], b[0].shape[2], lanes
        cut = functools.partial(lax.dynamic_slice, slice_sizes=size, allow_negative_indices=False)
        for d in range(0, a[0].shape[-1], lanes):
            own = [field[:, None, :, :, None, d : d + lanes] for field in a]
            other = [jnp.expand_dims(cut(f, (0, shift, 0, d)), (1 if shifts else 2, 3)) for f in b]
            first, second = (own, other) if x_first else (other, own)
            total, square = own[1] + other[1], (own[0] - other[0]) ** 2
            quotient += square / total
            spread += (first[1] + square) * second[2]
            # One log serves many dimensions. With the exponents apart, no product can overflow.
            bits = lax.bitcast_convert_type(total, jnp.int32)
            exponent += (bits >> 23) - 127
            mantissa *= lax.bitcast_convert_type(bits & 0x7FFFFF | 0x3F800000, jnp.float32)
        return lax.complex(quotient + jnp.log(mantissa) + math.log(2) * exponent, spread)

    def at(shift: Array | int) -> Array:
        whole = functools.partial(sums, a[0].shape[-1], shift)
        # A mantissa is below 2, so the product of 127 is finite.
        lanes = functools.partial(sums, _LANES, shift) if dim <= 127 * _LANES else whole
        return lax.platform_dependent(
            cpu=lambda: _unfused(lanes, a).sum(-1), default=lambda: whole().sum(-1)
        )

    found = lax.map(at, jnp.array(shifts))[:, :, 0].swapaxes(0, 1) if shifts else at(0)
    # The maximum keeps XLA from fusing these sums into the pairs' loop, which is then much slower.
    x_logs, y_logs = (jnp.maximum(g.log_variance.sum(-1), -1e37) for g in (x, y))
    log_ratio = x_logs[:, None, ..., None] - facing(y_logs, shifts, words)[..., None, :]
    kl = 0.5 * (found.imag - a[0].shape[-1] + (-log_ratio if x_first else log_ratio))
    return -0.5 * (dim * LOG_2PI + found.real), kl


def _backward(shifts: Shifts, x_first: bool, is_sparse: bool, inputs: Any, of: Two) -> Any:
    dim, (x, y) = inputs[0].mean.shape[-1], map(_fields, inputs)
    arguments = x, y, lax.complex(-of[0], of[1]), shifts, x_first
    found = (
        lax.platform_dependent(
            cpu=lambda: _unfused(lambda: _live_pairs(*arguments), x),
            default=lambda: _every_pair(*arguments),
        )
        if is_sparse
        else _every_pair(*arguments)
    )
    return tuple(Gaussian(each.real[..., :dim], each.imag[..., :dim]) for each in found)


log_el_and_kl.defvjp(lambda x, y, *rest: (log_el_and_kl(x, y, *rest), (x, y)), _backward)


def _every_pair(x: Fields, y: Fields, cotangent: Array, shifts: Shifts, x_first: bool) -> Two:
    """The gradients of x and of y, with no scatter: each sums over those that it faces."""
    words, places, spare = x[0].shape[1], y[0].shape[1], max(shifts, default=0)
    margins = [(0, 0), (spare, spare), (0, 0), (0, 0)]
    wide = [jnp.pad(field, margins, constant_values=1) for field in x]
    turned = jnp.pad(cotangent.mT, [(0, 0), *margins])

    def cut(fields: Fields, start: int, size: int) -> Fields:
        return [field[:, start : start + size] for field in fields]

    def gradients() -> Two:
        if shifts:
            ys = [(cut(y, s, words), cotangent[:, k]) for k, s in enumerate(shifts)]
            starts = enumerate(spare - shift for shift in shifts)
            xs = [(cut(wide, s, places), turned[:, k, s : s + places]) for k, s in starts]
        else:
            ys = [(cut(y, n, 1), cotangent[:, n]) for n in range(places)]
            xs = [(cut(x, w, 1), cotangent[:, :, w].mT) for w in range(words)]
        return _gradient(x, ys, x_first), _gradient(y, xs, not x_first)

    return _unfused(gradients, x)


def _live_pairs(x: Fields, y: Fields, cotangent: Array, shifts: Shifts, x_first: bool) -> Two:
    """The gradients from only the pairs that have one, gathered a block at a time."""
    run, k, word = np.indices(cotangent.shape[:3]).reshape(3, -1)
    rows = run * x[0].shape[1] + word, run * y[0].shape[1] + word + np.array(shifts)[k]
    flat, end = lax.collapse(cotangent, 0, 3), len(run) + _BLOCK
    is_live = (flat != 0).any((1, 2))
    rank = jnp.cumsum(is_live)
    live = jnp.full(end, end).at[jnp.where(is_live, rank - 1, end)].set(jnp.arange(len(run)))

    def add_block(number: Array, totals: Two) -> Two:
        at = lax.dynamic_slice_in_dim(live, number * _BLOCK, _BLOCK)
        i, j = (jnp.take(each, at, mode="clip") for each in rows)
        a, b = ([take_rows(lax.collapse(f, 0, 2), n) for f in g] for g, n in ((x, i), (y, j)))
        own = flat.take(at, 0, mode="fill", fill_value=0)
        of_x, of_y = _gradient(a, [(b, own)], x_first), _gradient(b, [(a, own.mT)], not x_first)
        return totals[0].at[i].add(of_x), totals[1].at[j].add(of_y)

    zeros = tuple(lax.collapse(jnp.zeros_like(g[0], flat.dtype), 0, 2) for g in (x, y))
    of_x, of_y = lax.fori_loop(0, -(-rank[-1] // _BLOCK), add_block, zeros)
    return of_x.reshape(x[0].shape), of_y.reshape(y[0].shape)


def _gradient(own: Fields, others: Iterable[tuple[Fields, Array]], is_first: bool) -> Array:
    """By the mean and by the log variance. `others` have cotangents of −log EL and of KL."""
    total: Any = 0
    of_kl: Any = 0
    for other, cotangents in others:
        for j in range(cotangents.shape[-1]):
            mean, variance, precision = (field[..., j : j + 1, :] for field in other)
            a, b = cotangents[..., j : j + 1].real, cotangents[..., j : j + 1].imag
            inverse, gap = 1 / (own[1] + variance), own[0] - mean
            slope, weight = gap * inverse, b * (precision if is_first else own[2])
            width = weight if is_first else -weight * own[2] * (variance + gap**2)
            total += lax.complex(a * slope + weight * gap, a * (inverse - slope**2) + width)
            of_kl += b if is_first else -b
    return lax.complex(total.real, 0.5 * (total.imag * own[1] - of_kl))


def _fields(g: Gaussian) -> Fields:
    """Filled to whole vectors, with dimensions whose log s is 0."""
    spare = [(0, 0)] * 3 + [(0, -g.mean.shape[-1] % _LANES)]
    variance = jnp.exp(jnp.pad(g.log_variance, spare, constant_values=math.log(0.5)))
    # The maximum keeps XLA from turning the division into a second exp.
    return jnp.pad(g.mean, spare), variance, 1 / jnp.maximum(variance, 1e-37)


def _unfused(function: Callable[[], Any], fields: Fields) -> Any:
    """`function()`, in a branch that is always taken, as no variance is negative.

    Fused with its neighbours, a CPU's loop is not vectorised. XLA ignores barriers there.
    """
    function = jax.jit(function)  # So that it is traced once.

    def zeros() -> Any:
        return jax.tree.map(jnp.zeros_like, jax.eval_shape(function))

    is_never = fields[1][0, 0, 0, 0] < 0
    return lax.platform_dependent(cpu=lambda: lax.cond(is_never, zeros, function), default=function)
