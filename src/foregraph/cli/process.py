"""Settings of the whole process. The command owns it, so may make them; the library may not."""

import _thread
import atexit
import ctypes
import gc
import io
import os
import platform
import sys
import threading
from contextlib import suppress
from typing import NoReturn

import platformdirs

from foregraph.parallel import cores, memory_cap

INTERRUPTED = 130  # the exit status after Ctrl-C
# XLA reads the first two.
_THREAD_COUNTS = (
    "NPROC",
    "PJRT_NPROC",
    "OPENBLAS_NUM_THREADS",
    "OMP_NUM_THREADS",
    "POLARS_MAX_THREADS",
)
_M_ARENA_MAX = -8  # from glibc's malloc.h


def prepare() -> None:
    """Call before any numerical library is imported, since each reads its settings once."""
    # Those libraries create a million long-lived objects. Searching them for cycles, again and
    # again and once more on exit, takes longer than a small job.
    gc.set_threshold(200_000, 50, 100)
    atexit.register(gc.freeze)
    sys.unraisablehook = _interrupt_again
    # A name that the terminal's encoding lacks must not cost the summary.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # NumPy's and SciPy's idle BLAS threads would otherwise spin, each taking the other's cores.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "12")
    _cache_compilations()
    if memory_cap():
        _limit_threads()


def _cache_compilations() -> None:
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    with suppress(OSError):  # a read-only home
        folder = platformdirs.user_cache_path("foregraph", ensure_exists=True)
        if os.access(folder, os.W_OK):
            os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(folder / "jax"))


def _limit_threads() -> None:
    """Each library would start a thread for every core, and their buffers would fill the cap."""
    for name in _THREAD_COUNTS:
        os.environ.setdefault(name, str(cores()))
    if platform.libc_ver()[0] == "glibc":  # which reserves 64 MB of addresses for each thread
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, cores())


def _interrupt_again(lost: "sys.UnraisableHookArgs") -> None:
    """Ctrl-C is lost if it lands in JAX's callback for garbage collection."""
    if lost.exc_type is KeyboardInterrupt:
        threading.Timer(0.05, _thread.interrupt_main).start()
    else:
        sys.__unraisablehook__(lost)


def exit_interrupted() -> NoReturn:
    """After Ctrl-C, XLA goes on compiling on another thread, which a normal exit would crash."""
    if "jax" not in sys.modules:
        sys.exit(INTERRUPTED)
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(INTERRUPTED)
