"""Settings shared by the tests and the doctests. They must be in place before JAX starts."""

import gc
import os
from pathlib import Path

import hypothesis
import jax
import jax.numpy as jnp
import pytest

import jaxdet

# Through the environment too, so that the commands which tests start share the cache.
CACHE = os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(Path(__file__).parent / ".jax_cache"))
jax.config.update("jax_compilation_cache_dir", CACHE)
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # Workers share one GPU.

# Test inputs are tiny: compiling is what takes the time. JAXDET_TEST_AS_USERS=1 tests the code that users get instead.
if os.environ.get("JAXDET_TEST_AS_USERS") != "1":
    jax.config.update("jax_num_cpu_devices", 4)
    jax.config.update("jax_disable_most_optimizations", True)
    jax.config.update("jax_traceback_in_locations_limit", 0)
gc.set_threshold(200_000)  # Tracing makes many small objects and few cycles.

hypothesis.settings.register_profile("quick", max_examples=25, derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("quick")


@pytest.fixture(autouse=True)
def _doctest_names(doctest_namespace):
    doctest_namespace.update(jax=jax, jnp=jnp, jaxdet=jaxdet)


@pytest.fixture(autouse=True)
def _training_leaves_the_process_as_it_was(monkeypatch):
    """`train` tunes malloc, and adds to XLA's flags, which are part of every key in the compilation cache."""
    monkeypatch.setenv("GLIBC_TUNABLES", os.environ.get("GLIBC_TUNABLES", ""))
    monkeypatch.setenv("XLA_FLAGS", os.environ.get("XLA_FLAGS", ""))


@pytest.fixture(autouse=True, scope="module")
def _free_compiled_code():
    """Thousands of live programs would use up the process's memory maps."""
    yield
    jax.clear_caches()


@pytest.fixture
def four_devices():
    if len(devices := jax.devices("cpu")) < 4:
        pytest.skip("it needs several devices, and JAXDET_TEST_AS_USERS leaves one")
    return devices


@pytest.fixture(scope="session")
def public_data():
    """The folder of public data sets that docs/contributing.md describes."""
    if not os.environ.get("JAXDET_DATA"):
        pytest.skip("JAXDET_DATA does not name the folder of public data sets")
    return Path(os.environ["JAXDET_DATA"])
