"""The command's allocator, each time in a process of its own."""

import os
import platform
import subprocess
import sys
from importlib.util import find_spec

import pytest

PROGRAM = """
import resource, threading
from jaxdet.train.memory import keep_freed_memory

def twice():
    bytearray(100 << 20)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    bytearray(100 << 20)
    print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)

keep_freed_memory()
threading.Thread(target=twice).start()
"""


@pytest.mark.thorough
@pytest.mark.skipif(platform.libc_ver()[0] != "glibc" or bool(find_spec("jax_plugins")), reason="it does nothing here")
@pytest.mark.parametrize("own_settings", [{}, {"MALLOC_TOP_PAD_": "4096"}])
def test_a_large_block_is_reused_unless_the_user_has_tuned_malloc(own_settings):
    others = {name: value for name, value in os.environ.items() if not name.startswith(("MALLOC_", "GLIBC_"))}
    page_faults = int(subprocess.check_output([sys.executable, "-c", PROGRAM], env=others | own_settings))
    assert (page_faults < 25) == (not own_settings)
