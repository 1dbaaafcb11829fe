"""`jax.jit`, with XLA's options for compiling quickly wherever this release of JAX has them."""

from collections.abc import Callable
from functools import cache
from typing import Any, ParamSpec, TypeVar

import jax

P = ParamSpec("P")
R = TypeVar("R")
Options = tuple[tuple[str, int], ...]

# Networks this small run no faster for the optimisations that double the time to compile them.
QUICK: Options = (("xla_backend_optimization_level", 1),)
# XLA's older code generator halves that time again, and its code runs about 7% slower.
QUICKEST: Options = (*QUICK, ("xla_cpu_use_fusion_emitters", False))


@cache
def _is_known(name: str, value: int) -> bool:
    try:
        jax.jit(lambda: 0, compiler_options={name: value}).lower().compile()
    except jax.errors.JaxRuntimeError:
        return False
    return True


def jit(function: Callable[P, R], options: Options = QUICK, **keywords: Any) -> Callable[P, R]:
    """The options are tried at the first call, so that importing starts no device."""

    @cache
    def compiled() -> Callable[P, R]:
        known = {name: value for name, value in options if _is_known(name, value)}
        jitted: Callable[P, R] = jax.jit(function, compiler_options=known, **keywords)
        return jitted

    def call(*arguments: P.args, **named: P.kwargs) -> R:
        try:
            return compiled()(*arguments, **named)
        except (ValueError, jax.errors.JaxRuntimeError) as error:
            # Of Ctrl-C during a callback to Python, such as the sparse product, XLA keeps the text.
            if "\nKeyboardInterrupt" in str(error):
                raise KeyboardInterrupt from None
            raise

    return call
