"""Gives memory back to the system after a job, a load or a checkpoint, which need much briefly."""

import ctypes

import pyarrow as pa


def share_one_allocator() -> None:
    """Let Arrow reuse what NumPy has freed. With its own allocator, each keeps its own peak."""
    pa.set_memory_pool(pa.system_memory_pool())


def release_unused() -> None:
    pa.default_memory_pool().release_unused()
    # glibc keeps what each thread has freed. Other C libraries lack this call.
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
