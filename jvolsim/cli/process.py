"""Settings of the whole process, which the program may make and the library must not. All precede JAX's start."""

import ctypes
import os
import platform

import platformdirs

from jvolsim import cores, programs


def keep_compiled_code(*, by_shape: bool = False) -> None:
    """Turns on JAX's cache or, `by_shape`, that of `programs`, which is quicker but holds the networks alone.

    Only the user may be able to write to its folder: whoever can, could run code here.
    """
    folder = platformdirs.user_cache_path("jvolsim") / ("programs" if by_shape else "jax")
    try:
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        status = folder.stat()
    except OSError:
        return
    if os.name == "posix" and (status.st_uid != os.getuid() or status.st_mode & 0o022):
        return
    if not by_shape:
        os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(folder))
        os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(2**30))
        os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.05")
    elif not {"JAX_COMPILATION_CACHE_DIR", "JAX_ENABLE_COMPILATION_CACHE"} & set(os.environ):
        programs.keep_in(folder)


def keep_memory() -> None:
    """Has glibc keep what is freed. Else each step maps XLA's scratch memory afresh, which costs up to a third."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max, arena_max = -1, -4, -8
        for option, value in ((trim_threshold, 2**31 - 1), (mmap_max, 0), (arena_max, 1)):
            ctypes.CDLL(None).mallopt(option, value)


def split_cores() -> None:
    """Makes each core a device. Examples side by side use them far better than XLA's threads within a layer do."""
    if "device_count" not in os.environ.get("XLA_FLAGS", ""):
        os.environ.setdefault("JAX_NUM_CPU_DEVICES", str(cores.workers()))
