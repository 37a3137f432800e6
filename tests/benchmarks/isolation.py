"""Runs each measurement in a process of its own, on one core with one thread."""

import gc
import multiprocessing
import os
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

ONE_THREAD = {
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "NUMBA_NUM_THREADS": "1",
    "XLA_FLAGS": "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1",
    "JAX_PLATFORMS": "cpu",
    "CUDA_VISIBLE_DEVICES": "",
}

# Imported once, in the process that the runs are forked from. The first torch.optim optimiser
# imports torch._dynamo; it is listed so that no contender pays for an import on the clock.
PRELOADED = ["torch", "torch._dynamo", "gymnasium", "stable_baselines3"]


def confine(core: int | None) -> None:
    """Hold every process started from here on to one thread, and to one core where the OS can."""
    os.environ.update(ONE_THREAD)
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0)) if core is None else core})


def on_all_cores() -> None:
    """Free this process, and those that it starts, from `confine`'s one core."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, range(os.cpu_count()))


def in_own_process(function: Callable[..., Any], *args: Any) -> Any:
    """``function(*args)`` in a new process, so no run inherits another's caches or random state."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(PRELOADED)
    with ProcessPoolExecutor(max_workers=1, mp_context=context) as pool:
        return pool.submit(function, *args).result()


def settle() -> None:
    """Keep the garbage collector off what is loaded so far, which the contender did not make."""
    gc.collect()
    gc.freeze()
