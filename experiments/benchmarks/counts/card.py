"""XLA's real GPU compiler, for a card that is only described to it. It needs the `cuda-compiler` extra."""

from collections.abc import Callable
from functools import cache
from typing import Any

import jax
from jax.experimental import topologies

_H100 = {  # NVIDIA's figures for the SXM card with 80 GB.
    "core_count": 132,
    "fpus_per_core": 128,
    "clock_rate_ghz": 1.98,
    "threads_per_warp": 32,
    "threads_per_block_limit": 1024,
    "threads_per_core_limit": 2048,
    "registers_per_block_limit": 1 << 16,
    "registers_per_core_limit": 1 << 16,
    "shared_memory_per_block": 48 << 10,
    "shared_memory_per_block_optin": 227 << 10,
    "shared_memory_per_core": 228 << 10,
    "l2_cache_size": 50 << 20,
    "device_memory_size": 85_049_802_752,
    "memory_bandwidth": 3_352_320_000_000,
    "block_dim_limit_x": 2**31 - 1,
    "block_dim_limit_y": 2**16 - 1,
    "block_dim_limit_z": 2**16 - 1,
    "cuda_compute_capability": "{ major: 9 minor: 0 }",
}


@cache
def h100() -> Any:
    """The device. JAX itself must be kept to the CPU, by `JAX_PLATFORMS=cpu`."""
    figures = " ".join(f"{name}: {value}" for name, value in _H100.items())
    target = (
        f'gpu_device_info {{ {figures} }} platform_name: "CUDA" device_description_str: "NVIDIA H100" '
        "dnn_version_info { major: 9 minor: 22 } runtime_version { major: 13 }"
    )
    return topologies.get_topology_desc("h100", "cuda", target_config=target, topology="1x1x1").devices[0]


def compiled_for_h100(function: Callable[..., Any], *inputs: Any) -> jax.stages.Compiled:
    """`function` for inputs of these shapes."""
    on_card = jax.sharding.SingleDeviceSharding(h100())
    shapes = jax.tree.map(
        lambda leaf: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, sharding=on_card),
        jax.eval_shape(lambda *x: x, *inputs),
    )
    return jax.jit(lambda *inputs: function(*inputs)).lower(*shapes).compile({"xla_gpu_autotune_level": "0"})
