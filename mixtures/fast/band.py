"""log EL and KL between diagonal Gaussians, for only the pairs that a window holds.

Begin with `log_el_and_kl`. In each dimension, let δ = μ_x − μ_y and s = σ²_x + σ²_y. Then

    log EL    = −½ Σ_d log 2π + log s + δ²/s
    KL(a ‖ b) = ½ Σ_d (σ²_a + δ²)/σ²_b − 1 − log σ²_a + log σ²_b

The division by s is needed for each pair and dimension, so no matrix product can compute this. We
therefore score only a band of the matrix of pairs. A *shift* is one diagonal of that band: it pairs
each word w with the position w + shift.

    x, the words       [runs, words, C of x, D]
    y, the candidates  [runs, positions, C of y, D]
    log EL and KL      [runs, partners, words, C of x, C of y]

A word has one partner for each shift, or with `ALL_POSITIONS` one for each position.

Three tricks make this fast:

- The sums over dimensions, and the gradient's sums over partners, are Python loops. They unroll,
  and XLA fuses each into a single pass over the pairs.
- On a CPU such a pass has only one output. So two results travel together, as the real and the
  imaginary part of a complex number. No complex product is ever taken.
- The gradient is written by hand. It recomputes δ and s, so nothing is stored for each pair and
  dimension.
"""

import functools
import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, PyTree

from mixtures.gaussians import LOG_2PI, Gaussian

Shifts = tuple[int, ...]
ALL_POSITIONS: Shifts = ()  # In place of shifts, this pairs every word with every position.

_LANES = 8  # The number of floats in a CPU's vector register.

# The layout of a positive float32, which is mantissa·2^exponent with a mantissa from 1 to 2.
_MANTISSA_BITS = 23
_MANTISSA_MASK = 0x7FFFFF
_EXPONENT_BIAS = 127
_BITS_OF_ONE = 0x3F800000
_MOST_MANTISSAS = 127  # The product of this many is still finite.


class _Moments(NamedTuple):
    """Gaussians in the form that the loops read. Each field is [runs, positions, C, padded D]."""

    mean: Array
    variance: Array
    precision: Array  # 1 / variance


def align_with_words(values: Array, shifts: Shifts, word_count: int) -> Array:
    """Rearranges [runs, positions, ...] so that it broadcasts as [runs, partners, words, ...]."""
    if shifts == ALL_POSITIONS:
        return values[:, :, None]
    return jnp.stack([values[:, shift : shift + word_count] for shift in shifts], axis=1)


# The values


@functools.partial(jax.custom_vjp, nondiff_argnums=(2, 3))
def log_el_and_kl(
    x: Gaussian, y: Gaussian, shifts: Shifts, is_kl_from_x: bool
) -> tuple[Array, Array]:
    """Returns log EL, and KL(x ‖ y) or KL(y ‖ x), as [runs, partners, words, C of x, C of y]."""
    _, word_count, _, dim = x.mean.shape
    x_moments = _padded_moments(x)
    y_moments = _padded_moments(y)
    padded_dim = x_moments.mean.shape[-1]
    # With very many dimensions, each has its own lane, so that no product of mantissas overflows.
    cpu_lanes = _LANES if dim <= _MOST_MANTISSAS * _LANES else padded_dim

    def sums_at(shift: Array | None) -> Array:
        def lane_sums(lanes: int) -> Array:
            return _lane_sums(x_moments, y_moments, shift, is_kl_from_x, lanes)

        return lax.platform_dependent(
            cpu=lambda: _unfused(lambda: lane_sums(cpu_lanes), x_moments).sum(axis=-1),
            default=lambda: lane_sums(padded_dim).sum(axis=-1),
        )

    if shifts == ALL_POSITIONS:
        sums = sums_at(None)
    else:
        sums_by_shift = lax.map(sums_at, jnp.array(shifts))  # [shifts, runs, 1, words, C, C]
        sums = sums_by_shift[:, :, 0].swapaxes(0, 1)

    x_log_determinants = x.log_variance.sum(axis=-1)
    y_log_determinants = y.log_variance.sum(axis=-1)
    log_ratio = (
        x_log_determinants[:, None, ..., None]
        - align_with_words(y_log_determinants, shifts, word_count)[..., None, :]
    )
    kl = 0.5 * (sums.imag - padded_dim + (-log_ratio if is_kl_from_x else log_ratio))
    log_el = -0.5 * (dim * LOG_2PI + sums.real)
    return log_el, kl


def _lane_sums(
    x: _Moments, y: _Moments, shift: Array | None, is_kl_from_x: bool, lanes: int
) -> Array:
    """Sums over the dimensions in `lanes` parallel totals, for one shift or for all positions.

    The real part is Σ log s + δ²/s, for log EL. The imaginary part is Σ (σ²_a + δ²)/σ²_b, for
    KL(a ‖ b). The result is [runs, 1 or positions, words, C of x, C of y, lanes].
    """
    runs, word_count, _, padded_dim = x.mean.shape
    _, position_count, y_components, _ = y.mean.shape

    def slice_y(field: Array, first_dim: int) -> Array:
        """Slices `lanes` dimensions of one of y's fields, shaped to broadcast against x."""
        if shift is None:  # This gives [runs, positions, 1, 1, C of y, lanes].
            length = position_count
            new_axes = (2, 3)
        else:  # This gives [runs, 1, words, 1, C of y, lanes].
            length = word_count
            new_axes = (1, 3)
        sliced = lax.dynamic_slice(
            field,
            start_indices=(0, 0 if shift is None else shift, 0, first_dim),
            slice_sizes=(runs, length, y_components, lanes),
            allow_negative_indices=False,
        )
        return jnp.expand_dims(sliced, new_axes)

    el_sum = jnp.asarray(0.0)
    kl_sum = jnp.asarray(0.0)
    # Σ log s is the log of a product, so one slow log serves many dimensions. The product can't
    # overflow, because it takes only the mantissas, and the exponents are summed as integers.
    exponent_sum = jnp.asarray(0)
    mantissa_product = jnp.asarray(1.0)
    for first_dim in range(0, padded_dim, lanes):
        dims = slice(first_dim, first_dim + lanes)
        x_lanes = _Moments(*(field[:, None, :, :, None, dims] for field in x))
        y_lanes = _Moments(*(slice_y(field, first_dim) for field in y))
        a = x_lanes if is_kl_from_x else y_lanes
        b = y_lanes if is_kl_from_x else x_lanes

        summed_variance = x_lanes.variance + y_lanes.variance
        squared_difference = (x_lanes.mean - y_lanes.mean) ** 2
        el_sum += squared_difference / summed_variance
        kl_sum += (a.variance + squared_difference) * b.precision

        bits = lax.bitcast_convert_type(summed_variance, jnp.int32)
        exponent_sum += (bits >> _MANTISSA_BITS) - _EXPONENT_BIAS
        mantissa_bits = (bits & _MANTISSA_MASK) | _BITS_OF_ONE
        mantissa_product *= lax.bitcast_convert_type(mantissa_bits, jnp.float32)

    el_sum = el_sum + jnp.log(mantissa_product) + math.log(2) * exponent_sum
    return lax.complex(el_sum, kl_sum)


def _padded_moments(gaussian: Gaussian) -> _Moments:
    """Pads the dimensions to a multiple of `_LANES`, with a mean of 0 and a variance of ½.

    A padded dimension has s = 1, so it adds nothing to log EL. It adds 1 to the KL's sum, which
    the formula's −1 for each dimension takes away again.
    """
    padding = [(0, 0), (0, 0), (0, 0), (0, -gaussian.mean.shape[-1] % _LANES)]
    variance = jnp.exp(jnp.pad(gaussian.log_variance, padding, constant_values=math.log(0.5)))
    mean = jnp.pad(gaussian.mean, padding)
    return _Moments(mean=mean, variance=variance, precision=1 / variance)


def _unfused(compute: Callable[[], PyTree], moments: _Moments) -> PyTree:
    """Returns `compute()`, and keeps a CPU from fusing it with the operations around it.

    Fused with its neighbours, a CPU's loop is not vectorised, and XLA ignores barriers there. So
    `compute` runs in a branch that is always taken, since no variance is negative.
    """
    jitted = jax.jit(compute)  # It is used three times below, but traced only once.

    def zeros() -> PyTree:
        return jax.tree.map(jnp.zeros_like, jax.eval_shape(jitted))

    never = moments.variance[0, 0, 0, 0] < 0
    return lax.platform_dependent(cpu=lambda: lax.cond(never, zeros, jitted), default=jitted)


# The gradients. A *cotangent* is the loss's derivative by one result. Here it is a complex number,
# with that of −log EL as its real part, and that of the KL as its imaginary part. A gradient has
# the derivative by the mean as its real part, and that by the log variance as its imaginary part.


def _forward(
    x: Gaussian, y: Gaussian, shifts: Shifts, is_kl_from_x: bool
) -> tuple[tuple[Array, Array], tuple[Gaussian, Gaussian]]:
    """Returns the results, and all that `_backward` needs, which is only the inputs."""
    return log_el_and_kl(x, y, shifts, is_kl_from_x), (x, y)


def _backward(
    shifts: Shifts,
    is_kl_from_x: bool,
    inputs: tuple[Gaussian, Gaussian],
    result_cotangents: tuple[Array, Array],
) -> tuple[Gaussian, Gaussian]:
    """Returns the gradients of x and of y."""
    x, y = inputs
    x_moments = _padded_moments(x)
    y_moments = _padded_moments(y)
    log_el_cotangents, kl_cotangents = result_cotangents
    cotangents = lax.complex(-log_el_cotangents, kl_cotangents)
    x_gradient, y_gradient = _band_gradients(x_moments, y_moments, cotangents, shifts, is_kl_from_x)

    def unpack(gradient: Array) -> Gaussian:
        dim = x.mean.shape[-1]
        return Gaussian(mean=gradient.real[..., :dim], log_variance=gradient.imag[..., :dim])

    return unpack(x_gradient), unpack(y_gradient)


log_el_and_kl.defvjp(_forward, _backward)


def _band_gradients(
    x: _Moments, y: _Moments, cotangents: Array, shifts: Shifts, is_kl_from_x: bool
) -> tuple[Array, Array]:
    """Returns the gradients of x and of y. Each sums over its own partners, with no scatter."""
    word_count = x.mean.shape[1]
    position_count = y.mean.shape[1]

    # Position p is paired with the word p − shift, which may not exist. So the words get a margin
    # on both sides, with harmless moments and with cotangents of 0.
    margin = max(shifts, default=0)
    padding = [(0, 0), (margin, margin), (0, 0), (0, 0)]
    padded_x = _Moments(*(jnp.pad(field, padding, constant_values=1) for field in x))
    padded_cotangents = jnp.pad(cotangents.mT, [(0, 0), *padding])  # [..., C of y, C of x]

    def select(moments: _Moments, positions: slice) -> _Moments:
        return _Moments(*(field[:, positions] for field in moments))

    def gradients() -> tuple[Array, Array]:
        """Returns the gradients for x and for y, each summed over its partners in the band."""
        x_partners = []
        y_partners = []
        if shifts == ALL_POSITIONS:
            for position in range(position_count):
                one_position = select(y, slice(position, position + 1))
                x_partners.append((one_position, cotangents[:, position]))
            for word in range(word_count):
                one_word = select(x, slice(word, word + 1))
                y_partners.append((one_word, cotangents[:, :, word].mT))
        else:
            for number, shift in enumerate(shifts):
                positions = slice(shift, shift + word_count)
                x_partners.append((select(y, positions), cotangents[:, number]))
            for number, shift in enumerate(shifts):
                words = slice(margin - shift, margin - shift + position_count)
                y_partners.append((select(padded_x, words), padded_cotangents[:, number, words]))
        return _gradient(x, x_partners, is_kl_from_x), _gradient(y, y_partners, not is_kl_from_x)

    return _unfused(gradients, x)


def _gradient(
    target: _Moments, partners: Iterable[tuple[_Moments, Array]], is_kl_from_target: bool
) -> Array:
    """Sums the gradient of `target` over its partners, each with cotangents [..., C, partner's C].

    With δ = μ_target − μ_partner, the derivatives in each dimension are

                            by the mean     by the variance, times 2
        −log EL             δ/s             1/s − (δ/s)²
        KL(a ‖ b), by a     δ/σ²_b          1/σ²_b − 1/σ²_a
        KL(a ‖ b), by b     δ/σ²_b          −(σ²_a + δ²)/σ⁴_b + 1/σ²_b

    The derivative by log σ² is σ² times that by σ². So the last term of each KL becomes a
    constant, which is summed apart and subtracted at the end.
    """
    total: PyTree = 0
    constant_terms: PyTree = 0
    for partner, cotangents in partners:
        for j in range(cotangents.shape[-1]):
            component = _Moments(*(field[..., j : j + 1, :] for field in partner))
            el_cotangent = cotangents[..., j : j + 1].real
            kl_cotangent = cotangents[..., j : j + 1].imag

            inverse_s = 1 / (target.variance + component.variance)
            delta = target.mean - component.mean
            delta_over_s = delta * inverse_s
            if is_kl_from_target:
                kl_scale = kl_cotangent * component.precision
                kl_by_variance = kl_scale
            else:
                kl_scale = kl_cotangent * target.precision
                kl_by_variance = -kl_scale * target.precision * (component.variance + delta**2)

            by_mean = el_cotangent * delta_over_s + kl_scale * delta
            by_variance = el_cotangent * (inverse_s - delta_over_s**2) + kl_by_variance
            total += lax.complex(by_mean, by_variance)
            constant_terms += kl_cotangent if is_kl_from_target else -kl_cotangent

    by_mean = total.real
    by_log_variance = 0.5 * (total.imag * target.variance - constant_terms)
    return lax.complex(by_mean, by_log_variance)
