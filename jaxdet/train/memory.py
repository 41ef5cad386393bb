"""How the command's process takes memory."""

import ctypes
import os
import platform
from importlib.util import find_spec

_TRIM_THRESHOLD, _MMAP_MAX, _ARENA_MAX = -1, -4, -8  # From glibc's malloc.h.


def keep_freed_memory() -> None:
    """Have glibc reuse large blocks, unless the user has tuned it. It must come before JAX starts its threads.

    On a CPU, every step asks for its hundreds of megabytes of scratch space anew. glibc would hand them back to the
    system each time, and the next step would wait for every page to be mapped and cleared again. Where an
    accelerator's plugin is installed, that space is not the host's, and nothing is changed.
    """
    is_tuned = any(name.startswith("MALLOC_") or name == "GLIBC_TUNABLES" for name in os.environ)
    if platform.libc_ver()[0] == "glibc" and not is_tuned and not any(map(find_spec, ["jax_plugins", "libtpu"])):
        for option, value in {_ARENA_MAX: 1, _MMAP_MAX: 0, _TRIM_THRESHOLD: 2**31 - 1}.items():
            ctypes.CDLL(None).mallopt(option, value)
