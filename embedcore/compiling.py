"""Options for `jax.jit`, for programs that hold a researcher's own equations."""

# On a CPU, XLA hands sums over broadcast arrays to its library YNNPACK. In jaxlib 0.10.2 that gets
# some of them wrong, with no error: mapping the experts' loss over words and entities is one case.
# Our own programs are tested against NumPy, but one that no test has seen must do without it.
CAREFUL_COMPILING = {"xla_disable_hlo_passes": "dot-library-rewriter"}
