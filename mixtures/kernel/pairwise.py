"""log EL and KL between every two of many Gaussians, in the forms that XLA runs fast."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from mixtures.gaussians import LOG_2PI, Gaussian

Matrix = Float[Array, "X Y"]


def _dots(x: Array, y: Array) -> Matrix:
    # An expanded square cancels, which the default TF32 or bfloat16 product would not survive.
    return jnp.matmul(x, y.T, precision="highest")


def log_el_and_kl(x: Gaussian, y: Gaussian, *, y_first: bool) -> tuple[Matrix, Matrix]:
    """log EL, and KL(x ‖ y) or KL(y ‖ x), for X and Y Gaussians stacked on a leading axis.

    They come together so as to share their matrix product, in the gradient too.
    """
    dim = x.mean.shape[-1]
    (a, a_axis), (b, b_axis) = ((y, 0), (x, 1)) if y_first else ((x, 1), (y, 0))
    x_variance, y_variance = jnp.exp(x.log_variance), jnp.exp(y.log_variance)
    a_variance, b_precision = jnp.exp(a.log_variance), jnp.exp(-b.log_variance)
    a_offset, b_offset = dim * (1 + a.log_variance.mean(-1)), dim * b.log_variance.mean(-1)

    if x.log_variance.shape[-1] == 1:
        distances = _squared_distances(x.mean, y.mean)
        total = x_variance + y_variance.T
        deviance = dim * jnp.log(total) + distances / total
        spread = jnp.expand_dims(dim * a_variance[:, 0], a_axis) + distances
        spread *= jnp.expand_dims(b_precision[:, 0], b_axis)
    else:
        deviance = _diagonal_deviance(x.mean.T, x_variance.T, y.mean.T, y_variance.T)
        # Σ_d (σ²_a + (μ_a − μ_b)²)/σ²_b is bilinear in these features.
        a_features = jnp.hstack([a_variance + a.mean**2, -2 * a.mean])
        b_features = jnp.hstack([b_precision, b_precision * b.mean])
        spread = _dots(b_features, a_features) if y_first else _dots(a_features, b_features)
        b_offset += jnp.sum(b_precision * b.mean**2, -1)

    kl = 0.5 * (spread + jnp.expand_dims(b_offset, b_axis) - jnp.expand_dims(a_offset, a_axis))
    return -0.5 * (dim * LOG_2PI + deviance), kl


def _squared_distances(x: Array, y: Array) -> Matrix:
    # The maximum keeps XLA from fusing these sums into the product, which then takes twice as long.
    x_squares, y_squares = (jnp.maximum(jnp.sum(each**2, -1), 0) for each in (x, y))
    return _dots(x, -2 * y) + x_squares[:, None] + y_squares


@jax.custom_vjp
def _diagonal_deviance(
    x_mean: Float[Array, "D X"],
    x_variance: Float[Array, "D X"],
    y_mean: Float[Array, "D Y"],
    y_variance: Float[Array, "D Y"],
) -> Matrix:
    """Σ_d log s + (μ_x − μ_y)²/s, with s = σ²_x + σ²_y."""

    def one_dimension(inputs: tuple[Array, ...]) -> Matrix:
        x_mean, x_variance, y_mean, y_variance = inputs
        total = x_variance[:, None] + y_variance
        return jnp.log(total) + (x_mean[:, None] - y_mean) ** 2 / total

    # A CPU wants one dimension in its cache at a time; an accelerator wants them all at once.
    zero = jnp.zeros((x_mean.shape[1], y_mean.shape[1]), x_mean.dtype)
    return jax.lax.platform_dependent(
        (x_mean, x_variance, y_mean, y_variance),
        cpu=lambda inputs: jax.lax.scan(lambda s, x: (s + one_dimension(x), None), zero, inputs)[0],
        default=lambda inputs: jax.vmap(one_dimension)(inputs).sum(0),
    )


def _diagonal_deviance_backward(inputs: tuple[Array, ...], cotangent: Matrix) -> tuple[Array, ...]:
    def one_dimension(inputs: tuple[Array, ...]) -> tuple[Array, ...]:
        x_mean, x_variance, y_mean, y_variance = inputs
        precision = 1 / (x_variance[:, None] + y_variance)
        gap = (x_mean[:, None] - y_mean) * precision
        by_mean, by_variance = cotangent * gap, cotangent * (precision - gap**2)
        return 2 * by_mean.sum(1), by_variance.sum(1), -2 * by_mean.sum(0), by_variance.sum(0)

    return jax.lax.platform_dependent(
        inputs,
        cpu=lambda inputs: jax.lax.map(one_dimension, inputs),
        default=jax.vmap(one_dimension),
    )


_diagonal_deviance.defvjp(
    lambda *inputs: (_diagonal_deviance(*inputs), inputs), _diagonal_deviance_backward
)
