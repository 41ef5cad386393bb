"""The devices and processes that share a run."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jax.experimental.multihost_utils import process_allgather
from jax.sharding import AxisType, Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

from jaxdet._errors import UserError

AXIS = "data"
_DETERMINISM = "xla_gpu_deterministic_ops", "xla_gpu_exclude_nondeterministic_ops"


@dataclass(frozen=True)
class Cluster:
    """For several hosts, start the same command on each, with its own --cluster.process-id."""

    coordinator: str | None = None
    """HOST:PORT, at which process 0 listens, unless JAX_COORDINATOR_BIND_ADDRESS gives it another address."""
    processes: int = 1
    """How many there are."""
    process_id: int = 0
    """This one's number, from 0."""

    def join(self) -> None:
        """Meet the other processes. It must come before any other use of JAX."""
        if self == Cluster():
            return
        host, _, port = (self.coordinator or "").rpartition(":")
        if not (host and port.isdecimal() and 0 <= self.process_id < self.processes):
            raise UserError(
                "several hosts need --cluster.coordinator HOST:PORT, and a process id under --cluster.processes"
            )
        jax.distributed.initialize(
            self.coordinator,
            self.processes,
            self.process_id,
            cluster_detection_method="deactivate",
            # Left to itself, JAX would listen on every address that the host has.
            coordinator_bind_address=os.environ.get("JAX_COORDINATOR_BIND_ADDRESS") or self.coordinator,
        )


def ask_for_determinism() -> None:
    """Have a GPU add in the same order on every run, unless the user's own XLA_FLAGS settle that.

    It must come before any use of JAX, since XLA reads its flags once.
    """
    flags = os.environ.get("XLA_FLAGS", "").strip()
    names_a_file = flags and not flags.startswith("-")
    if not names_a_file and not any(name in flags for name in _DETERMINISM):
        os.environ["XLA_FLAGS"] = f"{flags} --{_DETERMINISM[0]}=true".strip()


def data_mesh() -> Mesh:
    """All devices along one explicit axis, those of each process together."""
    devices = sorted(jax.devices(), key=lambda device: (device.process_index, device.id))
    return Mesh(np.array(devices), (AXIS,), axis_types=(AxisType.Explicit,))


def own_rows(batch_size: int) -> slice:
    """This process's part of every batch."""
    owners = np.array([device.process_index for device in data_mesh().devices]).repeat(batch_size // jax.device_count())
    (rows,) = np.nonzero(owners == jax.process_index())
    return slice(int(rows[0]), int(rows[-1]) + 1)


def placed[T](tree: T, mesh: Mesh, spec: P) -> T:
    """Global arrays from each process's own: its rows if `spec` splits the batch, or else equal copies."""
    return jax.tree.map(
        lambda leaf: jax.make_array_from_process_local_data(NamedSharding(mesh, spec), np.asarray(leaf)), tree
    )


@contextmanager
def placed_ahead[T](feed: Iterator[T], mesh: Mesh) -> Iterator[Iterator[T]]:
    """An endless feed's batches, split over the devices. A thread loads and moves the next while this one is in use."""

    def load() -> T:
        return placed(next(feed), mesh, P(AXIS))

    def batches() -> Iterator[T]:
        coming = thread.submit(load)
        while True:
            batch, coming = coming.result(), thread.submit(load)
            yield batch

    with ThreadPoolExecutor(1) as thread:
        yield batches()


def from_all(values: Any) -> np.ndarray:
    """Every process's `values`, joined along the first axis."""
    return np.asarray(values) if jax.process_count() == 1 else process_allgather(np.asarray(values), tiled=True)


@contextmanager
def together() -> Iterator[None]:
    """Wait for all processes to leave the block. A mistake that one of them meets in it stops them all."""
    try:
        yield
    except (UserError, OSError):
        from_all([True])
        raise
    if from_all([False]).any():
        raise UserError("another process has stopped; its own message says why")


def is_first() -> bool:
    """Whether this is the process that speaks and writes."""
    return jax.process_index() == 0
