"""Reaching the tracers that a function closes over.

Under explicit mesh axes, `shard_map` refuses a function that closes over any computed value, even a replicated scalar
such as a scheduled threshold, and `jax.closure_convert` cannot trace it either. So such values are made arguments here.
"""

from collections.abc import Callable
from functools import partial
from types import CellType, FunctionType, MethodType
from typing import Any

import jax
from jaxtyping import Array


def opened(function: Callable[..., Any]) -> tuple[list[Array], Callable[[list[Array]], Callable[..., Any]]]:
    """The tracers that `function` closes over, and a way to get the same function closed over others."""
    found: dict[int, Array] = {}
    _swapped(function, lambda tracer: found.setdefault(id(tracer), tracer), ())

    def closed_over(others: list[Array]) -> Callable[..., Any]:
        replacements = dict(zip(found, others, strict=True))
        return _swapped(function, lambda tracer: replacements[id(tracer)], ())

    return list(found.values()), closed_over


def _swapped(tree: Any, swap: Callable[[Array], Array], within: tuple) -> Any:
    """`tree` with its tracers swapped, also inside functions. What holds none is returned as it is."""

    def one(leaf: Any) -> Any:
        if isinstance(leaf, jax.core.Tracer):
            return swap(leaf)
        if isinstance(leaf, MethodType):
            return MethodType(leaf.__func__, _swapped(leaf.__self__, swap, within))
        if isinstance(leaf, partial):
            function, arguments, keywords = _swapped((leaf.func, leaf.args, leaf.keywords), swap, within)
            return partial(function, *arguments, **keywords)
        if not isinstance(leaf, FunctionType) or not leaf.__closure__ or leaf in within:
            return leaf
        cells = tuple(cell if cell == CellType() else _cell(cell, swap, (*within, leaf)) for cell in leaf.__closure__)
        if all(new is old for new, old in zip(cells, leaf.__closure__, strict=True)):
            return leaf
        copy = FunctionType(leaf.__code__, leaf.__globals__, leaf.__name__, leaf.__defaults__, cells)
        copy.__kwdefaults__ = leaf.__kwdefaults__
        return copy

    leaves, structure = jax.tree.flatten(tree)
    changed = list(map(one, leaves))
    unchanged = all(new is old for new, old in zip(changed, leaves, strict=True))
    return tree if unchanged else jax.tree.unflatten(structure, changed)


def _cell(cell: CellType, swap: Callable[[Array], Array], within: tuple) -> CellType:
    contents = _swapped(cell.cell_contents, swap, within)
    return cell if contents is cell.cell_contents else CellType(contents)
