import optax
import pytest

from mixtures import InputError, Options


@pytest.mark.parametrize(
    "settings",
    [
        {"components": 0},
        {"dim": 2.5},
        {"covariance": "full"},
        {"energy": "w2g", "split": False},
        {"energy_params": {"scale": 1.0}},
        {"learning_rate": float("nan")},
        {"min_variance": 0.0},
        {"max_variance": 0.01},
        {"subsample": -1.0},
        {"whitening": 0.6},
        {"sense_likeness": 2.0},
        {"min_uses": 3},
        # Each of these would have no effect.
        {"sense_likeness": 0.6, "split": False},
        {"margin": 2.0},
        {"negatives": 4, "loss": "max_margin"},
        {"learning_rate": 0.3, "optimizer": optax.sgd(0.1)},
    ],
    ids=lambda settings: "+".join(settings),
)
def test_a_bad_setting_is_named(settings):
    first_name = next(iter(settings))
    with pytest.raises(InputError, match=first_name):
        Options(**settings)


def test_a_whole_float_counts_as_an_int():
    assert type(Options(epochs=2.0).epochs) is int
