"""Keeping a CPU process's memory close to what its tensors need."""

import ctypes
import os
import platform

import psutil

_GLIBC = platform.libc_ver()[0] == "glibc"
_SLACK_MEGABYTES = 192
_after_last_trim = 0


def tune_cpu_memory() -> None:
    """Keep few compiled kernels, and many freed blocks. Call before the first matrix product."""
    # Each pass has new shapes, and the default 1,024 kernels hold about 1 GB on a long trace. With
    # fewer than two for each tile of a pass, every layer would compile them again.
    for kernel_cache in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(kernel_cache, "64")
    # Faulting in new pages doubles the time of attention.
    if _GLIBC:
        trim_threshold, top_pad, mmap_threshold = -1, -2, -3
        sizes = {trim_threshold: _SLACK_MEGABYTES, top_pad: 32, mmap_threshold: 32}
        for option, megabytes in sizes.items():
            ctypes.CDLL(None).mallopt(option, megabytes << 20)


def trim_heap() -> None:
    """Give freed blocks back if the process has grown much. Call after large temporaries.

    glibc does so by itself only at the heap's end, and small tensors that live on pin the rest.
    """
    global _after_last_trim
    if not _GLIBC:
        return
    process = psutil.Process()
    resident = process.memory_info().rss
    if resident > _after_last_trim + (_SLACK_MEGABYTES << 20):
        ctypes.CDLL(None).malloc_trim(0)
        _after_last_trim = process.memory_info().rss
    _after_last_trim = min(_after_last_trim, resident)
