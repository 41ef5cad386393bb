"""Running a PyTorch peer on the device that JAX uses."""

import importlib
import os
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from experiments.benchmarks.case import Peer

os.environ.setdefault("YOLO_OFFLINE", "1")


def tensor(array: np.ndarray, *, grad: bool = False) -> Any:
    """A copy on the device, with integers widened as PyTorch wants them."""
    import torch

    array = np.asarray(array)
    dtype = torch.int64 if np.issubdtype(array.dtype, np.integer) else None
    device = "cuda" if jax.default_backend() == "gpu" else "cpu"
    return torch.tensor(array, dtype=dtype, device=device, requires_grad=grad)


def finished(call: Callable[[], Any]) -> Callable[[], Any]:
    """`call`, waiting for the device as `block_until_ready` does for us."""
    import torch

    def wait() -> Any:
        result = call()
        torch.cuda.synchronize()
        return result

    return wait if jax.default_backend() == "gpu" else call


def targets(truth: Any, first_label: int = 0) -> list[dict[str, Any]]:
    """Each image's real objects, as torchvision takes them."""
    rows = zip(*map(np.asarray, (truth.boxes, truth.labels, truth.mask)), strict=True)
    return [
        {"boxes": tensor(boxes[mask]), "labels": tensor(labels[mask] + first_label)} for boxes, labels, mask in rows
    ]


def torch_peer(name: str, bind: Callable[[], Callable[..., Any]], answer: Any = lambda result: result) -> Peer:
    """A peer that takes the case's arrays as they are. `bind` imports it."""

    def prepare(*arrays: np.ndarray) -> Callable[[], Any]:
        function, tensors = bind(), list(map(tensor, arrays))
        return finished(lambda: function(*tensors))

    return Peer(name, prepare, answer)


def torchvision_op(name: str, *arguments: Any, **options: Any) -> Peer:
    """A function of `torchvision.ops`, with further arguments."""

    def bind() -> Callable[..., Any]:
        function = getattr(importlib.import_module("torchvision.ops"), name)
        return lambda *tensors: function(*tensors, *arguments, **options)

    return torch_peer("torchvision", bind)


def evaluated(loss: Callable[..., Any], *arrays: np.ndarray, gradient: bool) -> Callable[[], Any]:
    """A call that gives `loss` of the arrays and, if asked, its gradient in them."""
    import torch

    leaves = [tensor(array, grad=gradient) for array in arrays]

    def step() -> Any:
        value = loss(*leaves)
        return (value, torch.autograd.grad(value, leaves, materialize_grads=True)) if gradient else value

    return finished(step)
