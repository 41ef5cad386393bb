"""A PyTorch peer's operations, waits and bytes, counted as it runs on the CPU."""

from collections.abc import Callable
from typing import Any, NamedTuple

# A GPU's host must wait for these: each gives it a value, or a result whose shape depends on the data.
_WAITS = {"_local_scalar_dense", "equal", "nonzero", "masked_select", "_unique2", "unique_dim", "bincount", "nms"}
_TO_HOST = {"cpu", "tolist"}


class PeerCounts(NamedTuple):
    """An operation is one call of the dispatcher, other than a view or an allocation. It may take several launches."""

    operations: int
    waits: int
    moved: int


def count_pytorch(call: Callable[[], Any]) -> PeerCounts:
    """Of one call."""
    import torch
    from torch.overrides import TorchFunctionMode
    from torch.utils._python_dispatch import TorchDispatchMode
    from torch.utils._pytree import tree_leaves

    moved: list[int] = []
    waits: list[str] = []

    class Operations(TorchDispatchMode):
        def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
            result, name = operation(*arguments, **keywords or {}), operation.overloadpacket.__name__
            if operation.is_view or "empty" in name or "view" in name:
                return result
            inputs, outputs = (
                [leaf for leaf in tree_leaves(tree) if torch.is_tensor(leaf)]
                for tree in ((arguments, keywords), result)
            )
            is_lookup = name in ("index", "gather", "index_select")
            by_mask = name.startswith("index") and any(own.dtype == torch.bool for own in inputs[1:])
            waits.extend([name] * (name in _WAITS or by_mask))
            touched = [*(outputs if is_lookup else inputs[:1]), *inputs[1:], *outputs]
            moved.append(sum(min(own.nbytes, own.untyped_storage().nbytes()) for own in touched))
            return result

    class Copies(TorchFunctionMode):
        def __torch_function__(self, function, types, arguments=(), keywords=None):
            waits.extend({function.__name__} & _TO_HOST)
            return function(*arguments, **keywords or {})

    with Copies(), Operations():
        call()
    return PeerCounts(len(moved), len(waits), sum(moved))
