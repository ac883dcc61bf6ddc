"""Compilation of CPU kernels. Numba is slow to import, so import this module on first use."""

from collections.abc import Callable
from typing import Any, cast

from numba import njit

# Reassociation and fused multiply-adds allow vectorised sums. NaN propagates, but `isfinite`,
# which Numba computes as x - x, is unreliable.
FAST_MATH = {"reassoc", "contract", "nsz", "arcp"}


def compile_kernel[Function: Callable[..., Any]](
    fastmath: set[str] | bool = False, *, parallel: bool = False, inline: bool = False
) -> Callable[[Function], Function]:
    """Return a decorator that compiles a function to machine code that releases the GIL.

    The code is cached on disk. If no cache directory is writable, as in a read-only container,
    each process compiles it again. Division by zero follows NumPy, and raises no error.

    Parameters
    ----------
    fastmath : set of str, optional
        LLVM's fast-math flags, such as `FAST_MATH`. Default: none.
    parallel : bool, default False
        Run `numba.prange` loops on several threads.
    inline : bool, default False
        Insert the code into each kernel that calls it.
    """
    options: dict[str, Any] = {"nogil": True, "fastmath": fastmath, "error_model": "numpy"}
    options |= {"parallel": parallel, "forceinline": inline}

    def compile_function(function: Function) -> Function:
        try:
            return cast(Function, njit(cache=True, **options)(function))
        except RuntimeError:  # "cannot cache function: no locator available"
            return cast(Function, njit(**options)(function))

    return compile_function
