"""Named arrays on disk, in Orbax's format. A folder appears whole or not at all, and a checksum guards its contents."""

import logging
import re
import shutil
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxdet._errors import UserError
from jaxdet._extras import needs_extra

with needs_extra("train"):
    import orbax.checkpoint as ocp

_CHECKSUM = "crc32"
_FLAT_BACKBONE = re.compile(r"(?<!pyramid\.)\bbackbone\.(\w+)")  # Before format 3 it held its neck.


def by_path(tree: Any) -> dict[str, Any]:
    """The leaves, each under its dotted path."""
    return {
        jax.tree_util.keystr(path, simple=True, separator="."): leaf for path, leaf in jax.tree.leaves_with_path(tree)
    }


def filled[T](like: T, arrays: Mapping[str, np.ndarray], folder: Path) -> T:
    """The inverse of `by_path`, for a tree of the same shapes as `like`. The arrays may be of any format so far."""
    arrays = {_FLAT_BACKBONE.sub(_moved, path): array for path, array in arrays.items()}
    for path, leaf in by_path(like).items():
        if path not in arrays or arrays[path].shape != leaf.shape:
            raise UserError(f"{folder}: has no {path} of shape {leaf.shape}, so it does not go with settings.json")
    return jax.tree.unflatten(jax.tree.structure(like), [arrays[path] for path in by_path(like)])


def write_arrays(folder: Path, arrays: Mapping[str, Any]) -> None:
    """Write a folder, in place of any that is there."""
    arrays = {name: np.asarray(array) for name, array in jax.device_get(dict(arrays)).items()}
    partial = folder.resolve().with_name(f".{folder.name}.partial")
    try:
        with _checkpointer(f"{folder}: could not be written") as checkpointer:
            shutil.rmtree(partial, ignore_errors=True)
            checkpointer.save(partial / "arrays", {**arrays, _CHECKSUM: _checksum(arrays)})
            shutil.rmtree(folder, ignore_errors=True)
            (partial / "arrays").rename(folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def read_arrays(folder: Path, advice: str = "") -> dict[str, np.ndarray]:
    """What `write_arrays` wrote. `advice` follows the message if the folder is damaged."""
    with _checkpointer(f"{folder}: is missing or damaged{advice}") as checkpointer:
        arrays = checkpointer.restore(folder.resolve())
        if arrays.pop(_CHECKSUM) != _checksum(arrays):
            raise ValueError("its checksum is wrong")
    return arrays


def _moved(found: re.Match[str]) -> str:
    return f"pyramid.{'neck' if found[1] == 'smooth' else 'backbone'}.{found[1]}"


def _checksum(arrays: Mapping[str, np.ndarray]) -> np.ndarray:
    crc = 0
    for name in sorted(arrays):
        crc = zlib.crc32(arrays[name].tobytes(), crc)
    return np.array(crc, np.uint32)


@contextmanager
def _checkpointer(failure: str) -> Iterator[Any]:
    """One that waits for no other process, and whose failures are one line."""
    alone = ocp.options.MultiprocessingOptions(primary_host=jax.process_index(), active_processes={jax.process_index()})
    handler, logger = ocp.StandardCheckpointHandler(multiprocessing_options=alone), logging.getLogger("absl")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        with ocp.Checkpointer(handler, multiprocessing_options=alone) as checkpointer:
            yield checkpointer
    except Exception as error:  # Orbax and TensorStore raise many kinds, the bare one among them.
        cause = str(error.__cause__ or error).partition(" [")[0].partition("\n")[0]
        raise UserError(f"{failure} ({cause[-200:]})") from error
    finally:
        logger.setLevel(level)
