import jax


def compile_quickly(lowered):
    """For a program that runs once. Where XLA has its older emitters, they take less time."""
    unoptimised = {"xla_backend_optimization_level": 0}
    try:
        return lowered.compile(unoptimised | {"xla_cpu_use_fusion_emitters": False})
    except jax.errors.JaxRuntimeError:
        return lowered.compile(unoptimised)


def compiled(function, *inputs):
    return compile_quickly(jax.jit(function).lower(*inputs))
