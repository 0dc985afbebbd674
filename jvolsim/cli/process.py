"""Settings of the whole process, which the program may make and the library must not. All precede JAX's start."""

import ctypes
import os
import platform

import platformdirs

from jvolsim import cores


def keep_compiled_code() -> None:
    """Turns on JAX's cache, in a folder that only the user can write to: whoever can, could run code here."""
    folder = platformdirs.user_cache_path("jvolsim") / "jax"
    try:
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        status = folder.stat()
    except OSError:
        return
    if os.name != "posix" or (status.st_uid == os.getuid() and not status.st_mode & 0o022):
        os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(folder))
        os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(2**30))
        os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.05")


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
