"""The two training loops, `anchored_loop` (our default) and `paper_loop`, and their helpers.

Each algorithm is a module with the functions of `Algorithm`, and with two classes. Its `State` is
all that a fit learns, which is what a checkpoint stores. Its `Batch` is the whole of the data, on
the devices. `facets.fitting` chooses the algorithm, and runs its epochs.

The other files: `supervision`, `discovery`, `families` and `warm_start` supply the default method's
anchors; `word_vectors` supplies the gate's inputs; `add_context` and `finish` turn a state into a
model.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, Protocol, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

if TYPE_CHECKING:  # These load JAX, which reading the settings of a warm start does not need.
    from jax import Array
    from jax.sharding import Mesh

    from facets.data import Data
    from facets.training.finish import Fitted

# A stage is a pure function that is compiled by itself. stage(state, batch, options) returns the
# new state, and the epoch's loss or None. Exactly one stage of an epoch returns the loss.
Stage = Callable[..., tuple]


class Phase(NamedTuple):
    """A kind of epoch. An epoch runs the stages of the first phase that is due."""

    is_due: "bool | Array"
    stages: tuple[Stage, ...]


_State = TypeVar("_State")
_Batch = TypeVar("_Batch")
_Options = TypeVar("_Options", contravariant=True)


class Algorithm(Protocol[_State, _Batch, _Options]):
    """The functions that both loops have."""

    def init(self, rng: np.random.Generator, data: "Data", options: _Options) -> _State:
        """Returns a random state, of NumPy arrays."""

    def prepare(self, data: "Data", options: _Options, mesh: "Mesh") -> _Batch:
        """Puts the data on the devices."""

    def phases(self, epoch: "int | Array", options: _Options) -> list[Phase]:
        """Lists every phase, and whether it is due once `epoch` epochs have finished."""

    def objective(self, state: _State, batch: _Batch, options: _Options) -> "Array":
        """Returns the number that EM lowers."""

    def finish(self, state: _State, data: "Data", options: _Options) -> "Fitted":
        """Returns what `finish.build_model` needs of a trained state."""


# States and batches are built in NumPy, which saves compiling, but are typed as JAX arrays.


def host_array(values: ArrayLike, dtype: DTypeLike = np.float32) -> "Array":
    return cast("Array", np.asarray(values, dtype))


def host_zeros(*shape: int) -> "Array":
    return host_array(np.zeros(shape, np.float32))
